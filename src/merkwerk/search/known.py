"""What word search keeps in memory of the index, since FTS5 is slow to tell it."""

import json
from array import array
from collections.abc import Hashable, Sequence, Set
from typing import TypeAlias

from merkwerk.storage.database import Database

# After a bulk load it is quicker to begin anew, with only the shelves that are asked for.
_MOST_ADDED = 10_000
_MOST_IDS = 500_000
# What a term takes besides its ids, counted in ids.
_TERM_SIZE = 40

Ids: TypeAlias = "array[int]"
Holders = tuple[Ids, float, bool]
"""Of a term: the newest items that hold it, how many do in all, and whether it is common."""


class Shelving:
    """Each item's shelf. It never changes, and only a rollback gives an id to another item."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._epoch = database.epoch
        self._shelves = array("I")
        self._known: set[int] = set()

    def including(self, shelves: Set[int]) -> Sequence[int]:
        """By id, the shelf of each item on these shelves. For others it may be 0."""
        database = self._database
        with database.reading():
            last = database.value("SELECT seq FROM sqlite_sequence WHERE name = 'items'") or 0
            if self._epoch != database.epoch or last > len(self._shelves) + _MOST_ADDED:
                self._epoch, self._shelves, self._known = database.epoch, array("I"), set()
            if (first := len(self._shelves)) <= last:
                select = "SELECT id, shelf FROM items WHERE id >= ?"
                added = database.rows(select, first) if self._known else []
                self._shelves.frombytes(bytes(self._shelves.itemsize * (last + 1 - first)))
                for key, shelf in added:
                    self._shelves[key] = shelf
            for shelf in shelves - self._known:
                select = "SELECT json_group_array(id) FROM items WHERE shelf = ?"
                for key in json.loads(database.value(select, shelf)):
                    self._shelves[key] = shelf
                self._known.add(shelf)
        return self._shelves


class KnownTerms:
    """The terms looked up since the last change. Most trigrams of a question were in others."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._state: object = None
        self._terms: dict[tuple[Hashable, str], Holders] = {}
        self._size = 0

    def catch_up(self) -> None:
        """Forget them if this or any other process has changed the database."""
        state = self._database.revision()
        if state != self._state or self._size > _MOST_IDS:
            self._state, self._terms, self._size = state, {}, 0

    def get(self, scope: Hashable, text: str) -> Holders | None:
        return self._terms.get((scope, text))

    def keep(
        self, scope: Hashable, text: str, ids: Sequence[int], count: float, common: bool
    ) -> Holders:
        kept = self._terms[scope, text] = array("q", ids), count, common
        self._size += _TERM_SIZE + len(ids)
        return kept
