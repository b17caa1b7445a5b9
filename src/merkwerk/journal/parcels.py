"""A change as it travels between homes. docs/sync.md has the format."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

from merkwerk.journal.changes import Change, Edit
from merkwerk.journal.traces import Trace
from merkwerk.text import compact_json

FOUND = "found"
"""The action of a change that names what a home held without any history."""
MEND = "sync"
"""The action of a change that only makes one home's files follow the log. It never travels."""

Drop = tuple[str, str, str]
"""The address, name and tag of a version that is no more."""


@dataclass
class Parcel:
    """A change, or one part of a large one, in the form in which it travels between homes."""

    change: Change
    edits: list[tuple[str, Edit]] = field(default_factory=list)
    """Each with its address, which names a store the same on every machine."""
    drops: list[Drop] = field(default_factory=list)
    revises: list[tuple[Drop, Drop]] = field(default_factory=list)
    """Each old version with the one that takes its place."""
    projects: list[dict[str, Any]] = field(default_factory=list)
    part_of: str | None = None
    """The id of the change, if it was too large for one parcel."""
    trace: Trace | None = None
    settles: list[str] = field(default_factory=list)
    """The conflicts of which the user keeps both sides."""
    seal: str = ""
    """The server's word that it is as its author sent it, for another member to bring it back."""

    @property
    def id(self) -> str:
        return self.change.id

    def dump(self) -> str:
        edits = [(address, edit_as_json(edit)) for address, edit in self.edits]
        parts = {"change": self.change.as_dict(), "edits": edits}
        whole = vars(self) | parts | {"trace": self.trace and vars(self.trace)}
        return compact_json({key: value for key, value in whole.items() if value})

    @classmethod
    def load(cls, body: str) -> Self:
        """Read what `dump` wrote, unchecked. A foreign parcel needs `sync.checking.read`."""
        data = json.loads(body)
        return cls(
            Change(**data["change"]),
            [(address, Edit(**edit)) for address, edit in data.get("edits", ())],
            [*map(tuple, data.get("drops", ()))],
            [(tuple(old), tuple(new)) for old, new in data.get("revises", ())],
            data.get("projects", []),
            data.get("part_of"),
            Trace(**data["trace"]) if "trace" in data else None,
            data.get("settles", []),
            data.get("seal", ""),
        )


def edit_as_json(edit: Edit) -> dict[str, Any]:
    texts = {"before": edit.before, "after": edit.after}
    return {"kind": edit.kind, "about": edit.about, **texts, "detail": edit.detail}


def as_addition(edit: Edit) -> Edit:
    """What would put the edit's result into a store that lacks it."""
    detail = {k: v for k, v in edit.detail.items() if k not in ("was", "moved", "successor")}
    return replace(edit, before=None, detail=detail)


def in_place_of(old: Edit, new: Edit) -> Edit:
    """From two additions of one record, the edit that leads from the one to the other."""
    return replace(new, before=old.after, detail=new.detail | {"was": old.now})
