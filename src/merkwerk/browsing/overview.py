"""The memory at a glance, and one search over all of it."""

from collections import Counter
from dataclasses import dataclass

from merkwerk.conversations.records import Passage
from merkwerk.guard import require_text
from merkwerk.memory import Memory
from merkwerk.memory.recalling import pinned_facts
from merkwerk.memory.results import Fact
from merkwerk.search import selection
from merkwerk.search.ranking import rank
from merkwerk.stores.graph.names import close_names

_MOST_FACTS = 20
_MOST_PASSAGES = 3
_GLIMPSE = 4


@dataclass
class Summary:
    counts: Counter[str]
    """Items by source, and `entities` and `note files`."""
    about_user: list[Fact]
    pinned: list[Fact]
    notices: list[str]


@dataclass
class Found:
    facts: list[Fact]
    weak: bool
    entities: list[str]
    passages: list[Passage]
    notices: list[str]


def summary(memory: Memory) -> Summary:
    view, index = memory.stores.view(), memory.home.index
    counts, about_user = Counter[str](), list[Fact]()
    with memory.database.reading():
        for shelf in view.shelves():
            counts[shelf.source] += shelf.size
            if shelf.source == "user":
                about_user += map(view.fact, list(index.under(shelf.id, 0))[:_GLIMPSE])
        if "graph" in view.places.values():
            counts["entities"] = memory.home.graph.mirror().entity_shelf.size
        counts["note files"] = index.parents(view.notes.shelves())
        return Summary(counts, about_user, pinned_facts(view)[:_GLIMPSE], view.notices)


def search(memory: Memory, query: str) -> Found:
    require_text("The search", query)
    view, index = memory.stores.view(), memory.home.index
    by_meaning, names = index.vectors.get_ready(), list[str]()
    with memory.database.reading():
        hits = selection.good(rank(index, view.shelves(), query, by_meaning=by_meaning))
        facts = [view.fact(hit.item) for hit in hits[:_MOST_FACTS]]
        if "graph" in view.places.values():
            mirror = memory.home.graph.mirror()
            names = [query] * bool(mirror.head(query)) + close_names(mirror, query)
    private = memory.caller.audience == "private"
    passages = memory.search_conversations(query, limit=_MOST_PASSAGES) if private else []
    return Found(facts, bool(hits) and selection.is_weak(hits[0]), names, passages, view.notices)
