"""Storing items with the terms that find them: a few at a time."""

import functools
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from merkwerk.guard import takeover_in
from merkwerk.items import Item
from merkwerk.search.analysis import analyse
from merkwerk.storage.database import Database

TERM_TABLES = ("stems", "trigrams")
STORED_COLUMNS = (
    "shelf, parent, position, ref, about, text, date, author, project, detail, context, flagged"
)
# For a vector. An entity's own item is only a name and a type, which words find best.
ENQUEUE = (
    "INSERT OR IGNORE INTO backlog SELECT items.id FROM items CROSS JOIN shelves"
    " ON shelves.id = shelf WHERE kind != 'entity' AND items.id IN (SELECT value FROM json_each(?))"
)
BATCH_SIZE = 10_000


def terms_of(item: Item) -> tuple[str, str]:
    """An item is found by what it is about as well as by its text."""
    return _terms(item.about, item.context, item.text)


@functools.lru_cache(maxsize=4096)
def _terms(*parts: str) -> tuple[str, str]:
    return analyse(" ".join(parts))


def shelf_term(shelf: int) -> str:
    """A term that each item on the shelf has. Three private characters are a trigram too."""
    return "\ue000" + chr(0xE001 + shelf // 4096) + chr(0xE001 + shelf % 4096)


def indexed_terms(item: Item) -> tuple[str, str]:
    (stems, words), shelf = analyse(searchable(item)), shelf_term(item.shelf)
    return stems + shelf, words + shelf


def searchable(item: Item) -> str:
    return f"{item.about} {item.context} {item.text}"


def is_flagged(about: str, text: str) -> bool:
    return bool(takeover_in(f"{about}\n{text}"))


def as_row(item: Item) -> tuple[object, ...]:
    """The values for `STORED_COLUMNS`."""
    flagged = int(is_flagged(item.about, item.text))
    place = item.shelf, item.parent, item.position, item.ref
    origin = item.date, item.by, item.project
    return *place, item.about, item.text, *origin, item.detail, item.context, flagged


def add_terms(database: Database, items: Iterable[Item]) -> None:
    rows = sorted((item.id, *indexed_terms(item)) for item in items)
    for column, table in enumerate(TERM_TABLES, 1):
        insert = f"INSERT INTO {table} (rowid, terms) VALUES (?, ?)"
        database.execute_many(insert, ((row[0], row[column]) for row in rows))


class Writer:
    """Changes items at once and their terms in batches, which FTS5 takes best in id order."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._added: dict[int, Item] = {}
        self._removed: dict[int, Item] = {}
        self._growth: Counter[int] = Counter()
        self.touched: dict[str, Item | None] = {}
        """By ref, what was added. None stands for what was removed."""

    def add(self, item: Item) -> Item:
        """Store the item and give it its id. Ids are never used twice."""
        insert = f"INSERT INTO items ({STORED_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        item.id = self._database.execute(insert, *as_row(item)).lastrowid or 0
        self._remember(item)
        self.touched[item.ref] = item
        return item

    def remove(self, item: Item) -> None:
        self._database.execute("DELETE FROM items WHERE id = ?", item.id)
        self._forget(item)
        self.touched[item.ref] = None

    def rewrite(self, item: Item, text: str, detail: str | None) -> None:
        """Change an item that others name as their parent."""
        update = "UPDATE items SET text = ?, detail = ? WHERE id = ?"
        self._database.execute(update, text, detail, item.id)
        self._forget(item)
        self._remember(replace(item, text=text))

    def flush(self) -> None:
        if not self._growth:
            return
        removed = [(key, *indexed_terms(item)) for key, item in sorted(self._removed.items())]
        for column, table in enumerate(TERM_TABLES, 1):
            delete = f"INSERT INTO {table} ({table}, rowid, terms) VALUES ('delete', ?, ?)"
            self._database.execute_many(delete, ((row[0], row[column]) for row in removed))
        add_terms(self._database, self._added.values())
        self._database.execute(ENQUEUE, json.dumps(list(self._added)))
        update = "UPDATE shelves SET size = size + ?2 WHERE id = ?1"
        self._database.execute_many(update, self._growth.items())
        self._added, self._removed, self._growth = {}, {}, Counter()

    def _remember(self, item: Item) -> None:
        self._added[item.id] = item
        self._growth[item.shelf] += 1
        if len(self._added) >= BATCH_SIZE:
            self.flush()

    def _forget(self, item: Item) -> None:
        self._growth[item.shelf] -= 1
        if self._added.pop(item.id, None) is None:
            self._removed[item.id] = item
        if len(self._removed) >= BATCH_SIZE:
            self.flush()
