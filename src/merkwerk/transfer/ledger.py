"""What earlier imports brought, so that what the user removed since does not come back."""

import json
from collections import defaultdict
from collections.abc import Collection

from merkwerk.history.changes import Edit
from merkwerk.storage.database import Database

ACTION = "import"


class Ledger:
    """Read from history, so a purge erases it too."""

    def __init__(self, database: Database, places: Collection[str]) -> None:
        self.blocks: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        """By target, each block's text and heading."""
        self._graph: set[tuple[str, str, str | None, str | None]] = set()
        self._notes: dict[bool, set[tuple[str, str]]] = {False: set(), True: set()}
        undone = _undone(database)
        rows = database.execute(
            "SELECT changes.id, source, place, kind, about, after, detail"
            " FROM changes JOIN edits ON edits.change = changes.serial"
            " WHERE action = ? AND after IS NOT NULL",
            ACTION,
        )
        for change, source, place, kind, about, after, detail in rows:
            if source == "notes":
                self._notes[change in undone].add((place, about))
            elif change in undone or place not in places:
                continue
            elif source == "graph":
                self._graph.add((kind, about, after, json.loads(detail).get("to")))
            else:
                self.blocks[source].append((after, about))

    def brought(self, edit: Edit) -> bool:
        return (edit.kind, edit.about, edit.after, edit.detail.get("to")) in self._graph

    def brought_note(self, place: str, note_id: str) -> bool:
        return (place, note_id) in self._notes[False]

    def took_back(self, place: str, note_id: str) -> bool:
        """Whether every import of the note was undone, which leaves its file as rejected."""
        return (place, note_id) in self._notes[True] and not self.brought_note(place, note_id)


def _undone(database: Database) -> set[str]:
    undone: set[str] = set()
    # Newest first, since an undo may itself have been undone.
    select = "SELECT id, undoes FROM changes WHERE undoes IS NOT NULL ORDER BY serial DESC"
    for change, target in database.execute(select):
        if change not in undone:
            undone.add(target)
    return undone
