"""Opening the memory for a command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from merkwerk.caller import Caller
from merkwerk.settings import Settings

if TYPE_CHECKING:
    from merkwerk.memory import Memory


def open_as(caller: Caller, settings: Settings) -> "Memory":
    from merkwerk.memory import Memory
    from merkwerk.memory.home import Home

    return Memory.of(Home(settings), caller)


def open_memory(project: Path | None = None, **rights: Any) -> "Memory":
    """As the user, who may see everything."""
    caller = Caller.owner("cli", project or Path.cwd())
    return open_as(replace(caller, **rights), Settings.load(project=project))
