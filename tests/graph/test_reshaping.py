"""Renaming and merging, their undo, and what an item keeps through them."""

import pytest

from merkwerk import Memory, Relation
from merkwerk.errors import Conflict


@pytest.fixture
def memory():
    with Memory(client="claude") as assistant:
        assistant.remember("drinks tea", about="Ada")
        assistant.remember("drinks cocoa", about="Ada")
        assistant.remember("drinks tea too", target="memory")
        assistant.remember("rows a boat", about="Bo")
        assistant.graph.create_relations([Relation("Ada", "Bo", "knows")])
    with Memory(client="dashboard") as memory:
        yield memory


def origins(memory):
    """The author and date of each fact about drinks, and whether it waits in Review."""
    waiting = {card.fact.text for card in memory.review.queue().cards}
    select = "SELECT text, author, date FROM items WHERE text LIKE '%drinks%'"
    rows = memory.database.run(lambda: memory.database.rows(select))
    return {text: (by, date, text in waiting) for text, by, date in rows}


def graph(memory):
    return memory.graph.read_graph().as_json()


STEPS = {
    "forget-undo": lambda m: [m.undo(m.forget(t).change) for t in ("cocoa", "tea too")],
    "revise-undo": lambda m: [m.undo(m.revise(t, "x").change) for t in ("cocoa", "tea too")],
    "delete-undo": lambda m: m.undo(m.graph.delete_entities(["Ada"]).change),
    "rename": lambda m: m.graph.rename("Ada", "Ida"),
    "rename-undo": lambda m: m.undo(m.graph.rename("Ada", "Ida").change),
    "merge": lambda m: m.graph.merge("Ada", "Bo"),
    "merge-undo": lambda m: m.undo(m.graph.merge("Ada", "Bo").change),
}


@pytest.mark.parametrize("reviewed", [False, True])
@pytest.mark.parametrize("step", STEPS)
def test_an_item_keeps_its_author_date_and_review_mark(memory, home, step, reviewed):
    if reviewed:
        memory.review.keep_all()
    before = origins(memory)
    assert [(by, waits) for by, _, waits in before.values()] == [("claude", not reviewed)] * 3
    STEPS[step](memory)
    assert origins(memory) == before
    memory.close()
    for path in home.glob("index.db*"):
        path.unlink()
    with Memory() as rebuilt:
        assert origins(rebuilt) == before


@pytest.mark.parametrize(
    "later",
    [
        lambda memory: memory.remember("is someone else", about="Ada"),
        lambda memory: memory.remember("learns Danish", about="Ida"),
        lambda memory: memory.graph.create_relations([Relation("Bo", "Ida", "likes")]),
        lambda memory: memory.graph.rename("Ida", "Eda"),
    ],
    ids=["old name taken", "new fact", "new relation", "renamed again"],
)
def test_the_undo_of_a_rename_neither_fuses_nor_splits_people(memory, later):
    change = memory.graph.rename("Ada", "Ida").change
    later(memory)
    before = graph(memory)
    with pytest.raises(Conflict):
        memory.undo(change)
    assert graph(memory) == before


@pytest.mark.parametrize(("verb", "other"), [("rename", "Ida"), ("merge", "Bo")])
def test_an_undo_can_be_undone_again_and_again(memory, verb, other):
    states = [graph(memory)]
    change = getattr(memory.graph, verb)("Ada", other).change
    states.append(graph(memory))
    for wanted in states * 2:
        change = memory.undo(change).change
        assert graph(memory) == wanted


def test_a_merge_tells_of_the_relation_that_it_drops(memory):
    assert "Dropped the relation" in " ".join(memory.graph.merge("Ada", "Bo").notices)


def test_a_relation_is_not_saved_onto_a_name_that_is_gone(memory):
    memory.graph.rename("Ada", "Ida")
    for before in (None, ("Ada", "Bo", "knows")):
        with pytest.raises(Conflict):
            memory.graph.relate("Ada", before, ("Ada", "Bo", "likes"))
