"""The options that several commands share, and opening the memory that they name."""

import contextlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from merkwerk.caller import (
    DEFAULT_TOOLSETS,
    OWNER,
    STORES,
    TOOLSETS,
    Caller,
    parse_stores,
    parse_toolsets,
)
from merkwerk.cli.output import warn
from merkwerk.errors import BadInput
from merkwerk.settings import Settings

if TYPE_CHECKING:
    from merkwerk.memory import Memory
    from merkwerk.memory.home import Home
    from merkwerk.spaces.operator import Places

Tools = Annotated[
    str | None,
    Option("--tools", metavar="LIST", help=f"Toolsets to offer, of: {','.join(TOOLSETS)}."),
]
Stores = Annotated[
    str | None,
    Option("--stores", metavar="LIST", help=f"Stores to open, of: {','.join(STORES)}."),
]
Audience = Annotated[
    str,
    Option("--audience", metavar="private|shared", help="A shared audience gets nothing personal."),
]
ReadOnly = Annotated[bool, Option("--read-only", help="Allow no change.")]
Project = Annotated[
    Path | None,
    Option("--project", exists=True, file_okay=False, help="The project's folder."),
]
ProjectOrName = Annotated[
    str | None,
    Option("--project", metavar="FOLDER|NAME", help="The project, by its folder or its name."),
]
Space = Annotated[
    str | None,
    Option("--space", metavar="NAME", help="A shared space, or a person's, instead of your own."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def toolsets(tools: str | None) -> frozenset[str]:
    return DEFAULT_TOOLSETS if tools is None else parse_toolsets(tools)


def stores(names: str | None) -> frozenset[str]:
    return frozenset(STORES) if names is None else parse_stores(names)


def open_as(caller: Caller, settings: Settings) -> "Memory":
    from merkwerk.memory import Memory
    from merkwerk.memory.home import Home

    return Memory.of(Home(settings), caller)


def open_memory(project: Path | None = None, space: str | None = None) -> "Memory":
    """Open the memory as the user in person, who may see everything."""
    caller, settings = Caller.owner("cli", project or Path.cwd()), Settings.load(project=project)
    if space in (None, OWNER) and not settings.database_url:
        return open_as(caller, settings)
    if project:
        raise BadInput("A space has nothing outside its folder, so --project cannot name one.")
    if settings.database_url:
        from merkwerk.replicas import operator

        return operator.open_space(operator.replica_of(settings), space, caller)
    from merkwerk.spaces.folders import Folders
    from merkwerk.spaces.operator import open_space

    return open_space(Folders.of_server(settings), space or "", caller)


@contextlib.contextmanager
def open_accounts() -> Iterator[tuple["Home", "Places | None"]]:
    """Yields the home that has the people and tokens, and on a replica the database's spaces."""
    if (settings := Settings.load()).database_url:
        from merkwerk.replicas.operator import replica_of
        from merkwerk.replicas.replica import StoredSpaces

        yield replica_of(settings).home, StoredSpaces(replica_of(settings))
    else:
        with open_memory() as memory:
            yield memory.home, None


def other_spaces(memory: "Memory") -> list[Callable[[], "Memory"]]:
    """Returns a function to open each space besides the owner's, also those that are set aside."""
    if (settings := Settings.load()).database_url:
        from merkwerk.replicas.operator import open_head, replica_of

        heads = (h for h in replica_of(settings).logs.heads(None) if h.name != OWNER)
        opener = partial(open_head, replica_of(settings), caller=memory.caller)
        return (
            [] if memory.home.settings.home.name != OWNER else [partial(opener, h) for h in heads]
        )
    from merkwerk.access.link import with_shares
    from merkwerk.spaces.folders import Folders
    from merkwerk.spaces.operator import open_folder

    folders = Folders.of_server(memory.home.settings)
    # A device's copies are purged from their server.
    copies = map(folders.path, with_shares(memory.caller, memory.home.settings.home).spaces)
    paths = sorted({*folders.all(), *folders.those_set_aside()} - {*copies})
    return [partial(open_folder, folders, path, memory.caller) for path in paths]


@contextlib.contextmanager
def open_project(
    project: str | None, space: str | None = None
) -> Iterator[tuple["Memory", str | None]]:
    """Yields the memory, and the project's name unless a folder was given, which wins."""
    has_folders = project is not None and not Settings.load().database_url
    is_folder = has_folders and os.path.isdir(project or ".")  # noqa: PTH112
    with open_memory(Path(project or ".") if is_folder else None, space) as memory:
        if is_folder and project and project == Path(project).name:
            _tell_of_namesake(memory, project)
        yield memory, None if is_folder else project


def located(text: str, space: str | None) -> tuple[str, str | None]:
    """A ref or change id such as `team:g1a2b3c4d5e` names its space, and needs no --space."""
    if ":" not in text:
        return text, space
    from merkwerk.spaces.folders import Folders, handle_of
    from merkwerk.spaces.refs import split

    with open_accounts() as (home, in_database):
        everyone = (space.name for space in home.people.all()) if in_database else None
        own, ref = split(text, everyone or Folders.of_server(home.settings).names())
    if own is None:
        return text, space
    if space not in (None, own, handle_of(own)):
        raise BadInput(f"{text} is of another space than --space names.")
    return ref, own


def _tell_of_namesake(memory: "Memory", name: str) -> None:
    projects = memory.projects.all()
    if any(known.name.casefold() == name.casefold() and not known.is_current for known in projects):
        warn(f"--project {name} means the folder here, not the project of that name.")
