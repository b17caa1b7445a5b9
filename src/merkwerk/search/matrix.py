"""The arithmetic of vector search. Of a large store only sign bits stay in memory."""

import contextlib
import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from merkwerk.items import Shelf
from merkwerk.storage.database import Database

Vectors = NDArray[np.float32]

# Rescoring this many of the nearest by bits keeps about 98% of the exact top 30.
_RESCORED = 300
_CHUNK = 4096
_STRIDE = 16


def pack(vectors: Vectors) -> list[bytes]:
    """One byte a dimension. The scale is not stored, since only the direction counts."""
    scale = 127 / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)
    return [row.tobytes() for row in np.rint(vectors * scale).astype(np.int8)]


def unpack(blobs: Sequence[bytes]) -> Vectors:
    vectors = np.frombuffer(b"".join(blobs), np.int8).reshape(len(blobs), -1).astype(np.float32)
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-9)[:, None]
    return vectors


def _least(values: NDArray[np.uint16], count: int) -> NDArray[np.intp]:
    """The places of the `count` least. Among very many, a sample first rules out nearly all."""
    if len(values) < 4 * _STRIDE * count:
        return np.argpartition(values, count)[:count]
    places = np.flatnonzero(values <= np.partition(values[::_STRIDE], count)[count])
    return places[np.argpartition(values[places], count)[:count]]


class Matrix:
    """Follows the vectors table by its serial numbers."""

    _size: int
    _serial: int
    _serials: NDArray[np.int64]

    def __init__(self, database: Database) -> None:
        self.database = database
        self._are_alive = np.empty(0, bool)
        self._rows: dict[int, int] = {}
        """By id, of the items in a small store that still have their vector."""
        self._beginnings = 0
        self._clear()

    @property
    def is_small(self) -> bool:
        """Whether all vectors are in memory, for `exact`."""
        return self._size <= _CHUNK

    def exact(self, query: Vectors, shelves: Collection[Shelf], count: int) -> "Nearness":
        vectors = self._vectors[: self._size]
        # Not `@`, which starts BLAS's threads, and they spin long after it.
        cosines = np.vecdot(vectors, query) if self._size else np.empty(0, np.float32)
        rows = np.flatnonzero(self._are_alive & self._are_on(shelves))
        if len(own := cosines[rows]) > count:
            rows = rows[own >= np.partition(own, -count)[-count]]
        best = rows[np.argsort(-cosines[rows], kind="stable")[:count]]
        nearness = Nearness(None, query, self._rows, vectors, cosines.tolist())
        return nearness.led_by(self._ids[best].tolist())

    def nearest(self, query: Vectors, shelves: Collection[Shelf], count: int) -> list[int]:
        """Ids of items on these shelves, among which the `count` nearest very likely are.

        It knows what `catch_up` has read, and uses no database, so any thread may call it.
        """
        wanted, ids = max(_RESCORED, 2 * count), self._ids[: self._size]
        rows: NDArray[np.intp] | slice = slice(None)
        if (allowed := self._are_on(shelves)) is not True:
            rows = np.flatnonzero(allowed)
        if len(ids := ids[rows]) > wanted:
            distances = np.zeros(self._size, np.uint16)
            for words, own in zip(self._bits, self._signs(query[None]), strict=True):
                distances += np.bitwise_count(words[: self._size] ^ own)
            ids = ids[_least(distances[rows], wanted)]
        found: list[int] = ids.tolist()
        return found

    def stored(self, ids: list[int]) -> dict[int, bytes]:
        """By id, the vectors of those items that have one."""
        select = "SELECT item, vector FROM vectors WHERE item IN (SELECT value FROM json_each(?))"
        return dict(self.database.rows(select, json.dumps(ids)))

    def rescored(
        self, query: Vectors, shelves: Collection[Shelf], count: int, ids: list[int]
    ) -> "Nearness":
        """For the `ids` from `nearest`. Deleted items stay here until they crowd out the others."""
        nearness = Nearness(self, query, {}, np.empty((0, len(query)), np.float32), [])
        cosines = nearness.cosines(ids)
        if (deleted := len(ids) - len(cosines)) > _RESCORED // 10 and 2 * deleted > len(ids):
            self._clear()
            self.catch_up()
            cosines = nearness.cosines(self.nearest(query, shelves, count))
        return nearness.led_by(sorted(cosines, key=cosines.__getitem__, reverse=True)[:count])

    @contextlib.contextmanager
    def provisional(self) -> Iterator[None]:
        """Around a rollback, which brings back deleted rows and gives out serials again."""
        self.catch_up()
        size, serial, beginnings = self._size, self._serial, self._beginnings
        try:
            yield
        finally:
            self._size, self._serial = size, serial
            has_lost_vectors = self.is_small and len(self._vectors) < size
            if has_lost_vectors or self._beginnings != beginnings:
                self._clear()

    def _are_on(self, shelves: Collection[Shelf]) -> NDArray[np.bool_] | Literal[True]:
        if not (hidden := self._all_shelves - {shelf.id for shelf in shelves}):
            return True
        allowed = np.ones(max(self._all_shelves) + 1, bool)
        allowed[list(hidden)] = False
        return allowed[self._shelves[: self._size]]

    def _clear(self) -> None:
        self._size = self._serial = self._centred_on = 0
        self._beginnings += 1
        self._all_shelves: set[int] = set()
        self._ids, self._serials = np.empty(0, np.int64), np.empty(0, np.int64)
        self._shelves = np.empty(0, np.int32)
        self._bits = np.empty((0, 0), np.uint64)
        self._mean = np.zeros(1, np.float32)
        self._vectors: Vectors = np.empty((0, 0), np.float32)
        self._revision: object = None

    def catch_up(self) -> None:
        if (revision := self.database.revision()) == self._revision:
            return
        self._read_on()
        # The mean of a few first items says little, and deleted ones make no store large.
        beyond = f"SELECT 1 FROM vectors LIMIT 1 OFFSET {_CHUNK}"
        if not self.is_small and (4 * self._centred_on < _CHUNK or not self.database.value(beyond)):
            self._clear()
            self._read_on()
        if self.is_small:
            serials = json.loads(
                self.database.value("SELECT json_group_array(serial) FROM vectors")
            )
            self._are_alive = np.isin(self._serials[: self._size], serials)
            rows = np.flatnonzero(self._are_alive)
            self._rows = dict(zip(self._ids[rows].tolist(), rows.tolist(), strict=True))
        self._revision = revision

    def _read_on(self) -> None:
        rows = self.database.execute(
            "SELECT serial, item, shelf, vector FROM vectors WHERE serial > ? ORDER BY serial",
            self._serial,
        )
        while chunk := rows.fetchmany(_CHUNK):
            serials, ids, shelves, blobs = zip(*chunk, strict=True)
            vectors = unpack(blobs)
            if not self._size:
                # This model's vectors all lean one way; uncentred, many bits would never differ.
                self._mean, self._centred_on = vectors.mean(axis=0), len(vectors)
            bits, end = self._signs(vectors), self._size + len(chunk)
            self._reserve(end, len(bits))
            new = slice(self._size, end)
            self._bits[:, new], self._ids[new] = bits, ids
            self._shelves[new], self._serials[new] = shelves, serials
            if end > _CHUNK:
                self._vectors, self._rows = np.empty((0, 0), np.float32), {}
            else:
                if end > len(self._vectors):
                    shape = min(len(self._ids), _CHUNK), vectors.shape[1]
                    self._vectors = np.resize(self._vectors, shape)
                self._vectors[new] = vectors
            self._size, self._serial = end, serials[-1]
            self._all_shelves.update(shelves)

    def _signs(self, vectors: Vectors) -> NDArray[np.uint64]:
        """A row for each 64 dimensions, so that a query reads memory in order."""
        count, dimensions = vectors.shape
        signs = np.zeros((count, dimensions + -dimensions % 64), bool)
        np.greater(vectors, self._mean, out=signs[:, :dimensions])
        return np.packbits(signs, axis=1).view(np.uint64).T

    def _reserve(self, size: int, words: int) -> None:
        if size > len(self._ids):
            size += size // 4
            bits = np.empty((words, size), np.uint64)
            if self._size:
                bits[:, : self._size] = self._bits[:, : self._size]
            self._bits = bits
            self._ids, self._serials = np.resize(self._ids, size), np.resize(self._serials, size)
            self._shelves = np.resize(self._shelves, size)


