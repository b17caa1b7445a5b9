"""The items of all stores, in their order, with the terms that find them."""

import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from merkwerk.guard import takeover_in
from merkwerk.items import Item, Shelf, Source
from merkwerk.search import analysis
from merkwerk.search.analysis import analyse, analyse_again, substring_stems, substring_trigrams
from merkwerk.search.vectors import Vectors
from merkwerk.storage.database import Database

_COLUMNS = "shelf, parent, position, ref, about, text, date, author, detail, context, items.id"
# SQLite's own lower() knows ASCII only, but is many times quicker than a call into Python.
_HOLDS = "instr(iif(length({0}) = length(CAST({0} AS BLOB)), lower({0}), lowercase({0})), ?1)"
TERM_TABLES = ("stems", "trigrams")
STORED_COLUMNS = "shelf, parent, position, ref, about, text, date, author, detail, context, flagged"
# For a vector. An entity's own item is only a name and a type, which words find best.
ENQUEUE = (
    "INSERT OR IGNORE INTO backlog SELECT items.id FROM items CROSS JOIN shelves"
    " ON shelves.id = shelf WHERE kind != 'entity' AND items.id IN (SELECT value FROM json_each(?))"
)
_BATCH_SIZE = 20_000
# More trigrams hardly narrow the candidates, and each one costs a look-up.
_MOST_PROBES = 8
# Testing this many items is quicker than walking the long lists of common trigrams.
_FEW = 300


def id_list(shelves: Iterable[Shelf]) -> str:
    return ",".join(str(shelf.id) for shelf in shelves) or "0"


def terms_of(item: Item) -> tuple[str, str]:
    """An item is found by what it is about as well as by its text."""
    return analyse_again(searchable(item))


def searchable(item: Item) -> str:
    return f"{item.about} {item.context} {item.text}"


def as_row(item: Item) -> tuple[object, ...]:
    """The values for `STORED_COLUMNS`."""
    flagged = 1 if takeover_in(f"{item.about}\n{item.text}") else 0
    place = item.shelf, item.parent, item.position, item.ref
    return *place, item.about, item.text, item.date, item.by, item.detail, item.context, flagged


