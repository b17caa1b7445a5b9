"""The commands for past conversations."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from merkwerk.cli.options import Json, open_memory
from merkwerk.cli.output import progress, report, say, say_json, warn
from merkwerk.errors import BadInput
from merkwerk.text import counted, listed

commands = Typer(help="Import, search and forget past conversations.", no_args_is_help=True)


@commands.command("import")
def import_(
    paths: Annotated[
        list[Path] | None,
        Argument(help="Files, zips or folders. Default: the logs of Claude Code and Codex."),
    ] = None,
    reread: Annotated[bool, Option("--reread", help="Read unchanged files too.")] = False,
    as_json: Json = False,
) -> None:
    """Import Claude Code and Codex logs, or a claude.ai or ChatGPT export."""
    with open_memory() as memory:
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


@commands.command()
def search(
    query: Annotated[str, Argument(help="A question or a few words.")],
    limit: Annotated[int, Option("--limit", help="Passages to show, 50 at most.")] = 5,
    as_json: Json = False,
) -> None:
    """Find passages of the imported conversations."""
    with open_memory() as memory:
        passages = memory.search_conversations(query, limit=limit)
    if as_json:
        say_json({"items": [passage.as_json() for passage in passages]})
        return
    for found in passages:
        say("  ".join(filter(None, (found.ref, found.date, found.by, found.about))), found.text, "")
    if not passages:
        warn("No imported conversation matches.")


@commands.command()
def forget(
    names: Annotated[list[str] | None, Argument(help="Conversation ids or passage refs.")] = None,
    source: Annotated[
        str | None, Option("--source", help="All from claude-code, codex, claude-ai or chatgpt.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Every imported conversation.")] = False,
    as_json: Json = False,
) -> None:
    """Delete whole conversations, and keep them out of later imports. There is no undo."""
    names = [part.strip() for name in names or () for part in name.split(",") if part.strip()]
    source = (source or "").strip() or None
    if sum(map(bool, (names, source, everything))) != 1:
        raise BadInput("Say what to forget with one of: ids or refs, --source, --all.")
    with open_memory() as memory:
        count = memory.conversations.forget(names, source=source, everything=everything)
    report({"forgotten": count}, [], as_json, f"Forgot {counted(count, 'conversation')}.")