class Nearness:
    """How near in meaning the items are to one query."""

    def __init__(
        self,
        matrix: Matrix | None,
        query: Vectors,
        rows: dict[int, int],
        vectors: Vectors,
        cosines: list[float],
    ) -> None:
        """`rows` gives each id's place in the other two. `matrix` has the rest, if there is any."""
        self.query, self._matrix = query, matrix
        self._rows, self._vectors, self._cosines = rows, vectors, cosines
        self.best: list[tuple[int, float]] = []
        """Item ids with their cosines."""
        self.crowd: list[float] = []
        """The best cosines, after `pool` those of all the indexes."""
        self._mean: Vectors | None = None

    def led_by(self, ids: list[int]) -> Self:
        self.crowd = [self._cosines[self._rows[key]] for key in ids]
        self.best = list(zip(ids, self.crowd, strict=True))
        return self

    @staticmethod
    def pool(several: Sequence["Nearness"], count: int) -> None:
        """Measure against the `count` nearest of all, as if they were in one index."""
        found = ((cosine, one.vector(key)) for one in several for key, cosine in one.best)
        crowd, vectors = zip(*sorted(found, key=itemgetter(0), reverse=True)[:count], strict=True)
        mean = np.mean(vectors, axis=0)
        for one in several:
            one.crowd, one._mean = list(crowd), mean

    def cosines(self, ids: Iterable[int]) -> dict[int, float]:
        """Items that have no vector yet are left out."""
        ids, rows, cosines = list(ids), self._rows, self._cosines
        missing = [key for key in ids if key not in rows] if self._matrix else []
        if self._matrix and (found := missing and self._matrix.stored(missing)):
            vectors = unpack(list(found.values()))
            self._vectors = np.concatenate([self._vectors, vectors]) if rows else vectors
            rows.update(zip(found, itertools.count(len(rows))))
            cosines += np.vecdot(vectors, self.query).tolist()
        return {key: cosines[rows[key]] for key in ids if key in rows}

    def vector(self, key: int) -> Vectors:
        """Of an item that has a cosine."""
        vector: Vectors = self._vectors[self._rows[key]]
        return vector

    def centred_cosines(self, ids: Iterable[int]) -> dict[int, float]:
        """Measured from the mean of the best instead of from the origin, and never below 0."""
        rows = self._rows
        if not (keys := [key for key in ids if key in rows]):
            return {}
        if (mean := self._mean) is None:
            mean = self._vectors.take([rows[key] for key, _ in self.best], 0).mean(axis=0)
        query, vectors = self.query - mean, self._vectors.take([rows[key] for key in keys], 0)
        vectors -= mean
        lengths = np.sqrt(np.vecdot(vectors, vectors) * (query @ query))
        cosines = np.vecdot(vectors, query) / np.maximum(lengths, 1e-3)
        return dict(zip(keys, np.maximum(cosines, 0).tolist(), strict=True))
