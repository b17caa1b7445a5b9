"""Word search keeps to its shelves while items come, go and are taken back."""

from contextlib import closing, suppress
from functools import partial

import pytest

from merkwerk.items import Item
from merkwerk.search.analysis import Query
from merkwerk.search.index import Index
from merkwerk.search.ranking import rank
from merkwerk.search.words import WordSearch


@pytest.fixture
def index(home):
    index = Index(home / "index.db")
    with closing(index.database):
        yield index


def add(index, place, text, count=1):
    with index.database.writing(), index.writer() as writer:
        shelf = index.make_shelf("graph", place, "observation")
        return {writer.add(Item(shelf, 0, n, f"r{n}", "", text)).id for n in range(count)}


def found(index, text, place="own"):
    return WordSearch(index, index.shelves("graph", place), Query.parse(text)).candidates(10_000)


def test_newer_items_elsewhere_hide_nothing(index):
    def work():
        add(index, "own", "filler", 4000)
        wanted = add(index, "own", "zebra", 3)
        add(index, "other", "zebra")
        assert found(index, "zebra") == wanted
        add(index, "other", "zebra", 3000)
        assert found(index, "zebra") == wanted

    index.database.run(work)


@pytest.mark.parametrize("ending", ["trial", "failure", "new database"])
@pytest.mark.parametrize(("first", "second"), [("own", "other"), ("other", "own")])
def test_an_id_that_is_given_out_again_gets_its_new_shelf(index, ending, first, second):
    def fill():
        add(index, "own", "filler", 5)
        add(index, "other", "filler")

    def work():
        fill()
        transaction = index.database.trial if ending == "trial" else index.database.writing
        with suppress(KeyError), transaction():
            ids = add(index, first, "zebra")
            assert found(index, "zebra") == (ids if first == "own" else set())
            if ending == "failure":
                raise KeyError
        if ending == "new database":
            index.database.replace(None)
            fill()
        assert add(index, second, "zebra") == ids
        assert found(index, "zebra") == (ids if second == "own" else set())

    index.database.run(work)


def test_a_term_is_looked_up_again_after_a_change_by_anyone(index):
    other = Index(index.database.path)
    wanted = set()
    with closing(other.database):
        for writer in (index, other, index, other):
            wanted |= writer.database.run(partial(add, writer, "own", "zebra"))
            assert index.database.run(partial(found, index, "zebra")) == wanted

        def retype():
            """No shelf grows, and no id is given out."""
            with other.database.writing(), other.writer() as writer:
                writer.rewrite(other.get([min(wanted)])[0], "horse", None)

        other.database.run(retype)
        assert index.database.run(partial(found, index, "zebra")) == wanted - {min(wanted)}


def test_what_one_caller_looked_up_does_not_reach_another(index):
    def work():
        own, others = add(index, "own", "zebra"), add(index, "other", "zebra")
        assert (found(index, "zebra"), found(index, "zebra", "other")) == (own, others)

    index.database.run(work)


def test_kept_items_and_neighbours_follow_a_change_by_anyone(index):
    other = Index(index.database.path)

    def append(text, position):
        with other.database.writing(), other.writer() as writer:
            shelf = other.make_shelf("graph", "own", "observation")
            return writer.add(Item(shelf, 7, position, text, "", text))

    def retype():
        with other.database.writing(), other.writer() as writer:
            writer.rewrite(other.get([first.id])[0], "horse", None)

    def look():
        return [item.text for item in index.seen([first.id])], index.neighbours([first], 2)

    with closing(other.database):
        first = other.database.run(partial(append, "zebra", 0))
        assert index.database.run(look) == (["zebra"], {first.id: []})
        second = other.database.run(partial(append, "stripes", 1))
        other.database.run(retype)
        assert index.database.run(look) == (["horse"], {first.id: [second.id]})


def test_a_ranking_sees_one_state_while_another_process_deletes(index, monkeypatch):
    other, neighbours = Index(index.database.path), index.neighbours

    def append():
        with other.database.writing(), other.writer() as writer:
            shelf = other.make_shelf("graph", "own", "observation")
            texts = enumerate(["zebra", "stripes"])
            return [writer.add(Item(shelf, 7, n, text, "", text)) for n, text in texts]

    def delete():
        with other.database.writing(), other.writer() as writer:
            writer.remove(items[1])

    def after_a_deletion(*arguments):
        other.database.run(delete)
        return neighbours(*arguments)

    monkeypatch.setattr(index, "neighbours", after_a_deletion)
    with closing(other.database):
        items = other.database.run(append)
        hits = index.database.run(lambda: rank(index, index.all_shelves(), "zebra stripes"))
    assert [hit.signals["context"] > 0 for hit in hits] == [True, True]
