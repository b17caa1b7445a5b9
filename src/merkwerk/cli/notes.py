"""`merkwerk notes`: the commands of ecc-memory."""

import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option, Typer

from merkwerk.caller import EVERYONE
from merkwerk.cli.options import Json, ProjectOrName, Space, located, open_project
from merkwerk.cli.output import describe, say, say_json, warn
from merkwerk.errors import BadInput, NotAllowed
from merkwerk.stores.notes.values import DEFAULT_SCOPES, KINDS, MOST_BODY_BYTES, slug

if TYPE_CHECKING:
    from merkwerk.memory import Memory

commands = Typer(invoke_without_command=True)

_Scopes = Annotated[
    list[str] | None, Option("--scope", metavar="SCOPE", help="project, team or user. Repeatable.")
]
_Harness = Annotated[str | None, Option("--target-harness", help="See only what it would see.")]
_Title = Annotated[str, Option("--title", help="Up to 200 characters.")]
_Stdin = Annotated[bool, Option("--stdin", help="Read the body from standard input.")]
_BodyFile = Annotated[Path | None, Option("--body-file", help="Read the body from this file.")]
_Scope = Annotated[str, Option("--scope", help="project, team or user.")]
_Tags = Annotated[list[str] | None, Option("--tag", metavar="TAG", help="Repeatable.")]
_Links = Annotated[
    list[str] | None, Option("--link", metavar="ID", help="A related note's id. Repeatable.")
]
_Source = Annotated[str | None, Option("--from", help="The harness that writes.")]
_SourceHarness = Annotated[str | None, Option("--source-harness", help="The same; --from wins.")]
_Replaces = Annotated[
    str | None, Option("--replaces", metavar="ID", help="Retire this note or fact with it.")
]

# ecc-memory lets every command take every flag, and scripts rely on it.
_ANY_FLAG = {"ignore_unknown_options": True, "allow_extra_args": True}
_VALUE_FLAGS = (
    "--title --body-file --kind --scope --tag --link --target --source-harness --from"
    " --target-harness --limit --project --replaces"
).split()


@commands.callback()
def notes(context: Context) -> None:
    """Save, search and check notes."""
    if context.invoked_subcommand in (None, "help"):
        print(context.get_help())


@commands.command("help", hidden=True)
def usage() -> None:
    """Show the commands."""


@commands.command(context_settings=_ANY_FLAG)
def init(
    context: Context, scopes: _Scopes = None, space: Space = None, as_json: Json = False
) -> None:
    """Make the folders of the project and team vaults."""
    _refuse_dry_run()
    chosen = _distinct(scopes) or list(DEFAULT_SCOPES)
    with _open(context, space) as memory:
        folders = memory.notes.init(chosen)
        roots: dict[str, str | None] = dict.fromkeys(("project", "team", "user"))
        roots |= {vault.scope: str(vault.root) for vault in reversed(memory.notes.vaults())}
    if as_json:
        _say_payload("init", scopes=chosen, roots=roots, directories=[str(f) for f in folders])
    else:
        say("The vaults are ready.", *(f"- {scope}: {roots[scope]}" for scope in chosen))


