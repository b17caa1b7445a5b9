"""Commands that look after the memory as a whole."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from merkwerk.cli import resident
from merkwerk.cli.options import Json, Project, Space, open_memory
from merkwerk.cli.output import describe, progress, report, say, say_json, warn
from merkwerk.errors import NotFound
from merkwerk.settings import Settings
from merkwerk.text import counted, shortened

if TYPE_CHECKING:
    from merkwerk.memory import Memory
    from merkwerk.memory.results import Outcome
    from merkwerk.memory.review import Contradictions, Queue

commands = Typer()

_Entity = Annotated[str, Argument(help="An entity's name.")]


@commands.command()
def rename(name: _Entity, new_name: str, space: Space = None, as_json: Json = False) -> None:
    """Give an entity another name. Its facts and relations follow."""
    with open_memory(space=space) as memory:
        _say_outcome("Renamed to", memory.graph.rename(name, new_name), as_json)


@commands.command()
def merge(name: _Entity, into: _Entity, space: Space = None, as_json: Json = False) -> None:
    """Move an entity's facts and relations to another one, and remove it."""
    with open_memory(space=space) as memory:
        _say_outcome("Merged into", memory.graph.merge(name, into), as_json)


def _say_outcome(verb: str, outcome: "Outcome[str]", as_json: bool) -> None:
    (name,), change = outcome.done, outcome.change
    line = f"{verb} {name} (change {change})." if change else "It already has that name."
    report({"name": name, "change": change}, outcome.notices, as_json, line)


@commands.command()
def review(
    keep: Annotated[
        list[str] | None, Option(metavar="REF", help="Mark an item as reviewed. Repeatable.")
    ] = None,
    keep_all: Annotated[bool, Option("--keep-all", help="Mark all but flagged text.")] = False,
    keep_both: Annotated[
        str | None, Option(metavar="REF", help="Settle the sync conflict that has this item.")
    ] = None,
    seen: Annotated[bool, Option("--seen", help="Stop telling of the losses so far.")] = False,
    page: Annotated[int, Option(min=1, help="Ten items each.")] = 1,
    project: Project = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """List what assistants stored that you have not looked at, contradictions and losses."""
    with open_memory(project, space) as memory:
        if keep_both:
            return _keep_both(memory, keep_both.strip(), as_json)
        if not (keep or keep_all or seen):
            queue = memory.review.queue(page)
            found = memory.within(None if project else "*").review.contradictions()
            shown = [*_queue_lines(queue), *_contradiction_lines(found)]
            return report(queue.as_json() | found.as_json(), queue.notices, as_json, *shown)
        # Fetched first, so that an unknown ref fails before anything is marked.
        refs = [memory.fetch(ref).ref for ref in keep or ()]
        kept = sum(map(memory.review.keep, refs)) + (memory.review.keep_all() if keep_all else 0)
        losses = memory.review.see_losses() if seen else []
    lines = [f"Kept {counted(kept, 'item')}."] if keep or keep_all else []
    lines += [f"Seen: {loss.message}" for loss in losses] or ["There is no loss."] * seen
    return report({"kept": kept, "seen": len(losses)}, [], as_json, *lines)


def _keep_both(memory: "Memory", ref: str, as_json: bool) -> None:
    pairs = [(pair.older.ref, pair.newer.ref) for pair in memory.review.conflicts()]
    if not (pairs := [refs for refs in pairs if ref in refs]):
        raise NotFound("No sync conflict has an item with that ref. See: merkwerk review")
    for refs in pairs:
        memory.review.keep_both(*refs)
    report({"settled": len(pairs)}, [], as_json, "Both stay.")


def _queue_lines(queue: "Queue") -> Iterator[str]:
    for pair in queue.conflicts:
        yield from (f"Conflict: {describe(pair.older)}", f"     and: {describe(pair.newer)}")
    if queue.conflicts:
        yield "Two machines revised these. Forget one side, or: merkwerk review --keep-both REF"
    yield from (f"Lost: {loss.message}" for loss in queue.losses)
    if queue.losses:
        yield "To stop being told of this: merkwerk review --seen"
    yield from (f"Not searched in full: {name}" for name in queue.left_out)
    for card in queue.cards:
        yield "Flagged: " * card.flagged + describe(card.fact)
        yield from (f"    Similar: {shortened(f.text)} ({f.ref})" for f in card.similar or ())
    more = f" For more: --page {queue.page + 1}" * queue.has_more
    yield f"To review: {queue.flagged:,} flagged, {queue.new:,} new.{more}"


def _contradiction_lines(found: "Contradictions") -> Iterator[str]:
    if found.pairs:
        yield "\nProbable contradictions, most probable first:"
        for pair in found.pairs:
            yield from (f"Older: {describe(pair.older)}", f"Newer: {describe(pair.newer)}")
        yield "If the older one no longer holds: merkwerk forget --project '*' REF"
    if found.unchecked:
        yield f"Not checked for contradictions: the oldest {counted(found.unchecked, 'item')}."


@commands.command()
def doctor(project: Project = None, space: Space = None, as_json: Json = False) -> None:
    """Show where everything is, what is wrong and how to mend it. Exits 1 on problems."""
    from merkwerk.install.status import hook_status
    from merkwerk.spaces.operator import examine

    with open_memory(project, space) as memory:
        found = memory.doctor()
        examine(memory.home, memory.caller, found)
    settings = Settings.load(project=project)
    hooks, residents = hook_status(settings), resident.ResidentStatus(settings.home)
    if as_json:
        say_json(found.as_json() | {"hooks": [*map(vars, hooks)], "resident": residents.as_json()})
    else:
        for place in found.places:
            counts = ", ".join(f"{name}: {count:,}" for name, count in place.counts.items())
            say(f"{place.name:14} {place.path}" + (f"  ({counts})" if counts else ""))
        say(f"{'project':15}{found.project}")
        say(f"{'search':15}{found.search}")
        say(*(f"{'resident':15}{line}" for line in residents.lines()))
        for hook in hooks:
            say(f"{'hook':15}{hook}")
        say("", *map(str, found.problems), f"Found {counted(len(found.problems), 'problem')}.")
    raise Exit(bool(found.problems))


@commands.command()
def index(
    rebuild: Annotated[bool, Option("--rebuild", help="Make it anew from the items.")] = False,
    project: Project = None,
    space: Space = None,
) -> None:
    """Bring the search index up to date. Fetches the model if it is missing."""
    from merkwerk.search.backlog import work_off

    with open_memory(project, space) as memory:
        count, notices = memory.update_index(rebuild, embed=False)
        warn(*notices)
        backlogs = [memory.home.index.vectors, *memory.home.conversations.vectors_to_make()]
        if by_meaning := fetch_model(memory):
            for vectors in backlogs:
                vectors.get_ready(wait=False)
                with progress("Embedding", total := vectors.waiting()) as advance_to:
                    work_off(vectors, lambda left: advance_to(total - left))
    say(f"The index holds {counted(count, 'item')}, found by words{' and meaning' * by_meaning}.")


def fetch_model(memory: "Memory") -> bool:
    """Returns whether the model is ready.

    Search works by words without it, so a failure only warns.
    """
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
