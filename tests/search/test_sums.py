"""numpy picks and scores the same candidates as plain Python."""

import random
from contextlib import closing

import pytest

from merkwerk.items import Item
from merkwerk.search.analysis import Query
from merkwerk.search.index import Index
from merkwerk.search.words import WordSearch

WORDS = ["zebra", "zebras", "stripes", "Straße", "strasse", "backup", "backups", "kept", "node.js"]


@pytest.mark.parametrize("size", [0, 3, 120, 900, 4000])
def test_both_ways_agree(home, size):
    rng, index = random.Random(size), Index(home / "index.db")

    def compare():
        with index.database.writing(), index.writer() as writer:
            shelf = index.make_shelf("graph", "own", "observation")
            texts = [" ".join(rng.choices(WORDS, k=rng.randint(1, 6))) for _ in range(size)]
            texts.append("the newest holds none of them")
            items = [writer.add(Item(shelf, 0, n, f"r{n}", "", t)) for n, t in enumerate(texts)]
        for text in ["", "xylophone", *(" ".join(rng.sample(WORDS, n)) for n in (1, 1, 2, 3, 5))]:
            search = index, index.all_shelves(), Query.parse(text)
            plain, quick = WordSearch(*search), WordSearch(*search, has_numpy=True)
            for count in (1, 50, 10_000):
                assert quick.candidates(count) == plain.candidates(count)
            assert quick.coverage(items) == plain.coverage(items)

    with closing(index):
        index.database.run(compare)
