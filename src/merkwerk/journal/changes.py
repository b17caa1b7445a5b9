"""A change is what one call or one hand edit did: a list of edits, each of which can be turned."""

import secrets
from dataclasses import dataclass, field, fields
from typing import Any

from merkwerk.caller import Caller
from merkwerk.items import timestamp

BY_FILE = "file"
"""The author of whatever was changed outside Merkwerk."""
LAYOUT = "layout"
"""The kind of an edit that changes no item. It only helps to make a file the same to the byte."""
_SIDES = {"was": "now", "now": "was"}


@dataclass(frozen=True, slots=True)
class Edit:
    """One item added (`before` is None), removed (`after` is None) or replaced."""

    kind: str
    about: str
    before: str | None
    after: str | None
    detail: dict[str, Any] = field(default_factory=dict)
    """What its store needs to apply it. The keys `was` and `now` describe one side each."""

    @property
    def was(self) -> dict[str, Any]:
        return self.detail.get("was") or {}

    @property
    def now(self) -> dict[str, Any]:
        return self.detail.get("now") or {}

    def inverse(self) -> "Edit":
        detail = {_SIDES.get(key, key): value for key, value in self.detail.items()}
        return Edit(self.kind, self.about, self.after, self.before, detail)


@dataclass(frozen=True, slots=True)
class Change:
    by: str
    action: str
    undoes: str | None = None
    # Random rather than counted: an id that a model still holds must never name another change,
    # also after the database was deleted, and all homes that share a graph agree on it.
    id: str = field(default_factory=lambda: "c" + secrets.token_hex(8))
    at: str = field(default_factory=timestamp)
    identity: str | None = None
    project: str | None = None
    """The id of the project in which it was said."""

    @classmethod
    def of(cls, caller: Caller, action: str, undoes: str | None = None) -> "Change":
        return cls(caller.name, action, undoes, identity=caller.identity)

    def as_dict(self) -> dict[str, Any]:
        """Its fields in order. `dataclasses.asdict` would copy each one deeply."""
        return {part.name: getattr(self, part.name) for part in fields(self)}


@dataclass(frozen=True)
class Placed:
    source: str
    place: str
    edit: Edit

    def as_json(self) -> dict[str, Any]:
        edit = self.edit
        data = {"source": self.source, "kind": edit.kind, "about": edit.about}
        end = {"to": edit.detail["to"]} if "to" in edit.detail else {}
        return data | end | {"before": edit.before, "after": edit.after}


@dataclass(frozen=True)
class Entry:
    change: Change
    edits: list[Placed]
    """The first few, in a listing."""
    edit_count: int
    serial: int
    purged: bool = False
    """Whether a purge took some of its edits."""

    def as_json(self) -> dict[str, Any]:
        change = self.change
        return {
            "change": change.id,
            "at": change.at,
            "by": change.by,
            "action": change.action,
            **({"undoes": change.undoes} if change.undoes else {}),
            "edits": [placed.as_json() for placed in self.edits],
            "editCount": self.edit_count,
        }


@dataclass(frozen=True)
class Filter:
    by: str | None = None
    source: str | None = None
    item: str | None = None
    """Text that an edit's item, entity or note id holds."""
    since: str | None = None
    until: str | None = None
    before_serial: int | None = None
    """For paging."""
    authors: tuple[str, ...] | None = None
    """Like `by`, for several."""
    but_for: tuple[str, ...] = ()
    """Actions to leave out."""
    shows_all: bool = False
    """Whether a change comes with its first edits, and not only with those that fit."""


@dataclass(frozen=True)
class Loss:
    """Something that went from outside. It is told until the user has seen it."""

    message: str
    change: str | None
    """The change whose undo brings it back."""
