"""The record of all changes."""

from collections.abc import Iterable

from merkwerk.items import Source
from merkwerk.journal.changes import Change, Edit
from merkwerk.storage.database import Database
from merkwerk.text import compact_json


class History:
    def __init__(self, database: Database) -> None:
        self.database = database

    def record(self, change: Change, source: Source, place: str, edits: Iterable[Edit]) -> None:
        """Add the edits that a change made in one place. Call it inside that write."""
        self.database.execute(
            "INSERT OR IGNORE INTO changes (id, at, author, action, undoes) VALUES (?, ?, ?, ?, ?)",
            *(change.id, change.at, change.by, change.action, change.undoes),
        )
        serial = self.database.value("SELECT serial FROM changes WHERE id = ?", change.id)
        self.database.execute_many(
            "INSERT INTO edits (change, source, place, kind, about, before, after, detail)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (serial, source, place, e.kind, e.about, e.before, e.after, compact_json(e.detail))
                for e in edits
            ),
        )

    def holds(self, change: Change, place: str) -> bool:
        return bool(
            self.database.value(
                "SELECT 1 FROM changes JOIN edits ON edits.change = changes.serial"
                " WHERE changes.id = ? AND place = ? LIMIT 1",
                *(change.id, place),
            )
        )
