"""The command that erases a text for good."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer, confirm

from merkwerk.cli import options
from merkwerk.cli.opening import open_memory
from merkwerk.cli.output import say, say_json, warn
from merkwerk.text import counted

if TYPE_CHECKING:
    from merkwerk.erasing import Report

commands = Typer()


@commands.command()
def purge(
    text: Annotated[str, Argument(help="The text to erase. Letter case is ignored.")],
    yes: Annotated[bool, Option("--yes", help="Erase without asking.")] = False,
    project: options.Project = None,
    as_json: options.Json = False,
) -> None:
    """Erase every item that holds a text, from history too. This cannot be undone."""
    from merkwerk.erasing import OUT_OF_REACH

    show = warn if as_json else say
    with open_memory(project) as memory:
        if not yes:
            report, can_ask = memory.purge(text, dry_run=True), sys.stdin.isatty()
            if can_ask or not as_json:
                show(*_findings(report), *report.left)
            if not (can_ask and confirm("Erase for good?", err=True)):
                if as_json:
                    say_json(report.as_json())
                warn("Nothing was changed." + ("" if can_ask else " Add --yes to erase."))
                raise Exit(1)
        report = memory.purge(text)
    if as_json:
        say_json(report.as_json())
    else:
        verdict = (
            "The purge is incomplete:" if report.left else "Erased. A scan finds nothing left."
        )
        say(*(_findings(report) if yes else []), verdict, *(f"  {line}" for line in report.left))
        say(f"Out of reach: {', '.join(OUT_OF_REACH)}. If the text is a secret, replace it.")
    raise Exit(bool(report.left))


def _findings(report: "Report") -> list[str]:
    lines, place = [], None
    for finding in report.found:
        if finding.place != place:
            lines.append(place := finding.place)
        lines.append(f"  {finding.kind}" + (f": {finding.excerpt}" if finding.excerpt else ""))
    return [*lines, f"Found {counted(len(report.found), 'item')}."]
