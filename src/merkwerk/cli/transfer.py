"""The commands that move memories in and out: import, export, backup and restore."""

import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from merkwerk.caller import OWNER
from merkwerk.cli.options import Json, Project, Space, open_memory, other_spaces
from merkwerk.cli.output import say, say_json, warn
from merkwerk.cli.resident import out_of_the_way
from merkwerk.errors import BadInput
from merkwerk.settings import Settings
from merkwerk.text import counted, listed, quoted

commands = Typer()

_Archive = Annotated[Path, Argument(metavar="ARCHIVE", exists=True, dir_okay=False)]
_Target = Annotated[Path, Argument(metavar="PATH", help="A new file, or a folder to put it in.")]


@commands.command("import")
def import_(
    path: Annotated[Path, Argument(help="A file or folder. Its format is recognised.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be added.")] = False,
    scope: Annotated[
        str | None,
        Option("--scope", metavar="project|team|user", help="For notes that bring no scope."),
    ] = None,
    project: Project = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Add the memories of another tool, a folder of Markdown or an export, as one change."""
    from merkwerk.transfer.importing import import_path

    with open_memory(project, space) as memory:
        report = import_path(memory, path.expanduser(), scope=scope, dry_run=dry_run)
    if as_json:
        say_json(report.as_json())
        return
    skipped = (f"Skipped {remark.where}: {remark.reason}" for remark in report.skipped)
    notices = (f"{remark.where}: {remark.reason}" for remark in report.notices)
    say(f"Format: {report.format}", *skipped, *notices)
    say(f"{'Would add' if dry_run else 'Added'} {_counts(report.added)}.")
    if report.known:
        say(f"Already here, or removed after an earlier import: {report.known:,}.")
    if report.change:
        say(f"To reverse it: merkwerk undo {report.change}{memory.home.settings.space_flag}")


@commands.command()
def export(
    folder: Annotated[Path | None, Argument(help="A new or empty folder.")] = None,
    project: Project = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Write the graph, the profile files and the notes as plain files that import again."""
    from merkwerk.spaces.folders import Folders
    from merkwerk.transfer import exporting

    folder = folder or Path(f"merkwerk-export-{datetime.now().astimezone():%Y%m%d-%H%M%S}")
    with open_memory(project, space) as memory:
        result = exporting.export(memory, folder.expanduser().absolute())
    if as_json:
        written = dict(+result.written)
        say_json({"folder": str(result.folder), "written": written, "withheld": result.withheld})
    else:
        withheld = (f"Withheld: {line}" for line in result.withheld)
        say(*withheld, f"Wrote {_counts(result.written)} to {result.folder}.")
    is_cache = memory.home.settings.is_cache
    if (
        others := other_spaces(memory)
        if is_cache
        else Folders.of_server(memory.home.settings).all()
    ):
        warn(f"Not in it: {counted(len(others), 'other space')}. Name one with --space.")


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name}: {n:,}" for name, n in counts.items() if n) or "nothing"


@commands.command()
def backup(target: _Target = Path(), space: Space = None) -> None:
    """Write the home, its spaces and the project notes as one archive. Servers may keep running."""
    from merkwerk.spaces.operator import missing_spaces
    from merkwerk.transfer.backup import back_up

    target = target.expanduser().absolute()
    if target.is_dir():
        target /= time.strftime("merkwerk-%Y%m%d-%H%M%S.zip")
    _refuse_owner(space)
    if (settings := Settings.load()).database_url and space is None:
        from merkwerk.replicas.moving import as_plain_home
        from merkwerk.replicas.operator import replica_of

        with as_plain_home(replica_of(settings), settings) as home:
            count, gone = back_up(home, target), []
    else:
        with open_memory(space=space) as memory:
            count = back_up(memory.home, target, memory.caller.project)
        gone = [] if space else missing_spaces(memory.home)
    say(f"Backed up {counted(count, 'file')} to {target}")
    if gone:
        warn(f"Not in it, since their folders are gone: {listed([quoted(name) for name in gone])}.")
    say("It holds your memories and tokens, so keep it private.")


@commands.command()
def restore(source: _Archive, space: Space = None) -> None:
    """Verify a backup and put it in place. What was there is kept."""
    from merkwerk.transfer import backup
    from merkwerk.transfer.home_restore import is_project_notes

    _refuse_owner(space)
    if (settings := Settings.load()).database_url:
        from merkwerk.replicas import moving
        from merkwerk.replicas.operator import replica_of

        done = moving.restore(replica_of(settings), settings, source, space)
    else:
        with open_memory() as memory, out_of_the_way(memory.home.settings.home):
            if space is None:
                done = backup.restore(memory.home, source, memory.caller.project)
            else:
                done = backup.restore_space(memory.home, source, space)
    say(f"Restored {counted(done.files, 'file')}. What was there is in {done.kept_in}")
    if done.spaces:
        kept = "" if settings.database_url else " Each keeps what it had in its folder."
        say(f"That includes {counted(done.spaces, 'space')}.{kept}")
    for folder in done.set_aside:
        say(f"This server no longer has this space, so it is set aside: {folder}")
    for vault, count in done.returned.items():
        say(f"Put {counted(count, 'lost file')} back into {vault}")
    for path in done.outside:
        scope = " --scope user" if path.is_dir() else ""
        if is_project_notes(path):
            say(f"If their project lacks these notes, run there: merkwerk import {path}")
        elif path.suffix != ".pending":
            say(f"This lived outside the home. If it is lost there: merkwerk import {path}{scope}")


def _refuse_owner(space: str | None) -> None:
    if space == OWNER:
        raise BadInput("The owner's space goes with the whole home. Leave --space out.")
