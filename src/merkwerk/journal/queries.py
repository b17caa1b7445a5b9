"""Reading the record of changes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from merkwerk.items import Source
from merkwerk.journal.changes import Change, Edit
from merkwerk.storage.database import Database

_CHANGE = "author, action, undoes, id, at, serial"
_EDIT = "source, place, kind, about, before, after, detail"
_IN_PLACES = "place IN (SELECT value FROM json_each(?1))"
_MOST_SHOWN_EDITS = 20


@dataclass(frozen=True)
class Placed:
    source: Source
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


def entry(database: Database, change_id: str) -> Entry | None:
    """With all its edits, wherever they were made."""
    for *fields, serial in database.execute(
        f"SELECT {_CHANGE} FROM changes WHERE id = ?", change_id
    ).fetchall():
        edits = _edits(database, "change = ? ORDER BY serial", serial)
        return Entry(Change(*fields), edits, len(edits), serial)
    return None


def entries(database: Database, places: Sequence[str], wanted: Filter, limit: int) -> list[Entry]:
    """Newest first."""
    fits = (
        f"{_IN_PLACES} AND (?2 IS NULL OR source = ?2) AND (?3 IS NULL OR instr(lowercase("
        "about || char(10) || coalesce(before, '') || char(10) || coalesce(after, '')), ?3))"
    )
    values = json.dumps(places), wanted.source, wanted.item and wanted.item.lower()
    rows = database.execute(
        f"SELECT {_CHANGE} FROM changes WHERE serial < coalesce(?7, 1 << 62)"
        " AND (?4 IS NULL OR author = ?4) AND at >= coalesce(?5, '') AND at <= coalesce(?6, '~')"
        f" AND (EXISTS (SELECT 1 FROM edits WHERE change = changes.serial AND {fits})"
        " OR (action = 'purge' AND ?2 IS NULL AND ?3 IS NULL)) ORDER BY serial DESC LIMIT ?8",
        *(*values, wanted.by, wanted.since, wanted.until, wanted.before_serial, limit),
    )
    return [
        Entry(
            Change(*fields),
            _edits(database, f"change = ?4 AND {fits} LIMIT {_MOST_SHOWN_EDITS}", *values, serial),
            database.value("SELECT count(*) FROM edits WHERE change = ?", serial),
            serial,
        )
        for *fields, serial in rows.fetchall()
    ]


def edits_after(database: Database, places: Sequence[str], moment: str) -> list[Placed]:
    """Oldest first."""
    later = "change IN (SELECT serial FROM changes WHERE at > ?2)"
    return _edits(database, f"{later} AND {_IN_PLACES} ORDER BY serial", json.dumps(places), moment)


def _edits(database: Database, where: str, *values: object) -> list[Placed]:
    rows = database.execute(f"SELECT {_EDIT} FROM edits WHERE {where}", *values)
    return [
        Placed(source, place, Edit(kind, about, before, after, json.loads(detail)))
        for source, place, kind, about, before, after, detail in rows
    ]
