"""Indexing a whole file: SQLite stores one batch while Python prepares the next.

SQLite lets go of the interpreter during a statement, so the statements are few and large.
"""

import itertools
import json
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from merkwerk.items import Item
from merkwerk.search.index import (
    ENQUEUE,
    STORED_COLUMNS,
    TERM_TABLES,
    as_row,
    indexed_terms,
)
from merkwerk.storage.database import Database

_BATCH_SIZE = 10_000
# A statement takes at most 32,766 values.
_ROWS_AT_ONCE = 1000

_Statement = tuple[str, list[object]]


def free_ids(database: Database) -> Iterator[int]:
    last = database.value("SELECT seq FROM sqlite_sequence WHERE name = 'items'")
    return itertools.count((last or 0) + 1)


def load(database: Database, items: Iterator[Item]) -> None:
    """Needs a writing transaction. `items` have the `free_ids` in order, and use no database."""

    def store(statements: list[_Statement]) -> None:
        for sql, values in statements:
            database.execute(sql, *values)

    with ThreadPoolExecutor(1, "loading") as pool:
        storing = pool.submit(store, [])
        while batch := list(itertools.islice(items, _BATCH_SIZE)):
            statements = list(_statements(batch))
            storing.result()
            storing = pool.submit(store, statements)
        storing.result()


def _statements(batch: list[Item]) -> Iterator[_Statement]:
    for start in range(0, len(batch), _ROWS_AT_ONCE):
        rows = [(item.id, *as_row(item)) for item in batch[start : start + _ROWS_AT_ONCE]]
        places = ",".join([f"({','.join('?' * len(rows[0]))})"] * len(rows))
        # OR FAIL spares a journal for the statement. A failure undoes the whole transaction.
        insert = f"INSERT OR FAIL INTO items (id, {STORED_COLUMNS}) VALUES {places}"
        yield insert, list(itertools.chain.from_iterable(rows))
    columns = zip(*map(indexed_terms, batch), strict=True)
    for table, terms in zip(TERM_TABLES, columns, strict=True):
        insert = f"INSERT INTO {table} (rowid, terms) SELECT ? + key, value FROM json_each(?)"
        yield insert, [batch[0].id, json.dumps(terms, ensure_ascii=False)]
    yield ENQUEUE, [json.dumps([item.id for item in batch])]
    for shelf, growth in Counter(item.shelf for item in batch).items():
        yield "UPDATE shelves SET size = size + ? WHERE id = ?", [growth, shelf]
