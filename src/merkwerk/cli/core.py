"""The commands that match the core tools, and `history`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from merkwerk.caller import OWNER
from merkwerk.cli.options import Json, ProjectOrName, Space, located, open_project
from merkwerk.cli.output import describe, report
from merkwerk.text import shortened

if TYPE_CHECKING:
    from merkwerk.journal.changes import Entry

commands = Typer()

_Match = Annotated[str, Argument(help="The item's ref, or a short text that only it holds.")]
_SOURCES = "user, memory, graph or notes."


@commands.command()
def recall(
    query: Annotated[
        list[str] | None, Argument(help="A question or some words. Without it, filters list.")
    ] = None,
    about: Annotated[str | None, Option(help="Only about this person or thing.")] = None,
    kind: Annotated[str | None, Option(help="Only this kind of note or type of entity.")] = None,
    since: Annotated[str | None, Option(help="An ISO date or time.")] = None,
    until: Annotated[str | None, Option(help="An ISO date or time.")] = None,
    budget: Annotated[int, Option(help="Characters of text.")] = 2000,
    limit: Annotated[int, Option(help="Matches, not counting pinned blocks.")] = 10,
    sources: Annotated[
        list[str] | None,
        Option("--source", "--sources", metavar="SOURCE", help=f"{_SOURCES} Repeatable."),
    ] = None,
    session: Annotated[str | None, Option(help="Leave out USER.md, as for this session.")] = None,
    as_of: Annotated[str | None, Option(help="Answer as the memory stood at this time.")] = None,
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Find what the memory holds on a question."""
    question, chosen = " ".join(query or ()), ",".join(sources or ()).replace(",", " ").split()
    with open_project(project, space) as (memory, name):
        found = memory.recall(
            question,
            project=name,
            about=about,
            kind=kind,
            since=since,
            until=until,
            budget=budget,
            limit=limit,
            sources=chosen,
            session=session,
            as_of=as_of,
        )
    relations = (f"{r.source} → {r.relation_type} → {r.target}" for r in found.relations)
    _report(found, as_json, *map(describe, found.items), *relations)


@commands.command()
def remember(
    text: Annotated[list[str], Argument(help="One whole statement.")],
    target: Annotated[
        str, Option(metavar="memory|user|project", help="MEMORY.md, USER.md or the project's file.")
    ] = "memory",
    about: Annotated[str | None, Option(help="Store it on this entity instead.")] = None,
    entity_type: Annotated[str | None, Option("--type", help="The type of a new entity.")] = None,
    replaces: Annotated[
        str | None, Option(metavar="REF", help="Retire this item in the same change.")
    ] = None,
    pinned: Annotated[bool, Option("--pinned", help="Make it part of every recall.")] = False,
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Store a fact."""
    if replaces:
        replaces, space = located(replaces, space or OWNER)
    with open_project(project, space) as (memory, name):
        done = memory.remember(
            " ".join(text),
            target=target,
            about=about,
            pinned=pinned,
            replaces=replaces,
            type=entity_type,
            project=name,
        )
    line = f"Stored as {done.ref} (change {done.change})." if done.stored else done.ref
    _report(done, as_json, line, *(f"Similar: {describe(fact)}" for fact in done.similar))


@commands.command()
def revise(
    match: _Match,
    new_text: Annotated[str, Argument(help="The whole new item.")] = "",
    title: Annotated[str | None, Option(help="A note's new title.")] = None,
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Correct a fact."""
    match, space = located(match, space)
    with open_project(project, space) as (memory, name):
        done = memory.within(name).revise(match, new_text, title=title)
    line = f"Revised as {done.ref} (change {done.change}). It was: {done.before}"
    _report(done, as_json, line if done.change else "It already says that.")


@commands.command()
def forget(
    match: _Match, project: ProjectOrName = None, space: Space = None, as_json: Json = False
) -> None:
    """Remove a fact. It stays in history; `purge` erases."""
    match, space = located(match, space)
    with open_project(project, space) as (memory, name):
        done = memory.within(name).forget(match)
    _report(done, as_json, f"Forgot (change {done.change}): {done.removed}")


@commands.command()
def undo(
    change: Annotated[str, Argument(help="A change's id, as `history` shows it.")],
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Reverse a change."""
    change, space = located(change, space)
    with open_project(project, space) as (memory, name):
        done = memory.within(name).undo(change)
    _report(done, as_json, f"Undone (change {done.change}).")


@commands.command()
def history(
    by: Annotated[str | None, Option("--by", "--author", help="Only this author.")] = None,
    source: Annotated[str | None, Option("--source", "--store", help=_SOURCES)] = None,
    item: Annotated[str | None, Option(help="A ref, an entity's name, or some text.")] = None,
    since: Annotated[str | None, Option(help="An ISO date or time.")] = None,
    until: Annotated[str | None, Option(help="An ISO date or time.")] = None,
    limit: Annotated[int, Option(help="Most changes.")] = 50,
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Show who changed what, newest first."""
    with open_project(project, space) as (memory, name):
        entries = memory.within(name).history(
            by=by, source=source, item=item, since=since, until=until, limit=limit
        )
    lines = [line for entry in entries for line in _lines_of(entry)] or ["No changes."]
    report([entry.as_json() for entry in entries], [], as_json, *lines)


def _report(result: Any, as_json: bool, *lines: str) -> None:
    report(result.as_json(), result.notices, as_json, *lines)


def _lines_of(entry: "Entry") -> Iterator[str]:
    change = entry.change
    yield "  ".join(filter(None, [change.id, change.at, change.by, change.action, change.undoes]))
    for placed in entry.edits:
        edit = placed.edit
        where = " ".join(filter(None, [placed.source, edit.about]))
        label = "Heading: " * (edit.kind == "heading")
        for sign, text in (("-", edit.before), ("+", edit.after)):
            if text is not None:
                line = " ".join(f"{text} {edit.detail.get('to', '')}".split())
                yield f"  {sign} [{where}] {label}{shortened(line, 200)}"
    if more := entry.edit_count - len(entry.edits):
        yield f"  and {more:,} more"
