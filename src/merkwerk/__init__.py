"""Merkwerk: one memory for all of a person's AI assistants."""

from merkwerk.errors import MerkwerkError
from merkwerk.version import __version__

TYPE_CHECKING = False  # `typing` would cost every hook some milliseconds
if TYPE_CHECKING:
    from typing import Any

    from merkwerk.memory import Memory
    from merkwerk.memory.results import Fact, Recalled, Session
    from merkwerk.spaces.library import Spaces
    from merkwerk.stores.graph.records import Entity, Relation
    from merkwerk.stores.notes.drafts import Draft

__all__ = [
    "Draft",
    "Entity",
    "Fact",
    "Memory",
    "MerkwerkError",
    "Recalled",
    "Relation",
    "Session",
    "Spaces",
    "__version__",
]

# Loaded on use, so that `merkwerk --help` does not pay for the library.
_MODULES = {
    "Draft": "stores.notes.drafts",
    "Memory": "memory",
    "Spaces": "spaces.library",
    **dict.fromkeys(("Entity", "Relation"), "stores.graph.records"),
    **dict.fromkeys(("Fact", "Recalled", "Session"), "memory.results"),
}


def __getattr__(name: str) -> "Any":
    from importlib import import_module

    if name not in _MODULES:
        raise AttributeError(f"module 'merkwerk' has no attribute {name!r}")
    return getattr(import_module(f"merkwerk.{_MODULES[name]}"), name)
