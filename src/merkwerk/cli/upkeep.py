"""Commands that look after the memory as a whole."""

from typing import Annotated

from typer import Exit, Option, Typer

from merkwerk.cli import options
from merkwerk.cli.opening import open_memory
from merkwerk.cli.output import say, say_json, warn
from merkwerk.wording import counted

commands = Typer()


@commands.command()
def doctor(project: options.Project = None, as_json: options.Json = False) -> None:
    """Show where everything is, what is wrong and how to mend it. Exits 1 on problems."""
    from merkwerk.doctor import examine

    with open_memory(project) as memory:
        report = examine(memory.home, memory.caller)
    if as_json:
        say_json(report.as_json())
    else:
        for place in report.places:
            counts = ", ".join(f"{name}: {count:,}" for name, count in place.counts.items())
            say(f"{place.name:15}{place.path}" + (f"  ({counts})" if counts else ""))
        say("", *map(str, report.problems), f"Found {counted(len(report.problems), 'problem')}.")
    raise Exit(bool(report.problems))


@commands.command()
def index(
    rebuild: Annotated[bool, Option("--rebuild", help="Make it anew from the items.")] = False,
    project: options.Project = None,
) -> None:
    """Bring the search index up to date."""
    with open_memory(project) as memory:
        count, notices = memory.update_index(rebuild)
    warn(*notices)
    say(f"The index holds {counted(count, 'item')}.")
