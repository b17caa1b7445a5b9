"""What earlier imports brought, so that what the user removed since does not come back."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Collection

from merkwerk.journal.changes import Edit
from merkwerk.storage.database import Database

ACTION = "import"


class EarlierImports:
    """Read from history, so a purge erases it too."""

    def __init__(self, database: Database, places: Collection[str]) -> None:
        self.blocks: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        """By target, each block's text and heading."""
        self._graph: set[tuple[str, ...]] = set()
        self._notes: dict[bool, dict[tuple[str, str], str]] = {False: {}, True: {}}
        undone = _undone(database)
        rows = database.execute(
            "SELECT changes.id, source, place, kind, about, after, detail"
            " FROM changes JOIN edits ON edits.change = changes.serial"
            " WHERE action = ? AND after IS NOT NULL",
            ACTION,
        )
        for change, source, place, kind, about, after, detail in rows:
            if source == "notes":
                self._notes[change in undone][place, about] = change
            elif change in undone or place not in places:
                continue
            elif source == "graph":
                self._graph.add(_key(kind, about, after, json.loads(detail).get("to")))
            else:
                self.blocks[source].append((after, about))

    def brought(self, edit: Edit) -> bool:
        return _key(edit.kind, edit.about, edit.after, edit.detail.get("to")) in self._graph

    def brought_note(self, place: str, note_id: str) -> str | None:
        """The change that brought it."""
        return self._notes[False].get((place, note_id))

    def took_back(self, place: str, note_id: str) -> bool:
        """Whether every import of the note was undone, which leaves its file as rejected."""
        return (place, note_id) in self._notes[True] and not self.brought_note(place, note_id)


def _key(*texts: str | None) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", text or "") for text in texts)


def _undone(database: Database) -> set[str]:
    undone: set[str] = set()
    # Newest first, since an undo may itself have been undone.
    select = "SELECT id, undoes FROM changes WHERE undoes IS NOT NULL ORDER BY serial DESC"
    for change, target in database.execute(select):
        if change not in undone:
            undone.add(target)
    return undone
