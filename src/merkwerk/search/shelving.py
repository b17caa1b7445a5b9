"""Which shelf an item is on, by its id. FTS5 can tell too, but takes thrice as long for it."""

import json
from array import array
from collections.abc import Sequence, Set

from merkwerk.storage.database import Database

# After a bulk load it is quicker to begin anew, with only the shelves that are asked for.
_MOST_ADDED = 10_000


class Shelving:
    """An item never changes its shelf, and only a rollback gives its id to another."""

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
