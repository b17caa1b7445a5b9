"""The command that erases a text for good."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer, confirm

from merkwerk.cli import resident
from merkwerk.cli.options import Json, Project, Space, open_memory, other_spaces
from merkwerk.cli.output import say, say_json, warn
from merkwerk.errors import BadInput
from merkwerk.settings import Settings
from merkwerk.text import counted

if TYPE_CHECKING:
    from merkwerk.erasing import Report

commands = Typer()


@commands.command()
def purge(
    text: Annotated[str, Argument(help="The text to erase. Letter case is ignored.")],
    yes: Annotated[bool, Option("--yes", help="Erase without asking.")] = False,
    project: Project = None,
    space: Space = None,
    all_spaces: Annotated[
        bool, Option("--all-spaces", help="In your own and all others, also those set aside.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Erase every item that holds a text, from history too. This cannot be undone."""
    from merkwerk.access.link import backups_in
    from merkwerk.erasing import OUT_OF_REACH

    if all_spaces and space is not None:
        raise BadInput("Give --space or --all-spaces, not both.")
    show = warn if as_json else say
    with open_memory(project, space) as memory:
        others = other_spaces(memory)

        def erase(dry_run: bool) -> "Report":
            whole = memory.purge(text, dry_run=dry_run)
            for open_other in others if all_spaces else ():
                with open_other() as other:
                    own = other.purge(text, dry_run=dry_run)
                whole.found += own.found
                whole.left += own.left
            return whole

        if others and not all_spaces:
            warn(f"This leaves out {counted(len(others), 'other space')}. See --all-spaces.")
        if not yes:
            erased, can_ask = erase(dry_run=True), sys.stdin.isatty()
            if can_ask or not as_json:
                show(*_findings(erased), *erased.left)
            if not (can_ask and confirm("Erase for good?", err=True)):
                if as_json:
                    say_json(erased.as_json())
                warn("Nothing was changed." + ("" if can_ask else " Add --yes to erase."))
                raise Exit(1)
        with resident.out_of_the_way(memory.home.settings.home):
            erased = erase(dry_run=False)
        if memory.home.settings.is_cache:
            erased.backups += map(str, backups_in(Settings.load().home))
        travels = memory.home.journal.log.is_kept()
    if as_json:
        say_json(erased.as_json())
    else:
        clean = "Erased. A scan finds nothing left."
        verdict = "The purge is incomplete:" if erased.left else clean
        say(*(_findings(erased) if yes else []), verdict, *(f"  {line}" for line in erased.left))
        for backup in erased.backups:
            say(f"This backup may still hold it: {backup}")
        if travels:
            say("Other machines erase it at their next sync. `sync status` names their backups.")
        say(f"Out of reach: {', '.join(OUT_OF_REACH)}. If the text is a secret, replace it.")
        if memory.home.settings.is_cache:
            say("So are the database's own backups, its archived log and its freed pages.")
    raise Exit(bool(erased.left))


def _findings(erased: "Report") -> list[str]:
    lines, place = [], None
    for finding in erased.found:
        if finding.place != place:
            lines.append(place := finding.place)
        lines.append(f"  {finding.kind}" + (f": {finding.excerpt}" if finding.excerpt else ""))
    return [*lines, f"Found {counted(len(erased.found), 'item')}."]
