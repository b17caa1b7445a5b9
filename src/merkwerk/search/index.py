"""The items of all stores, in their order, with the terms that find them."""

import contextlib
import itertools
import json
import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from merkwerk.erasing import Needle
from merkwerk.items import Item, Paged, Shelf
from merkwerk.search import analysis
from merkwerk.search.known import KnownTerms, Shelving
from merkwerk.search.vectors import Vectors
from merkwerk.search.writer import BATCH_SIZE, TERM_TABLES, Writer, add_terms
from merkwerk.storage.database import Database

T = TypeVar("T")

SCHEMA = """
CREATE TABLE shelves (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, place TEXT NOT NULL, kind TEXT NOT NULL,
    readers TEXT NOT NULL, size INTEGER NOT NULL DEFAULT 0, UNIQUE (source, place, kind, readers)
);
CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT, shelf INTEGER NOT NULL, parent INTEGER NOT NULL,
    position INTEGER NOT NULL, ref TEXT NOT NULL, about TEXT NOT NULL, text TEXT NOT NULL,
    date TEXT, author TEXT, detail TEXT, context TEXT NOT NULL, flagged INTEGER NOT NULL,
    reviewed INTEGER NOT NULL DEFAULT 0, project TEXT
);
CREATE INDEX items_flagged ON items (shelf) WHERE flagged;
CREATE INDEX items_in_order ON items (shelf, parent, position);
CREATE INDEX items_by_ref ON items (ref);
CREATE VIRTUAL TABLE stems USING fts5 (
    terms, content='', detail=none, columnsize=0, tokenize='ascii'
);
CREATE VIRTUAL TABLE trigrams USING fts5 (
    terms, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1'
);
CREATE TABLE analysis (version TEXT NOT NULL);
CREATE TABLE model (identity TEXT NOT NULL, generation TEXT NOT NULL, chosen TEXT NOT NULL);
CREATE TABLE vectors (
    serial INTEGER PRIMARY KEY AUTOINCREMENT, item INTEGER NOT NULL UNIQUE, shelf INTEGER NOT NULL,
    vector BLOB NOT NULL
);
CREATE TABLE backlog (item INTEGER PRIMARY KEY);
CREATE TRIGGER item_removed AFTER DELETE ON items BEGIN
    DELETE FROM vectors WHERE item = old.id;
    DELETE FROM backlog WHERE item = old.id;
END;
"""
COLUMNS = (
    "shelf, parent, position, ref, about, text, date, author, detail, context, items.id, project"
)
_AMONG = "IN (SELECT value FROM json_each(?1))"
_SHORT_REF = re.compile("[a-z][0-9a-f]{10}")
# An insertion moves what follows this far away, so that a run of insertions moves it once.
_GAP = 1 << 20
MOST_KEPT = 4096
_USUAL_LOG_PAGES = 1000


def id_list(shelves: Iterable[Shelf]) -> str:
    return ",".join(str(shelf.id) for shelf in shelves) or "0"


