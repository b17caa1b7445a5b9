"""Items, which the stores turn their files into and are all that search knows, and their times."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Generic, Literal, TypeVar

from merkwerk.errors import BadInput
from merkwerk.text import fingerprint

Source = Literal["user", "memory", "graph", "notes"]
SOURCES: tuple[Source, ...] = ("user", "memory", "graph", "notes")
PINNED = "pinned"
"""The kind of a shelf whose items are part of every recall."""
HEADING_SEPARATOR = " › "

Moment = str | date | datetime
T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, slots=True)
class Shelf:
    """Items that the same callers may see. A search looks at a set of shelves and nowhere else."""

    id: int
    source: str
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
    project: str | None = None
    """The id of the project in which it was said."""

    @property
    def origin(self) -> dict[str, Any]:
        said = {"project": self.project} if self.project else {}
        return {"by": self.by, "date": self.date} | said

    def take_origin(self, side: Mapping[str, Any]) -> None:
        """Take the author, date and project from one side of an edit, if that side names them."""
        if "by" in side:
            self.by, self.date, self.project = side["by"], side["date"], side.get("project")

    @property
    def mark(self) -> str:
        """The key of the item's review mark. A rename or an undo keeps it, a rewrite does not."""
        return make_ref("", self.text, self.by or "", self.date or "")


@dataclass
class Paged(Generic[T]):
    total: int
    number: int
    """Counted from 1. One that is out of range becomes the nearest that exists."""
    size: int
    rows: list[T] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.last = max(1, -(-self.total // self.size))
        self.number = min(max(self.number, 1), self.last)
        self.offset = (self.number - 1) * self.size

    def of(self, rows: Iterable[R]) -> "Paged[R]":
        """The same page with other rows."""
        return Paged(self.total, self.number, self.size, list(rows))


def make_ref(prefix: str, *parts: str, within: str = "") -> str:
    """A name that depends on the content alone, so it outlives the index.

    Its first eleven characters are the whole ref of format 1, which therefore still finds it.
    """
    more = zlib.crc32("\0".join([within, *parts]).encode()) & 0xFFFFFF
    return f"{prefix}{fingerprint(*parts)}{more:06x}"


def make_refs(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """`make_ref` for many at once, each given as its prefix and its parts joined by NUL."""
    blake2b, crc32, start = hashlib.blake2b, zlib.crc32, zlib.crc32(b"\0")
    return [
        prefix
        + blake2b(data := parts.encode(), digest_size=5).hexdigest()
        + crc32(data, start).to_bytes(4).hex()[2:]
        for prefix, parts in pairs
    ]


def timestamp(moment: datetime | None = None) -> str:
    """A moment, by default now, as UTC text with milliseconds. Such texts sort by time."""
    moment = (moment or datetime.now(UTC)).astimezone(UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def iso_moment(text: object) -> str | None:
    """A file's ISO date or time as a timestamp, or None if it is neither. No zone means UTC."""
    try:
        parsed = datetime.fromisoformat(str(text).strip())
        return timestamp(parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        return None


def local_day(moment: str) -> str:
    """The user's day of a timestamp. A bare date stays as it is."""
    try:
        return datetime.fromisoformat(moment).astimezone().date().isoformat()
    except (ValueError, OverflowError, OSError):
        return moment[:10]


def as_timestamp(field: str, moment: Moment, day_at: time = time.max) -> str:
    """Parse a user's argument. No zone means local time, and a bare date is taken at `day_at`."""
    try:
        if isinstance(moment, str):
            text = moment.strip()
            moment = (date if len(text) <= 10 else datetime).fromisoformat(text)
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment, day_at)
        return timestamp(moment)
    except (ValueError, OverflowError, OSError) as error:
        problem = f"{field} must be an ISO date or time, such as 2026-03-01 or 2026-03-01T14:30Z."
        raise BadInput(problem) from error


def as_deadline(field: str, text: str) -> str:
    """A moment in the future, also given as 90d, 12h, 30m or 10s from now."""
    if span := re.fullmatch(r"([0-9]{1,5})([dhms])", text.strip()):
        unit = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}[span[2]]
        text = timestamp(datetime.now(UTC) + timedelta(**{unit: int(span[1])}))
    if (deadline := as_timestamp(field, text)) <= timestamp():
        raise BadInput(f"{field} must lie in the future.")
    return deadline
