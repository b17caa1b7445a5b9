"""Commands that move memories in and out."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from merkwerk.cli import options
from merkwerk.cli.opening import open_memory
from merkwerk.cli.output import say, say_json

commands = Typer()


@commands.command("import")
def import_(
    path: Annotated[Path, Argument(help="A file or folder. Its format is recognised.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be added.")] = False,
    scope: Annotated[
        str | None,
        Option("--scope", metavar="project|team|user", help="For notes that bring no scope."),
    ] = None,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Add the memories of another tool, a folder of Markdown or an export, as one change."""
    from merkwerk.transfer.importing import import_path

    with open_memory(project) as memory:
        report = import_path(memory, path.expanduser(), scope=scope, dry_run=dry_run)
    if as_json:
        say_json(report.as_json())
        return
    say(
        f"Format: {report.format}",
        *(f"Skipped {remark.where}: {remark.reason}" for remark in report.skipped),
        *(f"{remark.where}: {remark.reason}" for remark in report.notices),
        f"{'Would add' if dry_run else 'Added'} {_counts(report.added)}.",
    )
    if report.known:
        say(f"Already here, or removed after an earlier import: {report.known:,}.")
    if report.change:
        say(f"To reverse it: merkwerk undo {report.change}")


@commands.command()
def export(
    folder: Annotated[Path | None, Argument(help="A new or empty folder.")] = None,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Write the graph, the profile and the notes as plain files that import again."""
    from merkwerk.transfer import exporting

    folder = folder or Path(f"merkwerk-export-{datetime.now().astimezone():%Y%m%d-%H%M%S}")
    with open_memory(project) as memory:
        result = exporting.export(memory, folder.expanduser().absolute())
    if as_json:
        written = dict(+result.written)
        say_json({"folder": str(result.folder), "written": written, "withheld": result.withheld})
    else:
        withheld = (f"Withheld: {line}" for line in result.withheld)
        say(*withheld, f"Wrote {_counts(result.written)} to {result.folder}.")


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name}: {n:,}" for name, n in counts.items() if n) or "nothing"
