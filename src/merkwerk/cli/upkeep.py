"""Commands that look after the memory as a whole."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from merkwerk.cli import options
from merkwerk.cli.opening import open_memory
from merkwerk.cli.output import progress, say, say_json, warn
from merkwerk.text import counted

if TYPE_CHECKING:
    from merkwerk.memory import Memory

commands = Typer()


@commands.command()
def doctor(project: options.Project = None, as_json: options.Json = False) -> None:
    """Show where everything is, what is wrong and how to mend it. Exits 1 on problems."""
    with open_memory(project) as memory:
        report = memory.doctor()
    if as_json:
        say_json(report.as_json())
    else:
        for place in report.places:
            counts = ", ".join(f"{name}: {count:,}" for name, count in place.counts.items())
            say(f"{place.name:15}{place.path}" + (f"  ({counts})" if counts else ""))
        say(f"{'project':15}{report.project}")
        say(f"{'search':15}{report.search}")
        say("", *map(str, report.problems), f"Found {counted(len(report.problems), 'problem')}.")
    raise Exit(bool(report.problems))


@commands.command()
def index(
    rebuild: Annotated[bool, Option("--rebuild", help="Make it anew from the items.")] = False,
    project: options.Project = None,
) -> None:
    """Bring the search index up to date. Fetches the model if it is missing."""
    from merkwerk.search.backlog import work_off

    with open_memory(project) as memory:
        count, notices = memory.update_index(rebuild, embed=False)
        warn(*notices)
        vectors = memory.home.index.vectors
        if by_meaning := fetch_model(memory):
            vectors.get_ready(wait=False)
            with progress("Embedding", total := vectors.waiting()) as advance_to:
                work_off(vectors, lambda left: advance_to(total - left))
    say(f"The index holds {counted(count, 'item')}, found by words{' and meaning' * by_meaning}.")


def fetch_model(memory: "Memory") -> bool:
    """Whether it is ready. Without it everything works by words, so a failure is a warning."""
    from merkwerk.model import ModelUnavailable, damage, why_unsupported

    vectors = memory.home.index.vectors
    if vectors.name and (reason := why_unsupported()):
        warn(f"Warning: searching by words only, since {reason}.")
    elif vectors.name and (damage(vectors.name, vectors.home) or not vectors.model()):
        warn(f"Fetching the model {vectors.name} ...")
        try:
            vectors.fetch(progress=sys.stderr.isatty())
        except ModelUnavailable as error:
            warn(f"Warning: searching by words only. {error}")
    return bool(vectors.model())
