"""The search among vectors, against plain arithmetic."""

from contextlib import closing

import numpy as np
import pytest

from merkwerk.items import Shelf
from merkwerk.search.index import Index
from merkwerk.search.matrix import Matrix, pack, unpack

COUNT = 45_000


@pytest.mark.parametrize("ids", [[1, 2], [2], [2, 9]])
def test_the_nearest_of_very_many_are_found_on_the_given_shelves_only(home, ids):
    random = np.random.default_rng(1)
    vectors = random.normal(size=(COUNT, 100)).astype(np.float32)
    query, close = vectors[0].copy(), random.choice(COUNT, 60, replace=False)
    vectors[close] = query + vectors[close] / 4
    shelves = [Shelf(key, "graph", "", "", "", 0) for key in ids]

    def nearest():
        insert = "INSERT INTO vectors (item, shelf, vector) VALUES (?1, 1 + ?1 % 2, ?2)"
        with database.writing():
            database.execute_many(insert, enumerate(pack(vectors)))
        matrix = Matrix(database)
        matrix.catch_up()
        return set(matrix.nearest(query, shelves, 100))

    with closing(Index(home / "index.db").database) as database:
        found = database.run(nearest)
    assert len(found) == 300
    assert found >= {key for key in close.tolist() if 1 + key % 2 in ids}
    assert {1 + key % 2 for key in found} <= set(ids)


class Table:
    """A vectors table, with a matrix that follows it."""

    def __init__(self, database, seed):
        self.database, self.matrix = database, Matrix(database)
        self.random, self.last = np.random.default_rng(seed), 0

    def add(self, count):
        blobs = pack(self.random.normal(size=(count, 64)).astype(np.float32))
        insert = "INSERT INTO vectors (item, shelf, vector) VALUES (?1, 1 + ?1 % 2, ?2)"
        with self.database.writing():
            self.database.execute_many(insert, enumerate(blobs, self.last))
        self.last += count

    def delete(self, where):
        self.database.execute(f"DELETE FROM vectors WHERE {where}")

    def check(self):
        """Asked with its own vector, each item leads. In a small store, all places are right."""
        shelves = [Shelf(2, "graph", "", "", "", 0)]
        select = "SELECT item, vector FROM vectors WHERE shelf = 2"
        ids, blobs = zip(*self.database.rows(select), strict=True)
        vectors, matrix = unpack(blobs), self.matrix
        for place in self.random.choice(len(ids), 10):
            query = vectors[place]
            expected = [ids[n] for n in np.argsort(-(vectors @ query))[:20]]
            matrix.catch_up()
            assert matrix.is_small == (self.database.value("SELECT count(*) FROM vectors") <= 4096)
            if matrix.is_small:
                assert [key for key, _ in matrix.exact(query, shelves, 20).best] == expected
            else:
                found = matrix.rescored(query, shelves, 20, matrix.nearest(query, shelves, 20))
                assert found.best[0][0] == expected[0]


@pytest.fixture
def table(home):
    with closing(Index(home / "index.db").database) as database:
        yield Table(database, seed=2)


def test_it_follows_additions_and_deletions_from_a_small_store_to_a_large_one(table):
    def work():
        for step, count in enumerate([10, 500, 3500, 500, 3000]):
            table.add(count)
            table.check()
            table.delete(f"item % 7 = {step}")
            table.check()

    table.database.run(work)


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize(("stored", "added"), [(100, 10), (4000, 3500), (6000, 10), (30_000, 10)])
def test_a_rollback_leaves_no_trace(table, stored, added, is_warm):
    def work():
        table.add(stored)
        if is_warm:
            table.check()
        with table.matrix.provisional(), table.database.trial():
            table.delete("item % 5")
            table.add(added)
            table.check()
        table.check()
        table.add(added)
        table.check()

    table.database.run(work)
