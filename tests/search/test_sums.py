"""The weights of a query's terms pick the candidates, with numpy as in plain Python."""

import random
from contextlib import closing

import pytest

from merkwerk.items import Item
from merkwerk.search.analysis import Query
from merkwerk.search.index import Index
from merkwerk.search.words import WordSearch

WORDS = ["zebra", "zebras", "stripes", "Straße", "strasse", "backup", "backups", "kept", "node.js"]


@pytest.mark.parametrize("size", [3, 120, 900, 4000])
def test_both_ways_agree(home, size):
    rng, index, ways = random.Random(size), Index(home / "index.db"), set()

    def compare():
        with index.database.writing(), index.writer() as writer:
            shelf = index.make_shelf("graph", "own", "observation")
            texts = [" ".join(rng.choices(WORDS, k=rng.randint(1, 6))) for _ in range(size)]
            texts.append("the newest holds none of them")
            items = [writer.add(Item(shelf, 0, n, f"r{n}", "", t)) for n, t in enumerate(texts)]
        for text in ["", "xylophone", *(" ".join(rng.sample(WORDS, n)) for n in (1, 1, 2, 3, 5))]:
            search = index, index.all_shelves(), Query.parse(text)
            plain, quick = WordSearch(*search), WordSearch(*search, by_meaning=True)
            for count in (1, 50, 10_000):
                assert quick.candidates(count) == plain.candidates(count)
            assert quick.coverage(items) == plain.coverage(items)
            assert plain._sums is None
            ways.add(bool(quick._sums))

    with closing(index):
        index.database.run(compare)
    assert ways == {True, False}


def test_only_candidates_with_under_half_of_the_best_weight_are_weak(home):
    index = Index(home / "index.db")

    def look():
        with index.database.writing(), index.writer() as writer:
            shelf = index.make_shelf("graph", "own", "observation")
            texts = ["Lena keeps zebras"] * 4 + ["Lena sings"] * 20
            ids = [writer.add(Item(shelf, 0, n, f"r{n}", "", t)).id for n, t in enumerate(texts)]
        search = WordSearch(index, index.all_shelves(), Query.parse("Lena zebras"))
        assert search.without_weak(set(ids), 2) == set(ids[:4])
        assert search.without_weak(set(ids), 6) == {*ids[:4], *ids[-2:]}

    with closing(index):
        index.database.run(look)
