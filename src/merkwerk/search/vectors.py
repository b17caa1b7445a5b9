"""The items' vectors: derived data, made from the backlog that every new item joins."""

import contextlib
import hashlib
import json
import logging
import secrets
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from merkwerk import model as models
from merkwerk.items import Shelf, timestamp
from merkwerk.search.helpers import beside, first
from merkwerk.storage.database import Database, operation

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from merkwerk.model import Model
    from merkwerk.search.matrix import Matrix, Nearness

log = logging.getLogger(__name__)

BATCH_SIZE = 16
# A search embeds a backlog of this size itself, so that what was just stored is found.
_MOST_AT_ONCE = 256
_MOST_FOR_A_HINT = 2
_MOST_QUERY_CHARACTERS = 2000

_FETCHED_AT_ONCE = 2000

Batch = list[tuple[int, str]]
Coming: TypeAlias = "Future[NDArray[np.float32]]"
"""The vector of a query, on which the model may still be working."""


class Exchange(Protocol):
    """Vectors that several copies of a home share, by the model's identity and `key_of` a text."""

    def get(self, model: str, keys: list[bytes]) -> dict[bytes, bytes]: ...

    def put(self, model: str, vectors: dict[bytes, bytes]) -> None: ...


def key_of(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


class Vectors:
    def __init__(self, database: Database, name: str | None, home: Path) -> None:
        """`name` is the model's, or None for words only."""
        self.database = database
        self.name, self.home = name, home
        self.trouble: str | None = None
        """Why the model could not be loaded."""
        self.exchange: Exchange | None = None
        self._has_fetched = False
        self._model: Model | None = None
        self._loading = threading.Lock()
        self._matrix: Matrix | None = None
        self._generation: str | None = None
        self._started = timestamp()

    def is_on_this_machine(self) -> bool:
        if self.name is None or self.trouble:
            return False
        return models.is_prepared(self.name, self.home)

    def model(self, wait: bool = True) -> "Model | None":
        """Loads it if it is on this machine. Never downloads."""
        if self._model or not (wait and self.name and self.is_on_this_machine()):
            return self._model
        with self._loading:
            if not (self._model or self.trouble):
                try:
                    self._model = models.load(self.name, self.home)
                except models.ModelUnavailable as error:
                    self.trouble = str(error)
                    log.warning("Searching by words only. %s", error)
        return self._model

    def renew(self) -> None:
        """Try a model again that had failed, and count as the newest process to choose one."""
        self.trouble, self._started = None, timestamp()

    def let_go(self) -> None:
        """Of the vectors in memory. The next search reads them again."""
        self._matrix = None

    def fetch(self, progress: bool = False) -> None:
        if self.name:
            models.fetch(self.name, self.home, progress)
            self.trouble = None

    @operation
    def get_ready(self, wait: bool = True) -> bool:
        """Whether the next search can go by meaning. Call it before that search's transaction."""
        if not (self.model(wait) and self._claim()):
            return False
        most = _MOST_AT_ONCE if wait else _MOST_FOR_A_HINT
        batch = self._backlog(most + 1)
        if len(batch) > most:  # what was only found in a file is left to the background
            just_written = "date IS NOT NULL AND item > (SELECT max(id) FROM items) - ?1"
            batch = self._backlog(most, just_written)
        self.embed(batch)
        return True

    def begin(self, text: str) -> "Coming | None":
        """Start to embed a query, if the model is loaded. It needs no operation."""
        model = self._model
        return first(model.prepared(text[:_MOST_QUERY_CHARACTERS])) if model else None

    def near(
        self,
        query: Coming,
        shelves: Collection[Shelf],
        count: int,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> "Nearness | None":
        if not (matrix := self._own_matrix()):
            return None
        matrix.catch_up()
        if matrix.is_small:
            meanwhile()
            return matrix.exact(query.result(), shelves, count)
        ids = beside(lambda: matrix.nearest(query.result(), shelves, count))
        meanwhile()
        return matrix.rescored(query.result(), shelves, count, ids.result())

    @contextlib.contextmanager
    def provisional(self) -> Iterator[None]:
        """Around a transaction that will be rolled back."""
        matrix = self._own_matrix()
        try:
            with matrix.provisional() if matrix else contextlib.nullcontext():
                yield
        finally:
            if self._matrix is not matrix:  # it has seen only that transaction
                self._matrix = None

    def _own_matrix(self) -> "Matrix | None":
        if not (self._model and self._generation):
            return None
        from merkwerk.search.matrix import Matrix

        self._matrix = self._matrix or Matrix(self.database)
        return self._matrix

    @operation
    def waiting(self) -> int:
        """The number of items without a vector."""
        count: int = self.database.value("SELECT count(*) FROM backlog")
        return count

    def is_behind(self) -> bool:
        return bool(self.database.value("SELECT 1 FROM backlog LIMIT 1"))

    @operation
    def next_batch(self) -> Batch:
        """Newest first. Empty if the model is not loaded."""
        return self._backlog(BATCH_SIZE) if self._model and self._claim() else []

    def embed(self, batch: Batch) -> bool:
        """False if a writer is in the way. Outside an operation, others go on meanwhile."""
        if not (batch and self._model):
            return True
        from merkwerk.search.matrix import pack

        generation, model, exchange = self._generation, self._model, self.exchange
        keys = [key_of(text) for _, text in batch]
        texts = {key: text for key, (_, text) in zip(keys, batch, strict=True)}
        blobs = exchange.get(model.identity, [*texts]) if exchange else {}
        if missing := [key for key in texts if key not in blobs]:
            made = dict(zip(missing, pack(model.embed([texts[k] for k in missing])), strict=True))
            blobs |= made
            if exchange:
                exchange.put(model.identity, made)
        if self.database.is_gone():  # storing them would make a deleted home anew
            return False
        return self._store(generation, [item for item, _ in batch], [blobs[key] for key in keys])

    @operation
    def by_text(self) -> tuple[str | None, dict[bytes, bytes | None]]:
        """The model's identity, and for `key_of` each item's text its vector, if it has one."""
        select = "SELECT about, text, vector FROM items LEFT JOIN vectors ON item = id"
        vectors = {key_of(_embedded(*row[:2])): row[2] for row in self.database.execute(select)}
        return self.database.value("SELECT identity FROM model"), vectors

    def _fetch_backlog(self) -> None:
        """Take what other copies have embedded since the snapshot that this one was made from."""
        assert self._model
        assert self.exchange
        last, self._has_fetched = 1 << 62, True
        while batch := self._backlog(_FETCHED_AT_ONCE, f"item < {last}"):
            keys, last = {item: key_of(text) for item, text in batch}, batch[-1][0]
            blobs = self.exchange.get(self._model.identity, [*keys.values()])
            ids = [item for item, key in keys.items() if key in blobs]
            self._store(self._generation, ids, [blobs[keys[item]] for item in ids])

    @operation
    def drop(self) -> None:
        with self.database.writing():
            self.database.execute("INSERT OR IGNORE INTO backlog SELECT item FROM vectors")
            self.database.execute("DELETE FROM vectors")
            self.database.execute("DELETE FROM model")

    def _backlog(self, most: int, where: str = "1") -> Batch:
        rows = self.database.execute(
            "SELECT id, about, text FROM backlog CROSS JOIN items ON id = item"
            f" WHERE {where} ORDER BY item DESC LIMIT ?1",
            most,
        )
        return [(key, _embedded(about, text)) for key, about, text in rows]

    @operation
    def _store(self, generation: str | None, ids: list[int], blobs: list[bytes]) -> bool:
        with self.database.writing_if_free() as free:
            if not free or generation != self.database.value("SELECT generation FROM model"):
                return free
            self.database.execute_many(
                "INSERT INTO vectors (item, shelf, vector)"
                " SELECT id, shelf, ?2 FROM backlog JOIN items ON id = item WHERE item = ?1",
                zip(ids, blobs, strict=True),
            )
            delete = "DELETE FROM backlog WHERE item IN (SELECT value FROM json_each(?))"
            self.database.execute(delete, json.dumps(ids))
        return True

    def _claim(self) -> bool:
        """Make the stored vectors those of our model, unless a newer process has chosen another."""
        assert self._model
        identity = self._model.identity
        settled = "SELECT 1 FROM model WHERE identity = ? OR ? < chosen AND chosen <= ?"
        if not self.database.value(settled, identity, self._started, timestamp()):
            with self.database.writing_if_free() as free:
                if free and not self.database.value(settled, identity, self._started, timestamp()):
                    self.drop()
                    row = identity, secrets.token_hex(8), self._started
                    self.database.execute("INSERT INTO model VALUES (?, ?, ?)", *row)
        select = "SELECT generation FROM model WHERE identity = ?"
        generation = self.database.value(select, identity)
        if generation != self._generation:
            self._generation, self._matrix = generation, None
        if generation and self.exchange and not self._has_fetched:
            self._fetch_backlog()
        return bool(generation)


def _embedded(about: str, text: str) -> str:
    return f"{about}: {text}" if about else text
