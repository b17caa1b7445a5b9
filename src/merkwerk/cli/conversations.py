"""The commands for past conversations."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from merkwerk.caller import OWNER
from merkwerk.cli.options import Json, ProjectOrName, Space, open_memory, open_project
from merkwerk.cli.output import progress, report, say, say_json, warn
from merkwerk.errors import BadInput, NotFound
from merkwerk.items import local_day
from merkwerk.text import counted, listed

if TYPE_CHECKING:
    from merkwerk.memory import Memory

commands = Typer(help="Import, list, search and forget past conversations.", no_args_is_help=True)


@commands.command("import")
def import_(
    paths: Annotated[
        list[Path] | None,
        Argument(help="Files, zips or folders. Default: the logs of Claude Code, Codex, Gemini."),
    ] = None,
    reread: Annotated[bool, Option("--reread", help="Read unchanged files too.")] = False,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Import the logs of coding assistants, or a claude.ai or ChatGPT export."""
    if space not in (None, OWNER) and not paths:
        raise BadInput("Name the files to import: this computer's logs are not that person's.")
    with open_memory(space=space) as memory:
        done = memory.conversations.import_from(paths or (), reread=reread, progress=progress)
        vectors = memory.home.conversations.index.vectors
        waiting = vectors.waiting() if vectors.name and done.files else 0
    if as_json:
        say_json(done.as_json())
    else:
        for reason, places in done.skipped.items():
            warn(f"Skipped {places.total():,} ({reason}): {listed(list(places), 3)}")
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in done.outcomes.items())
        say(f"Found {counted(done.files, 'file')}, {done.unchanged_files:,} of them unchanged.")
        say(f"Conversations: {counts or 'none new'}.")
        if waiting:
            say(
                f"Search goes by words for {counted(waiting, 'passage')} until a running server "
                "or `merkwerk index` has embedded them."
            )
    raise Exit(not done.complete)


@commands.command("list")
def list_(
    limit: Annotated[int, Option("--limit", min=0, help="Conversations to show.")] = 20,
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Show the conversations that were last added to, with their projects and titles."""
    with _opened(project, space) as (memory, name):
        latest, total = memory.conversations.latest(0, limit, name)
    if as_json:
        say_json({"items": [found.as_json() for found in latest], "total": total})
        return
    for found in latest:
        day = local_day(found.progress[0])
        say("  ".join(filter(None, (found.id, day, found.project, found.title))))
    if total > len(latest):
        warn(f"{total - len(latest):,} more. Raise --limit to see them.")
    elif not total:
        warn("No conversation is stored.")


@commands.command()
def search(
    query: Annotated[str, Argument(help="A question or a few words.")],
    limit: Annotated[int, Option("--limit", help="Passages to show, 50 at most.")] = 5,
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Find passages of the imported conversations."""
    with _opened(project, space) as (memory, name):
        passages = memory.search_conversations(query, limit=limit, project=name)
    if as_json:
        say_json({"items": [passage.as_json() for passage in passages]})
        return
    for found in passages:
        labels = found.ref, found.date, found.by, found.project, found.about
        say("  ".join(filter(None, labels)), found.text, "")
    if not passages:
        warn("No imported conversation matches.")


@commands.command()
def forget(
    names: Annotated[list[str] | None, Argument(help="Conversation ids or passage refs.")] = None,
    source: Annotated[
        str | None, Option("--source", help="All from one client, such as codex or chatgpt.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Every imported conversation.")] = False,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Delete whole conversations, and keep them out of later imports. There is no undo."""
    names = [part.strip() for name in names or () for part in name.split(",") if part.strip()]
    source = (source or "").strip() or None
    if sum(map(bool, (names, source, everything))) != 1:
        raise BadInput("Say what to forget with one of: ids or refs, --source, --all.")
    with open_memory(space=space) as memory:
        count = memory.conversations.forget(names, source=source, everything=everything)
    report({"forgotten": count}, [], as_json, f"Forgot {counted(count, 'conversation')}.")


@contextlib.contextmanager
def _opened(project: str | None, space: str | None) -> Iterator[tuple["Memory", str | None]]:
    """Yields the memory, and the name of the project that was given by its name or its folder."""
    with open_project(project, space) as (memory, name):
        if project and not name:
            name = next((known.name for known in memory.projects.all() if known.is_current), None)
            if not name:
                raise NotFound(f"No project is known at {project}. See `merkwerk project list`.")
        yield memory, name
