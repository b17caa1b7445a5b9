"""The database's rows. A new table that can hold user text needs one line here."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from merkwerk.journal.changes import BY_FILE
from merkwerk.purge.needle import Needle
from merkwerk.search.index import Index

Eraser = Callable[[Index, list[int]], None]
_AMONG = "IN (SELECT value FROM json_each(?1))"


@dataclass(frozen=True)
class Table:
    name: str
    columns: str
    erase: Eraser
    """Gets the rowids of the rows in which one of the columns holds the text."""
    label: str | None = None
    """What the user is shown. None for rows that repeat a file."""

    def holding(self, index: Index, needle: Needle) -> list[int]:
        rows = index.database.execute(f"SELECT rowid, {self.columns} FROM {self.name}")
        return [row[0] for row in rows if needle.in_value(row[1:])]


def _sql(*statements: str) -> Eraser:
    """`{}` stands for "is among the rowids"."""

    def erase(index: Index, rowids: list[int]) -> None:
        for statement in statements:
            index.database.execute(statement.format(_AMONG), json.dumps(rowids))

    return erase


def _remove_items(index: Index, ids: list[int]) -> None:
    with index.writer() as writer:
        for item in index.get(ids):
            writer.remove(item)


def _drop_graphs(graphs: str) -> Eraser:
    """For a file that is gone or could not be changed. Half a mirror would be a wrong one."""

    def erase(index: Index, rowids: list[int]) -> None:
        database = index.database
        select = f"SELECT id, place FROM graphs WHERE {graphs.format(_AMONG)}"
        for key, place in database.execute(select, json.dumps(rowids)).fetchall():
            for shelf in index.shelves("graph", place):
                database.execute("DELETE FROM items WHERE shelf = ?", shelf.id)
                database.execute("UPDATE shelves SET size = 0 WHERE id = ?", shelf.id)
            database.execute("DELETE FROM relations WHERE graph = ?", key)
            database.execute("DELETE FROM graphs WHERE id = ?", key)

    return erase


def _erase_items(index: Index, ids: list[int]) -> None:
    _drop_graphs(
        "place IN (SELECT place FROM shelves JOIN items ON shelf = shelves.id"
        " WHERE source = 'graph' AND items.id {})"
    )(index, ids)
    _remove_items(index, ids)


def _erase_edits(index: Index, serials: list[int]) -> None:
    """A change loses all of its edits, since undoing the rest could do half of a replacement."""
    select = f"SELECT DISTINCT change FROM edits WHERE serial {_AMONG}"
    changes = [change for (change,) in index.database.execute(select, json.dumps(serials))]
    _sql(
        "DELETE FROM edits WHERE change {}",
        # Among them is the one that the stores made of this purge's own work on the files.
        f"DELETE FROM changes WHERE author = '{BY_FILE}' AND serial {{}}",
    )(index, changes)


_FOLLOWS = "'$.follows'"

TABLES = [
    Table("items", "about, text, context, detail", _erase_items),
    Table("items", "author", _sql("UPDATE items SET author = NULL WHERE id {}")),
    Table(
        "relations",
        "source, target, type, extra",
        _drop_graphs("id IN (SELECT graph FROM relations WHERE rowid {})"),
    ),
    # An edit that only names an erased neighbour stays. Its undo then adds at the end.
    Table(
        "edits",
        f"json_extract(detail, {_FOLLOWS})",
        _sql(f"UPDATE edits SET detail = json_remove(detail, {_FOLLOWS}) WHERE serial {{}}"),
    ),
    Table("edits", f"about, before, after, json_remove(detail, {_FOLLOWS})", _erase_edits, "edit"),
    Table("changes", "author", _sql("UPDATE changes SET author = '?' WHERE serial {}"), "author"),
    Table(
        "snapshots",
        "text",
        _sql(
            "UPDATE sessions SET snapshot = NULL WHERE snapshot {}",
            "DELETE FROM snapshots WHERE id {}",
        ),
        "snapshot",
    ),
    Table("sessions", "id", _sql("DELETE FROM sessions WHERE rowid {}"), "session"),
    Table("review_marks", "ref", _sql("DELETE FROM review_marks WHERE rowid {}")),
]

ORPHANS = ["DELETE FROM review_marks WHERE ref NOT IN (SELECT ref FROM items)"]
"""Statements that run afterwards, for rows without text that belong to an erased item."""


def counts(index: Index, needle: Needle) -> Iterator[tuple[str, int]]:
    for table in TABLES:
        if table.label and (rowids := table.holding(index, needle)):
            yield table.label, len(rowids)


def sweep(index: Index, needle: Needle) -> None:
    """Call it inside a writing transaction."""
    for table in TABLES:
        if rowids := table.holding(index, needle):
            table.erase(index, rowids)
    for statement in ORPHANS:
        index.database.execute(statement)