@commands.command(context_settings=_ANY_FLAG)
def save(
    context: Context,
    title: _Title,
    stdin: _Stdin = False,
    body_file: _BodyFile = None,
    kind: Annotated[str, Option(help=", ".join(KINDS) + ".")] = "note",
    scope: _Scope = "project",
    tags: _Tags = None,
    links: _Links = None,
    targets: Annotated[
        list[str] | None,
        Option("--target", metavar="NAME", help="A harness that may see it. Repeatable."),
    ] = None,
    source: _Source = None,
    source_harness: _SourceHarness = None,
    replaces: _Replaces = None,
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Save a note."""
    from merkwerk.stores.notes.drafts import Draft

    _refuse_dry_run()
    if title.startswith("--"):
        raise BadInput("--title needs a value.")
    harness = source or source_harness or os.environ.get("ECC_MEMORY_HARNESS") or "unknown"
    lists = _distinct(targets) or [EVERYONE], _distinct(tags), _distinct(links)
    with _open(context, space, project, writing=True, harness=harness) as memory:
        draft = Draft(title, _read_body(stdin, body_file), kind, scope, *lists)
        saved = memory.notes.save(draft, replaces=replaces)
    note = saved.note
    warn(*saved.notices)
    if as_json:
        similar = {"similar": [fact.as_json() for fact in saved.similar]} if saved.similar else {}
        _say_payload("write", memory=note.summary(), path=str(saved.location), **similar)
    else:
        say(f"Saved {note.kind}: {note.title}", f"ID: {note.id}", f"Path: {saved.location}")
        for fact in saved.similar:
            warn(f"Similar: {describe(fact)}")


@commands.command(context_settings=_ANY_FLAG)
def handoff(
    context: Context,
    title: _Title,
    source: Annotated[str, Option("--from", help="The harness that hands over.")],
    targets: Annotated[
        list[str], Option("--target", metavar="NAME", help="The one that goes on. Repeatable.")
    ],
    stdin: _Stdin = False,
    body_file: _BodyFile = None,
    scope: _Scope = "project",
    tags: _Tags = None,
    links: _Links = None,
    replaces: _Replaces = None,
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Leave a note for another assistant."""
    note = title, stdin, body_file, "handoff", scope, tags, links, targets, source
    save(context, *note, replaces=replaces, project=project, space=space, as_json=as_json)


@commands.command(context_settings=_ANY_FLAG)
def search(
    context: Context,
    words: Annotated[list[str] | None, Argument(help="Without any, the newest notes.")] = None,
    scopes: _Scopes = None,
    kinds: Annotated[list[str] | None, Option("--kind", metavar="KIND", help="Repeatable.")] = None,
    harness: _Harness = None,
    limit: Annotated[str, Option(metavar="NUMBER", help="1 to 100.")] = "20",
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Find notes."""
    query = " ".join(_without_flags(words or [])).strip()
    with _open(context, space, project, **_as_harness(harness)) as memory:
        chosen = _distinct(scopes) or DEFAULT_SCOPES
        found = memory.notes.search(query, chosen, _distinct(kinds) or KINDS, _clamped(limit))
    warn(*found.notices)
    if as_json:
        _say_payload("search", query=query, **found.as_json())
        return
    for match in found.matches:
        note, name = match.note, found.projects.get(match.project)
        about = f"score {match.score}" + f", project {name}" * bool(name)
        say(f"[unreviewed] {note.id} — {note.title} ({about})", f"  {match.excerpt}")
    if not found.matches:
        say("No note matched.")
    if found.diagnostics.faults:
        warn("Some files could not be searched. See: merkwerk notes doctor")


@commands.command(context_settings=_ANY_FLAG)
def read(
    context: Context,
    ids: Annotated[list[str], Argument(metavar="ID")],
    scopes: _Scopes = None,
    harness: _Harness = None,
    project: ProjectOrName = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Show one note."""
    if len(ids := _without_flags(ids)) != 1:
        raise BadInput("Give exactly one id.")
    key, space = located(ids[0], space)
    with _open(context, space, project, **_as_harness(harness)) as memory:
        found = memory.notes.read(key, _distinct(scopes) or None)
    note = found.note
    if as_json:
        _say_payload("read", **found.as_json(path=str(found.location)))
        return
    say(f"[unreviewed] {note.title}", f"ID: {note.id}", f"Source: {note.source_harness}")
    say(f"Targets: {', '.join(note.target_harnesses)}", "", note.body, "")
    say(f"Backlinks: {', '.join(other.id for other in found.backlinks) or 'none'}")


@commands.command(context_settings=_ANY_FLAG)
def doctor(
    context: Context,
    scopes: _Scopes = None,
    harness: _Harness = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Check the vaults. Exits 0 even with problems, unlike `merkwerk doctor`."""
    with _open(context, space, **_as_harness(harness)) as memory:
        checkup = memory.notes.check(_distinct(scopes) or DEFAULT_SCOPES)
    report = checkup.as_json()
    if as_json:
        say_json(report)
        return
    say(
        f"Notes doctor: {'PASS' if report['ok'] else 'ISSUES FOUND'}",
        f"Memories: {report['memoryCount']}",
        f"Invalid files: {report['invalidFileCount']}",
        f"Duplicate IDs: {report['duplicateIdCount']}",
        f"Broken links: {report['brokenLinkCount']}",
        f"Skipped symlinks: {report['skippedSymlinkCount']}",
        *map(str, checkup.problems()),
    )


@contextlib.contextmanager
def _open(
    context: Context,
    space: str | None,
    project: str | None = None,
    writing: bool = False,
    **rights: Any,
) -> Iterator["Memory"]:
    if surplus := _without_flags(context.args):
        raise BadInput(f"Unexpected argument {surplus[0]!r}.")
    with open_project(project, space) as (memory, name):
        yield memory.of(memory.home, replace(memory.within(name, writing=writing).caller, **rights))


def _without_flags(arguments: list[str]) -> list[str]:
    rest, words = iter(arguments), []
    for argument in rest:
        if argument in _VALUE_FLAGS:
            next(rest, None)
        elif not (argument.startswith("-") and argument.lstrip("-")[:1].isalpha()):
            words.append(argument)
        elif argument != "--stdin":
            raise BadInput(f"No such option: {argument}")
    return words


def _as_harness(harness: str | None) -> dict[str, Any]:
    return {"harness": slug("--target-harness", harness), "all_harnesses": False} if harness else {}


def _distinct(values: list[str] | None) -> list[str]:
    """A flag may be repeated, or hold several values between commas."""
    parts = (part.strip() for value in values or () for part in value.split(","))
    return list(dict.fromkeys(filter(None, parts)))


def _clamped(limit: str) -> int:
    try:
        return max(1, min(100, int(limit) or 20))
    except ValueError:
        return 20


def _refuse_dry_run() -> None:
    if os.environ.get("ECC_DRY_RUN") == "1":
        raise NotAllowed("ECC_DRY_RUN is 1, so nothing was written.")


def _read_body(stdin: bool, path: Path | None) -> str:
    from merkwerk.storage.decoding import decode

    if stdin == bool(path):
        raise BadInput("Give the body with exactly one of --stdin and --body-file.")
    if path and (path.is_symlink() or not path.is_file()):
        raise BadInput("--body-file must be a regular file and no symlink.")
    with path.open("rb") if path else sys.stdin.buffer as file:
        data = file.read(MOST_BODY_BYTES + 1)
    if len(data) > MOST_BODY_BYTES:
        raise BadInput(f"The body is larger than {MOST_BODY_BYTES} bytes (64 KiB).")
    return decode(data)


def _say_payload(name: str, **fields: object) -> None:
    say_json({"schemaVersion": f"ecc.memory.{name}.v1", **fields})
