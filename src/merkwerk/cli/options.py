"""The options that several commands share, and opening the memory that they name."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from merkwerk.caller import DEFAULT_TOOLSETS, STORES, TOOLSETS, Caller, parse_stores, parse_toolsets
from merkwerk.cli.output import warn
from merkwerk.settings import Settings

if TYPE_CHECKING:
    from merkwerk.memory import Memory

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
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def toolsets(tools: str | None) -> frozenset[str]:
    return DEFAULT_TOOLSETS if tools is None else parse_toolsets(tools)


def stores(names: str | None) -> frozenset[str]:
    return frozenset(STORES) if names is None else parse_stores(names)


def open_as(caller: Caller, settings: Settings) -> "Memory":
    from merkwerk.memory import Memory
    from merkwerk.memory.home import Home

    return Memory.of(Home(settings), caller)


def open_memory(project: Path | None = None, **rights: Any) -> "Memory":
    """As the user, who may see everything."""
    caller = Caller.owner("cli", project or Path.cwd())
    return open_as(replace(caller, **rights), Settings.load(project=project))


@contextlib.contextmanager
def open_project(project: str | None) -> Iterator[tuple["Memory", str | None]]:
    """Yields the memory, and the project's name unless a folder was given, which wins."""
    is_folder = project is not None and os.path.isdir(project or ".")  # noqa: PTH112
    with open_memory(Path(project or ".") if is_folder else None) as memory:
        if is_folder and project and project == Path(project).name:
            _tell_of_namesake(memory, project)
        yield memory, None if is_folder else project


def _tell_of_namesake(memory: "Memory", name: str) -> None:
    projects = memory.projects.all()
    if any(known.name.casefold() == name.casefold() and not known.is_current for known in projects):
        warn(f"--project {name} means the folder here, not the project of that name.")
