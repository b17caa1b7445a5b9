"""The arithmetic of vector search. Only sign bits stay in memory: 48 bytes an item."""

import json
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from merkwerk.items import Shelf
from merkwerk.storage.database import Database

Vectors = NDArray[np.float32]

# Rescoring this many of the nearest by bits keeps about 98% of the exact top 30.
_RESCORED = 300
_CHUNK = 4096


def pack(vectors: Vectors) -> list[bytes]:
    """One byte a dimension. The scale is not stored, since only the direction counts."""
    scale = 127 / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)
    return [row.tobytes() for row in np.rint(vectors * scale).astype(np.int8)]


def unpack(blobs: Sequence[bytes]) -> Vectors:
    vectors = np.frombuffer(b"".join(blobs), np.int8).reshape(len(blobs), -1).astype(np.float32)
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-9)[:, None]
    return vectors


class Matrix:
    """Follows the vectors table by its serial numbers."""

    _size: int
    _serial: int
    _serials: NDArray[np.int64]

    def __init__(self, database: Database) -> None:
        self.database = database
        self._clear()

    def nearest(self, query: Vectors, shelves: Collection[Shelf], count: int) -> list[int]:
        """Ids of items on these shelves, among which the `count` nearest very likely are."""
        self._catch_up()
        if not self._size:
            return []
        wanted, ids = max(_RESCORED, 2 * count), self._ids[: self._size]
        allowed = np.zeros(max([self._last_shelf, *(shelf.id for shelf in shelves)]) + 1, bool)
        allowed[[shelf.id for shelf in shelves]] = True
        rows = np.flatnonzero(allowed[self._shelves[: self._size]])
        if len(rows) > wanted:
            distances = np.zeros(self._size, np.uint16)
            for words, own in zip(self._bits, self._signs(query[None]), strict=True):
                distances += np.bitwise_count(words[: self._size] ^ own)
            rows = rows[np.argpartition(distances[rows], wanted)[:wanted]]
        found: list[int] = ids[rows].tolist()
        return found

    def note_deleted(self, count: int, asked: int) -> None:
        """Deleted items stay in the matrix until they crowd out the others."""
        if count > _RESCORED // 10 and 2 * count > asked:
            self._clear()

    @property
    def loaded(self) -> bool:
        return bool(self._size)

    def forget_after(self, serial: int) -> None:
        """After a rollback, which gives out the same numbers again."""
        self._size = int(np.searchsorted(self._serials[: self._size], serial, side="right"))
        self._serial = min(self._serial, serial)

    def _clear(self) -> None:
        self._size = self._serial = self._last_shelf = self._centred_on = 0
        self._ids, self._serials = np.empty(0, np.int64), np.empty(0, np.int64)
        self._shelves = np.empty(0, np.int32)
        self._bits = np.empty((0, 0), np.uint64)
        self._mean = np.zeros(1, np.float32)

    def _catch_up(self) -> None:
        if 0 < 4 * self._centred_on < min(self._size, _CHUNK):
            self._clear()  # the mean of a few first items says little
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
            self._size, self._serial = end, serials[-1]
            self._last_shelf = max(self._last_shelf, *shelves)

    def _signs(self, vectors: Vectors) -> NDArray[np.uint64]:
        """A row for each 64 dimensions, so that a query reads memory in order."""
        packed = np.packbits(vectors > self._mean, axis=1)
        return np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view(np.uint64).T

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
        self, matrix: Matrix, query: Vectors, shelves: Collection[Shelf], count: int
    ) -> None:
        self.query = query
        self._database = matrix.database
        self.vectors: dict[int, Vectors] = {}
        """By id, those of the items whose cosines were asked for."""
        self._cosines: dict[int, float] = {}
        while True:
            ids = matrix.nearest(query, shelves, count)
            cosines = self.cosines(ids)
            matrix.note_deleted(len(ids) - len(cosines), len(ids))
            if matrix.loaded or not ids:
                break
        self.best = sorted(cosines.items(), key=lambda pair: -pair[1])[:count]
        """Item ids with their cosines."""

    def cosines(self, ids: Iterable[int]) -> dict[int, float]:
        """Items that have no vector yet are left out."""
        ids = list(ids)
        select = "SELECT item, vector FROM vectors WHERE item IN (SELECT value FROM json_each(?))"
        missing = [key for key in ids if key not in self._cosines]
        if rows := self._database.rows(select, json.dumps(missing)):
            keys, blobs = zip(*rows, strict=True)
            vectors = unpack(blobs)
            self.vectors.update(zip(keys, vectors, strict=True))
            cosines = np.einsum("ij,j", vectors, self.query).tolist()
            self._cosines.update(zip(keys, cosines, strict=True))
        return {key: self._cosines[key] for key in ids if key in self._cosines}

    def centred_cosines(self, ids: Iterable[int]) -> dict[int, float]:
        """Measured from the mean of the best instead of from the origin, and never below 0."""
        if not (keys := [key for key in ids if key in self.vectors]):
            return {}
        mean = np.array([self.vectors[key] for key, _ in self.best]).mean(axis=0)
        query, vectors = self.query - mean, np.array([self.vectors[key] for key in keys]) - mean
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) * np.linalg.norm(query)
        cosines = np.einsum("ij,j", vectors, query) / np.maximum(lengths, 1e-3)
        return dict(zip(keys, np.maximum(cosines, 0).tolist(), strict=True))