class Index:
    def __init__(
        self,
        path: Path,
        model: str | None = None,
        schema: str = "",
        before_open: Callable[[], None] = lambda: None,
    ) -> None:
        """`schema` makes the stores' own tables, each only if it does not exist."""
        self.database = Database(path, SCHEMA, before_open)
        self.database.on_open = self._open
        self.vectors = Vectors(self.database, model, path.parent)
        self._schema, self._is_settled = schema, True
        self._know_nothing()

    def close(self) -> None:
        """Also frees what searches have kept. A closed home waits long for the collector."""
        self.database.close()
        self.vectors.let_go()
        self._know_nothing()

    def _know_nothing(self) -> None:
        self.shelving, self.known_terms = Shelving(self.database), KnownTerms(self.database)
        self._kept: dict[str, tuple[object, Any]] = {}
        self.spans: dict[tuple[str, str], int] = {}
        """How far apart a term's first holders lie. If outdated, it only costs time."""

    def kept(self, purpose: str, key: object, make: Callable[[], T]) -> T:
        """The last result for this purpose, or a new one if the key or the database has changed."""
        state, kept = (key, self.database.revision()), self._kept
        if kept.get(purpose, (None,))[0] != state:
            kept[purpose] = state, make()
        result: T = kept[purpose][1]
        return result

    def shelves(self, source: str, place: str) -> list[Shelf]:
        return self._shelves("WHERE source = ? AND place = ?", source, place)

    def all_shelves(self) -> list[Shelf]:
        return self._shelves("")

    def _shelves(self, where: str, *values: object) -> list[Shelf]:
        """A call asks for each store's several times."""
        known = self.kept("shelves", None, dict[object, list[Shelf]])
        if values not in known:
            select = f"SELECT id, source, place, kind, readers, size FROM shelves {where}"
            known[values] = [Shelf(*row) for row in self.database.execute(select, *values)]
        return [*known[values]]

    def make_shelf(self, source: str, place: str, kind: str, readers: str = "all") -> int:
        """The shelf's id, whether it was there before or not."""
        shelf: int = self.database.value(
            "INSERT INTO shelves (source, place, kind, readers) VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET size = size RETURNING id",
            *(source, place, kind, readers),
        )
        return shelf

    @contextlib.contextmanager
    def writer(self) -> Iterator[Writer]:
        writer = Writer(self.database)
        yield writer
        writer.flush()

    def settle_later(self) -> None:
        """Before a large load, whose first answer need not wait for what `settle` does."""
        self._is_settled = False
        self.database.rows("PRAGMA wal_autocheckpoint = 0")

    def settle(self) -> None:
        """Merge the trigrams of a large load, and move SQLite's log into the file.

        If that fails or never happens, searches are a little slower. Later writes merge in part.
        """
        if self._is_settled:
            return
        self._is_settled = True
        self.database.rows(f"PRAGMA wal_autocheckpoint = {_USUAL_LOG_PAGES}")
        with contextlib.suppress(sqlite3.Error), self.database.writing():
            self.database.execute("INSERT INTO trigrams (trigrams) VALUES ('optimize')")

    def rebuild_terms(self) -> None:
        """Also drops those of deleted items, which FTS5 only marks. Needs a writing transaction."""
        for table in TERM_TABLES:
            self.database.execute(f"INSERT INTO {table} ({table}) VALUES ('delete-all')")
        ids = [key for (key,) in self.database.execute("SELECT id FROM items ORDER BY id")]
        for start in range(0, len(ids), BATCH_SIZE):
            add_terms(self.database, self.get(ids[start : start + BATCH_SIZE]))

    def _open(self) -> None:
        for statement in filter(str.strip, self._schema.split(";")):
            self.database.execute(statement)
        # Terms made by another stemmer could neither be found nor deleted.
        select = "SELECT version FROM analysis"
        if self.database.value(select) != analysis.VERSION:
            with self.database.writing():
                if self.database.value(select) != analysis.VERSION:
                    self.rebuild_terms()
                    self.database.execute("DELETE FROM analysis")
                    self.database.execute("INSERT INTO analysis VALUES (?)", analysis.VERSION)

    def holds(self, needle: Needle) -> bool:
        """Whether a row of any table, the stores' too, has the text. Terms are not looked at."""
        tables = self.database.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
        return any(
            needle.in_value([cell for cell in row if not isinstance(cell, int)])
            for (table,) in tables
            if not table.startswith((*TERM_TABLES, "vectors", "sqlite_"))
            for row in self.database.execute(f"SELECT * FROM {table}")
        )

    def count_holders(self, stem: str) -> int:
        """How many items, on whatever shelf, have this stem."""
        select = "SELECT count(*) FROM stems WHERE stems MATCH ?"
        return int(self.database.value(select, match_all([stem])))

    def matching(self, table: str, expression: str, most: int, order: str = "ASC") -> list[int]:
        """The ids of the oldest items whose terms fit an FTS5 expression, or of the newest."""
        found = f"SELECT rowid AS id FROM {table} WHERE {table} MATCH ? ORDER BY rowid {order}"
        select = f"SELECT json_group_array(id) FROM ({found} LIMIT ?)"
        ids: list[int] = json.loads(self.database.value(select, expression, most))
        return ids

    def leave_without_vectors(self, ids: Iterable[int]) -> None:
        self.database.execute(f"DELETE FROM backlog WHERE item {_AMONG}", json.dumps([*ids]))

    def get(self, ids: Iterable[int]) -> list[Item]:
        wanted = [*ids]
        return list(self._select(f"WHERE id {_AMONG}", json.dumps(wanted))) if wanted else []

    def seen(self, ids: Collection[int]) -> list[Item]:
        """Like `get`, but searches share these objects, so nobody may change them."""
        known = self.kept("items", None, dict[int, Item])
        if len(known) > MOST_KEPT:
            known.clear()
        known.update((item.id, item) for item in self.get(k for k in ids if k not in known))
        return [known[key] for key in sorted(ids) if key in known]

    def with_ref(self, ref: str, shelves: Iterable[Shelf]) -> list[Item]:
        """A ref of format 1 is the start of today's."""
        where = f"WHERE ref BETWEEN ? AND ? AND shelf IN ({id_list(shelves)}) ORDER BY +position"
        last = ref + "~" if _SHORT_REF.fullmatch(ref) else ref
        return list(self._select(f"INDEXED BY items_by_ref {where}", ref, last))

    def under(self, shelf: int, parent: int, start: int = 0, end: int = 1 << 62) -> Iterator[Item]:
        """One parent's items in order, between two positions."""
        where = "WHERE shelf = ? AND parent = ? AND position >= ? AND position < ?"
        return self._select(f"{where} ORDER BY position", shelf, parent, start, end)

    def texts_under(self, shelf: int, parents: Iterable[int]) -> list[tuple[int, str]]:
        """Each parent with each of its texts, in order."""
        where = f"WHERE shelf = ?2 AND parent {_AMONG} ORDER BY parent, position"
        select = f"SELECT parent, text FROM items {where}"
        return self.database.rows(select, json.dumps([*parents]), shelf)

    def texts_from(self, shelf: int, parent: int, skipped: int, count: int) -> list[str]:
        """Some of one parent's texts, in order."""
        where = "WHERE shelf = ? AND parent = ? ORDER BY position LIMIT ? OFFSET ?"
        rows = self.database.rows(f"SELECT text FROM items {where}", shelf, parent, count, skipped)
        return [text for (text,) in rows]

    def ids_under(self, shelf: int, parents: Iterable[int]) -> dict[int, list[int]]:
        """By parent, for those that have any."""
        select = (
            "SELECT json_group_object(parent, json(ids)) FROM"
            " (SELECT CAST(parent AS TEXT) AS parent, json_group_array(id) AS ids FROM items"
            f" WHERE shelf = ?2 AND items.parent {_AMONG} GROUP BY items.parent)"
        )
        found = json.loads(self.database.value(select, json.dumps([*parents]), shelf))
        return {int(parent): ids for parent, ids in found.items()}

    def page(
        self, shelf: int, parent: int, number: int, size: int, *, text: str = "", around: str = ""
    ) -> Paged[Item]:
        """Items in order. `text` keeps those that hold its words. `around` names a ref's page."""
        where, own = "FROM items WHERE shelf = ? AND parent = ?", (shelf, parent)
        if text or around:
            rows = self.database.rows(f"SELECT id, ref, text {where} ORDER BY position", *own)
            rows = [row for row in rows if analysis.holds_words(row[2], text)]
            at = next((n for n, row in enumerate(rows) if row[1] == around), (number - 1) * size)
            found = Paged[Item](len(rows), at // size + 1, size)
            ids = [key for key, *_ in rows[found.offset : found.offset + size]]
        else:
            found = Paged[Item](self.database.value(f"SELECT count(*) {where}", *own), number, size)
            select = f"SELECT id {where} ORDER BY position LIMIT ? OFFSET ?"
            ids = [key for (key,) in self.database.rows(select, *own, size, found.offset)]
        return found.of(self.in_order(ids))

    def in_order(self, ids: list[int]) -> list[Item]:
        return sorted(self.get(ids), key=lambda item: ids.index(item.id))

    def names(self, shelf: int) -> list[tuple[int, str, str]]:
        """Each item's id, `about` and text."""
        return self.database.rows("SELECT id, about, text FROM items WHERE shelf = ?", shelf)

    def free_position(self, shelf: int, parent: int, previous: int | None) -> int:
        """The position after `previous`, which is made free, or the one at the end."""
        rows = "items WHERE shelf = ? AND parent = ?"
        return free_position(self.database, rows, (shelf, parent), previous)

    def shift(self, shelves: Iterable[Shelf], start: int, distance: int) -> None:
        """Move the items without a parent, from a position on."""
        where = f"WHERE shelf IN ({id_list(shelves)}) AND parent = 0 AND position >= ?"
        self.database.execute(f"UPDATE items SET position = position + ? {where}", distance, start)

    def set_positions(self, positions: Iterable[tuple[int, Item]]) -> None:
        rows = [(position, item.id) for position, item in positions if position != item.position]
        self.database.execute_many("UPDATE items SET position = ? WHERE id = ?", rows)

    def set_origins(
        self, shelves: Iterable[Shelf], origins: Iterable[tuple[str | None, ...]], whole: bool
    ) -> None:
        """Each is a ref, an author, a date and a project. Unless `whole`, only the last is set."""
        signed = "author = ?2, date = ?3, " * whole
        self.database.execute_many(
            f"UPDATE items INDEXED BY items_by_ref SET {signed}project = ?4"
            f" WHERE ref BETWEEN ?1 AND ?1 || iif(length(?1) = 11, '~', '')"
            f" AND shelf IN ({id_list(shelves)})",
            origins,
        )

    def reviewable(self, shelves: Iterable[Shelf], has_authors: bool = True) -> Iterator[Item]:
        """The items that have an author or are flagged."""
        where = f"WHERE shelf IN ({id_list(shelves)}) AND"
        if has_authors:
            return self._select(f"{where} (author IS NOT NULL OR flagged)")
        return self._select(f"INDEXED BY items_flagged {where} flagged")

    def unreviewed(
        self, shelves: Iterable[Shelf], but_by: Collection[str] | None, most: int = -1
    ) -> list[tuple[int, str]]:
        """Ids and refs, newest first: of other authors' items, or for None of the flagged."""
        wanted = f"NOT INDEXED WHERE author NOT {_AMONG} AND NOT flagged"
        if but_by is None:
            wanted = "INDEXED BY items_flagged WHERE flagged AND ?1 = 'null'"
        return self.database.rows(
            f"SELECT id, ref FROM items {wanted} AND NOT reviewed"
            f" AND +shelf IN ({id_list(shelves)}) ORDER BY id DESC LIMIT ?2",
            *(json.dumps(but_by), most),
        )

    def set_reviewed(self, items: Iterable[Item]) -> None:
        update = f"UPDATE items SET reviewed = 1 WHERE id {_AMONG}"
        self.database.execute(update, json.dumps([item.id for item in items]))

    def previous(self, item: Item) -> Item | None:
        where = "WHERE shelf = ? AND parent = ? AND position < ? ORDER BY position DESC LIMIT 1"
        return next(iter(list(self._select(where, item.shelf, item.parent, item.position))), None)

    def parents(self, shelves: Iterable[Shelf]) -> int:
        """How many parents the items on these shelves have."""
        first = f"SELECT count(*) FROM items WHERE shelf IN ({id_list(shelves)}) AND position = 0"
        return int(self.database.value(first))

    def dated_after(self, moment: str, shelves: Iterable[Shelf]) -> list[Item]:
        return list(self._select(f"WHERE shelf IN ({id_list(shelves)}) AND date > ?", moment))

    def by_date(self, shelves: Iterable[Shelf]) -> list[tuple[int, str, int, str, str | None]]:
        """Each item's id, ref, shelf, `about` and date. The newest come first, the undated last."""
        where = f"WHERE shelf IN ({id_list(shelves)}) ORDER BY date DESC, id DESC"
        return self.database.rows(f"SELECT id, ref, shelf, about, date FROM items {where}")

    def abouts(self, shelves: Iterable[Shelf]) -> list[str]:
        """What the items are about, the commonest first."""
        where = f"WHERE shelf IN ({id_list(shelves)}) AND about != ''"
        select = f"SELECT about FROM items {where} GROUP BY about ORDER BY count(*) DESC, about"
        return [about for (about,) in self.database.rows(select)]

    def neighbours(self, items: Iterable[Item], reach: int) -> dict[int, list[int]]:
        """For each item, the ids of those just before and after it under the same parent."""
        known = self.kept("neighbours", reach, dict[int, list[int]])
        if len(known) > MOST_KEPT:
            known.clear()
        ids = [item.id for item in items if item.parent]
        if missing := [key for key in ids if key not in known]:
            known |= self._neighbours(missing, reach)
        return {key: known[key] for key in sorted(ids) if key in known}

    def _neighbours(self, ids: list[int], reach: int) -> dict[int, list[int]]:
        beside = (
            "(SELECT group_concat(id) FROM (SELECT id FROM items WHERE shelf = own.shelf"
            " AND parent = own.parent AND position {} own.position ORDER BY position {} LIMIT ?2))"
        )
        rows = self.database.rows(
            f"SELECT id, {beside.format('<', 'DESC')}, {beside.format('>', 'ASC')}"
            " FROM items AS own WHERE id IN (SELECT value FROM json_each(?1))",
            *(json.dumps(ids), reach),
        )
        return {
            own: [int(other) for side in sides if side for other in side.split(",")]
            for own, *sides in rows
        }

    def _select(self, clauses: str, *values: object) -> Iterator[Item]:
        rows = self.database.execute(f"SELECT {COLUMNS} FROM items {clauses}", *values)
        return itertools.starmap(Item, rows)


def free_position(database: Database, rows: str, key: tuple[int, ...], previous: int | None) -> int:
    """For any ordered table. `rows` is its name and a WHERE clause, which `key` fills in."""
    if previous is None:
        last = database.value(f"SELECT max(position) FROM {rows}", *key)
        return 0 if last is None else int(last) + 1
    if database.value(f"SELECT 1 FROM {rows} AND position = ?", *key, previous + 1):
        update = rows.replace(" WHERE ", f" SET position = position + {_GAP} WHERE ")
        database.execute(f"UPDATE {update} AND position > ?", *key, previous)
    return previous + 1


def match_all(terms: Iterable[str]) -> str:
    """An FTS5 expression for items with all of these terms. Quoting keeps operators inert."""
    return " ".join('"' + term.replace('"', '""') + '"' for term in terms)