class Index:
    def __init__(self, database: Database, model: str | None = None) -> None:
        self.database = database
        self.vectors = Vectors(database, model, database.path.parent)
        database.on_open = self._keep_terms_current

    def shelves(self, source: Source, place: str) -> list[Shelf]:
        rows = self.database.execute(
            "SELECT id, source, place, kind, readers, size FROM shelves"
            " WHERE source = ? AND place = ?",
            *(source, place),
        )
        return [Shelf(*row) for row in rows]

    def make_shelf(self, source: Source, place: str, kind: str, readers: str = "all") -> int:
        """The shelf's id, whether it was there before or not."""
        shelf: int = self.database.value(
            "INSERT INTO shelves (source, place, kind, readers) VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET size = size RETURNING id",
            *(source, place, kind, readers),
        )
        return shelf

    @contextlib.contextmanager
    def writer(self) -> Iterator["Writer"]:
        writer = Writer(self.database)
        yield writer
        writer.flush()

    def rebuild_terms(self) -> None:
        """Also drops those of deleted items, which FTS5 only marks. Needs a writing transaction."""
        for table in TERM_TABLES:
            self.database.execute(f"INSERT INTO {table} ({table}) VALUES ('delete-all')")
        ids = [key for (key,) in self.database.execute("SELECT id FROM items ORDER BY id")]
        for start in range(0, len(ids), _BATCH_SIZE):
            _add_terms(self.database, self.get(ids[start : start + _BATCH_SIZE]))

    def _keep_terms_current(self) -> None:
        """Terms made by another stemmer could neither be found nor deleted."""
        select = "SELECT version FROM analysis"
        if self.database.value(select) != analysis.VERSION:
            with self.database.writing():
                if self.database.value(select) != analysis.VERSION:
                    self.rebuild_terms()
                    self.database.execute("DELETE FROM analysis")
                    self.database.execute("INSERT INTO analysis VALUES (?)", analysis.VERSION)

    def get(self, ids: Iterable[int]) -> list[Item]:
        return list(
            self._select("WHERE id IN (SELECT value FROM json_each(?))", json.dumps([*ids]))
        )

    def with_ref(self, ref: str, shelves: Iterable[Shelf]) -> list[Item]:
        where = f"INDEXED BY items_by_ref WHERE ref = ? AND shelf IN ({id_list(shelves)})"
        return list(self._select(where, ref))

    def under(self, shelf: int, parent: int, start: int = 0) -> Iterator[Item]:
        """One parent's items in order, from a position on."""
        where = "WHERE shelf = ? AND parent = ? AND position >= ? ORDER BY position"
        return self._select(where, shelf, parent, start)

    def previous(self, item: Item) -> Item | None:
        where = "WHERE shelf = ? AND parent = ? AND position < ? ORDER BY position DESC LIMIT 1"
        return next(iter(list(self._select(where, item.shelf, item.parent, item.position))), None)

    def parents(self, shelves: Iterable[Shelf]) -> int:
        """How many parents the items on these shelves have."""
        first = f"SELECT count(*) FROM items WHERE shelf IN ({id_list(shelves)}) AND position = 0"
        count: int = self.database.value(first)
        return count

    def dated_after(self, moment: str, shelves: Iterable[Shelf]) -> list[Item]:
        return list(self._select(f"WHERE shelf IN ({id_list(shelves)}) AND date > ?", moment))

    def containing(self, text: str, shelves: Collection[Shelf]) -> list[Item]:
        """Items whose text holds this text, letter case ignored."""
        holds = f"shelf IN ({id_list(shelves)}) AND {_HOLDS.format('text')}"
        return [Item(*row) for row in self._holders(_COLUMNS, holds, text)]

    def occurrences(self, text: str, heads: Shelf, parts: Shelf) -> list[tuple[int, int, str, str]]:
        """Like `containing`, but a head's `about` counts too. As id, parent, about and text."""
        holds = (
            f"shelf IN ({id_list([heads, parts])}) AND ({_HOLDS.format('text')}"
            f" OR shelf = {heads.id} AND {_HOLDS.format('about')})"
        )
        return self._holders("id, parent, about, text", holds, text)

    def _holders(self, columns: str, holds: str, text: str) -> list[Any]:
        """Test `holds` on as few items as the terms of the text allow."""

        def among(ids: str, *values: object) -> list[Any]:
            select = f"SELECT {columns} FROM items NOT INDEXED WHERE id IN ({ids}) AND {holds}"
            return self.database.execute(select, text.lower(), *values).fetchall()

        if stems := substring_stems(text)[:_MOST_PROBES]:
            count, ids = self.database.execute(
                "SELECT count(*), json_group_array(id) FROM"
                " (SELECT rowid AS id FROM stems WHERE stems MATCH ? LIMIT ?)",
                *(match_all(stems), _FEW),
            ).fetchall()[0]
            # Finding nothing proves nothing: another version of the stemmer may have indexed it.
            if count < _FEW and (rows := among("SELECT value FROM json_each(?2)", ids)):
                return rows
        if trigrams := list(dict.fromkeys(substring_trigrams(text))):
            probes = trigrams[:: -(-len(trigrams) // _MOST_PROBES)]
            return among("SELECT rowid FROM trigrams WHERE trigrams MATCH ?2", match_all(probes))
        select = f"SELECT {columns} FROM items WHERE {holds}"
        return self.database.execute(select, text.lower()).fetchall()

    def neighbours(self, items: Iterable[Item], reach: int) -> dict[int, list[int]]:
        """For each item, the ids of those just before and after it under the same parent."""
        beside = (
            "(SELECT group_concat(id) FROM (SELECT id FROM items WHERE shelf = own.shelf"
            " AND parent = own.parent AND position {} own.position ORDER BY position {} LIMIT ?2))"
        )
        rows = self.database.execute(
            f"SELECT id, {beside.format('<', 'DESC')}, {beside.format('>', 'ASC')}"
            " FROM items AS own WHERE id IN (SELECT value FROM json_each(?1))",
            json.dumps([item.id for item in items if item.parent]),
            reach,
        )
        return {
            own: [int(other) for side in sides if side for other in side.split(",")]
            for own, *sides in rows
        }

    def _select(self, clauses: str, *values: object) -> Iterator[Item]:
        rows = self.database.execute(f"SELECT {_COLUMNS} FROM items {clauses}", *values)
        return itertools.starmap(Item, rows)


def match_all(terms: Iterable[str]) -> str:
    """An FTS5 expression for items with all of these terms. Quoting keeps operators inert."""
    return " ".join('"' + term.replace('"', '""') + '"' for term in terms)


def _add_terms(database: Database, items: Iterable[Item]) -> None:
    rows = sorted((item.id, *analyse(searchable(item))) for item in items)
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

    def add(self, item: Item) -> Item:
        """Store the item and give it its id. Ids are never used twice."""
        cursor = self._database.execute(
            f"INSERT INTO items ({STORED_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *as_row(item),
        )
        item.id = cursor.lastrowid or 0
        self._remember(item)
        return item

    def remove(self, item: Item) -> None:
        self._database.execute("DELETE FROM items WHERE id = ?", item.id)
        self._forget(item)

    def rewrite(self, item: Item, text: str, detail: str | None) -> None:
        """Change an item that others name as their parent."""
        self._database.execute(
            "UPDATE items SET text = ?, detail = ? WHERE id = ?", text, detail, item.id
        )
        self._forget(item)
        self._remember(replace(item, text=text))

    def flush(self) -> None:
        removed = [(key, *terms_of(item)) for key, item in sorted(self._removed.items())]
        for column, table in enumerate(TERM_TABLES, 1):
            self._database.execute_many(
                f"INSERT INTO {table} ({table}, rowid, terms) VALUES ('delete', ?, ?)",
                ((row[0], row[column]) for row in removed),
            )
        _add_terms(self._database, self._added.values())
        self._database.execute(ENQUEUE, json.dumps(list(self._added)))
        self._database.execute_many(
            "UPDATE shelves SET size = size + ?2 WHERE id = ?1", self._growth.items()
        )
        self._added, self._removed, self._growth = {}, {}, Counter()

    def _remember(self, item: Item) -> None:
        self._added[item.id] = item
        self._growth[item.shelf] += 1
        if len(self._added) >= _BATCH_SIZE:
            self.flush()

    def _forget(self, item: Item) -> None:
        self._growth[item.shelf] -= 1
        if self._added.pop(item.id, None) is None:
            self._removed[item.id] = item
        if len(self._removed) >= _BATCH_SIZE:
            self.flush()
