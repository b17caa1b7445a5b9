"""Items: what the stores turn their files into, and all that search knows of them."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

Source = Literal["user", "memory", "graph", "notes"]
SOURCES: tuple[Source, ...] = ("user", "memory", "graph", "notes")
HEADING_SEPARATOR = " › "


@dataclass(frozen=True, slots=True)
class Shelf:
    """Items that the same callers may see. A search looks at a set of shelves and nowhere else."""

    id: int
    source: Source
    place: str
    """The file or folder that the items come from."""
    kind: str
    readers: str
    size: int


@dataclass(slots=True)
class Item:
    shelf: int
    parent: int
    """Items with one parent are each other's context. 0 means none."""
    position: int
    ref: str
    about: str
    text: str
    date: str | None = None
    by: str | None = None
    detail: str | None = None
    """What the store needs besides, in a form of its own."""
    context: str = ""
    """Further words that find it: headings and tags."""
    id: int = 0


def make_ref(prefix: str, *parts: str) -> str:
    """A short name that depends on the content alone, so it outlives the database."""
    return prefix + hashlib.blake2b("\0".join(parts).encode(), digest_size=5).hexdigest()


def timestamp(moment: datetime | None = None) -> str:
    """UTC with milliseconds. Such strings sort by time."""
    moment = (moment or datetime.now(UTC)).astimezone(UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
