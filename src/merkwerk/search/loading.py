"""Storing a whole file's rows at once: SQLite runs statements while Python prepares the next.

SQLite lets go of the interpreter during a statement, so the statements are few and large.
"""

import itertools
import json
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from merkwerk.guard.sifting import maybe_takeover
from merkwerk.search.analysis import analyse_all
from merkwerk.search.index import Index
from merkwerk.search.writer import TERM_TABLES, is_flagged, shelf_term
from merkwerk.storage.courtesy import politely
from merkwerk.storage.database import Database

ROWS_AT_ONCE = 2500
"""A statement takes at most 32,766 values."""
# FTS5 writes a segment for each statement, and few large ones are quick to write and to merge.
_PARTS_AT_ONCE = 8
_MOST_WAITING = 100
# Each with its value during a large load, and FTS5's own.
_FTS_SETTINGS = {"hashsize": (32 << 20, 1 << 20), "automerge": (0, 4), "crisismerge": (200, 16)}
_FEWEST_FOR_REBUILDING = 5000
# A large load only appends and sorts. SQLite sorts in runs as large as its cache, and is twice as
# fast if they fit the processor's.
_LARGE_LOAD_CACHE_KIB = 2000
_ENQUEUE = (
    "INSERT OR IGNORE INTO backlog SELECT items.id FROM items CROSS JOIN shelves"
    " ON shelves.id = shelf WHERE kind != 'entity' AND items.id BETWEEN ? AND ?"
)

Statement = tuple[str, Sequence[object]]


def first_free_id(database: Database) -> int:
    last: int | None = database.value("SELECT seq FROM sqlite_sequence WHERE name = 'items'")
    return (last or 0) + 1


def load(database: Database, statements: Iterable[Statement]) -> None:
    """Needs a writing transaction. Making the statements must not use the database."""

    def store(before: Future[None], sql: str, values: Sequence[object]) -> None:
        before.result()  # a failure may have ended the transaction
        database.execute(sql, *values)

    with ThreadPoolExecutor(1, "loading") as pool:
        waiting = deque([pool.submit(lambda: None)])
        for statement in politely(statements):
            waiting.append(pool.submit(store, waiting[-1], *statement))
            if len(waiting) > _MOST_WAITING:
                waiting.popleft().result()
        waiting[-1].result()


def is_large(database: Database, count: int) -> bool:
    """Whether so many records outnumber what is there, and are best sorted and merged only once.

    The statements for that change the schema and FTS5's settings. A rollback undoes both.
    """
    stored: int = database.value("SELECT total(size) FROM shelves")
    return count >= max(_FEWEST_FOR_REBUILDING, stored)


def indexed_last(
    database: Database, names: list[str], statements: Iterable[Statement]
) -> Iterator[Statement]:
    """The statements, with these indexes dropped before them and built after them."""
    creations = [database.value("SELECT sql FROM sqlite_master WHERE name = ?", n) for n in names]
    drops = [(f"DROP INDEX {name}", ()) for name in names]
    return itertools.chain(drops, statements, [(sql, ()) for sql in creations])


def as_large(index: Index, statements: Iterable[Statement]) -> Iterator[Statement]:
    """The statements under the settings for a large load. `Index.settle` merges the trigrams."""
    cache_sizes = -_LARGE_LOAD_CACHE_KIB, index.database.value("PRAGMA cache_size")

    def settings(column: int) -> Iterator[Statement]:
        yield f"PRAGMA cache_size = {cache_sizes[column]}", ()
        for table, (name, values) in itertools.product(TERM_TABLES, _FTS_SETTINGS.items()):
            yield f"INSERT INTO {table} ({table}, rank) VALUES (?, ?)", [name, values[column]]

    index.settle_later()
    # Most searches of the graph need only the stems, which are quick to merge.
    merge = "INSERT INTO stems (stems) VALUES ('optimize')", ()
    return itertools.chain(settings(0), statements, [merge], settings(1))


def insertion(table: str, columns: Mapping[str, Sequence[object]]) -> Statement:
    """For up to `ROWS_AT_ONCE` rows. None is slow to bind, so a column of nothing is left out."""
    filled = {
        name: own for name, own in columns.items() if own[0] is not None or set(own) != {None}
    }
    values: list[object] = [None] * sum(map(len, filled.values()))
    for number, own in enumerate(filled.values()):
        values[number :: len(filled)] = own
    rows = ",".join([f"({','.join('?' * len(filled))})"] * (len(values) // len(filled)))
    # OR FAIL spares a journal for the statement. A failure undoes the whole transaction.
    return f"INSERT OR FAIL INTO {table} ({','.join(filled)}) VALUES {rows}", values


@dataclass
class Columns:
    """Up to `ROWS_AT_ONCE` items without an origin or a context. Objects would cost more."""

    shelf: Sequence[int]
    parent: Sequence[int]
    position: Sequence[int]
    ref: Sequence[str]
    about: Sequence[str]
    text: Sequence[str]
    detail: Sequence[str | None]


def item_statements(parts: Iterable[Columns], first_id: int) -> Iterator[Statement]:
    """The items get the ids from `first_id` on."""
    rest = iter(parts)
    while True:
        growths, next_id = Counter[int](), first_id
        terms: dict[str, list[str]] = {table: [] for table in TERM_TABLES}
        for part in itertools.islice(rest, _PARTS_AT_ONCE):
            ids = range(next_id, next_id := next_id + len(part.text))
            more = {"id": ids, "context": [""] * len(ids), "flagged": _flags(part)}
            yield insertion("items", vars(part) | more)
            growths.update(part.shelf)
            for table, own in zip(terms, _terms(part), strict=True):
                terms[table].append(own)
        if not growths:
            return
        for table, texts in terms.items():
            insert = f"INSERT INTO {table} (rowid, terms) SELECT ? + key, value FROM json_each(?)"
            yield insert, [first_id, f"[{','.join(texts)}]"]
        yield _ENQUEUE, [first_id, next_id - 1]
        for shelf, growth in growths.items():
            yield "UPDATE shelves SET size = size + ? WHERE id = ?", [growth, shelf]
        first_id = next_id


def _flags(part: Columns) -> list[int]:
    if not (doubtful := maybe_takeover([*set(part.about), *part.text])):
        return [0] * len(part.text)
    return [
        1 if (about in doubtful or text in doubtful) and is_flagged(about, text) else 0
        for about, text in zip(part.about, part.text, strict=True)
    ]


def _terms(part: Columns) -> Iterator[str]:
    """For each table, what `indexed_terms` gives, as JSON strings with commas between them."""
    abouts = list(dict.fromkeys(part.about))
    # No term holds a character that JSON escapes.
    ends = {shelf: json.dumps(shelf_term(shelf))[1:] + "," for shelf in set(part.shelf)}
    for column in analyse_all([*abouts, *part.text]):
        starts = {about: '"' + terms[:-1] for about, terms in zip(abouts, column, strict=False)}
        pieces = [""] * 3 * len(part.text)
        pieces[0::3] = map(starts.__getitem__, part.about)
        pieces[1::3] = column[len(abouts) :]
        pieces[2::3] = map(ends.__getitem__, part.shelf)
        yield "".join(pieces)[:-1]
