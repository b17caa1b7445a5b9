"""The search by sign bits, against plain arithmetic."""

from contextlib import closing

import numpy as np
import pytest

from merkwerk.items import Shelf
from merkwerk.search.index import Index
from merkwerk.search.matrix import Matrix, pack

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
