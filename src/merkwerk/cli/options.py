"""The options that several commands share, and opening the memory that they name."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from merkwerk.caller import DEFAULT_TOOLSETS, TOOLSETS, Caller, parse_toolsets
from merkwerk.settings import Settings

if TYPE_CHECKING:
    from merkwerk.memory import Memory

Tools = Annotated[
    str | None,
    Option("--tools", metavar="LIST", help=f"Toolsets to offer, of: {','.join(TOOLSETS)}."),
]
Audience = Annotated[
    str,
    Option("--audience", metavar="private|shared", help="A shared audience gets nothing personal."),
]
ReadOnly = Annotated[bool, Option("--read-only", help="Allow no change.")]
Project = Annotated[
    Path | None,
    Option("--project", exists=True, file_okay=False, help="The project whose notes to use."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def toolsets(tools: str | None) -> frozenset[str]:
    return DEFAULT_TOOLSETS if tools is None else parse_toolsets(tools)


def open_as(caller: Caller, settings: Settings) -> "Memory":
    from merkwerk.memory import Memory
    from merkwerk.memory.home import Home

    return Memory.of(Home(settings), caller)


def open_memory(project: Path | None = None, **rights: Any) -> "Memory":
    """As the user, who may see everything."""
    caller = Caller.owner("cli", project or Path.cwd())
    return open_as(replace(caller, **rights), Settings.load(project=project))
