"""What the verbs return. `as_json` gives the form that tools and commands show."""

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from merkwerk.items import Source
from merkwerk.stores.graph.records import Relation, Triple

T = TypeVar("T")


@dataclass(frozen=True)
class Fact:
    """A whole block, an observation, or a passage of a note."""

    ref: str
    source: Source
    text: str
    about: str | None = None
    pinned: bool = False
    date: str | None = None
    by: str | None = None
    project: str | None = None
    """The project that it belongs to."""
    said_in: str | None = None
    """The other project in which this global fact was said."""
    newer: str | None = None
    """The ref of an item that probably replaces it."""
    until: str | None = None
    """The day on which it was revised away."""
    space: str | None = None
    """The shared space that it is in."""
    moment: str | None = field(default=None, compare=False, repr=False)
    """`date` to the millisecond, for a reader in another time zone."""

    def as_json(self) -> dict[str, Any]:
        fields = vars(self).items()
        return {k: value for k, value in fields if (value and k != "moment") or k == "text"}


@dataclass(frozen=True)
class Session:
    id: str
    user: str | None
    """USER.md as it was when the session began. None for a shared audience."""
    notices: list[str] = field(default_factory=list, compare=False)

    def as_json(self) -> dict[str, Any]:
        return {"session": self.id} | ({} if self.user is None else {"user": self.user})


@dataclass(frozen=True)
class Reason:
    """Why an item matched, and whether it made it into the reply."""

    fact: Fact
    score: float
    words: list[str]
    cosine: float | None
    left_out: Literal["budget", "limit"] | None
    via: Relation | None = None
    """The relation that led to it."""


@dataclass
class Recalled:
    items: list[Fact] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    """A few of the entities that the question names."""
    omitted: int = 0
    mode: Literal["words", "hybrid"] = "words"
    weak: bool = False
    """Whether even the best match probably does not answer the question."""
    notices: list[str] = field(default_factory=list)
    reasons: list[Reason] = field(default_factory=list)
    """Only if asked for."""
    spaces: dict[Triple, str] = field(default_factory=dict)
    """The name of the space, for each relation that comes from a shared one."""

    def as_json(self) -> dict[str, Any]:
        items = [fact.as_json() for fact in self.items]
        spaces = {triple: {"space": name} for triple, name in self.spaces.items()}
        related = [r.as_json() | spaces.get(r.triple, {}) for r in self.relations]
        relations = {"relations": related} if related else {}
        weak = {"weak": True} if self.weak and not self.relations else {}
        return {"items": items, **relations, "omitted": self.omitted, "mode": self.mode, **weak}


@dataclass
class Remembered:
    stored: bool
    ref: str
    change: str | None
    similar: list[Fact]
    notices: list[str]

    def as_json(self) -> dict[str, Any]:
        similar = [fact.as_json() for fact in self.similar]
        return {"stored": self.stored, "ref": self.ref, "change": self.change, "similar": similar}


@dataclass
class Revised:
    ref: str
    change: str | None
    """None if the text was already the same."""
    before: str
    notices: list[str]

    def as_json(self) -> dict[str, Any]:
        return {"ref": self.ref, "change": self.change, "before": self.before}


@dataclass
class Forgotten:
    change: str
    removed: str
    notices: list[str]

    def as_json(self) -> dict[str, Any]:
        return {"change": self.change, "removed": self.removed}


@dataclass
class Undone:
    change: str
    """The reversal, which can be undone in turn."""
    notices: list[str]

    def as_json(self) -> dict[str, Any]:
        return {"change": self.change}


@dataclass
class Outcome(Generic[T]):
    done: list[T] = field(default_factory=list)
    """What was really added or deleted."""
    change: str | None = None
    """None if nothing changed."""
    notices: list[str] = field(default_factory=list)
