"""What a person sees of all stores: a glance, and a search without a budget."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from merkwerk.caller import Caller
from merkwerk.guard import require_text
from merkwerk.journal.changes import Loss
from merkwerk.memory.results import Fact
from merkwerk.memory.view import View
from merkwerk.search import confidence, selection
from merkwerk.stores.collection import Stores

_MOST_FACTS = 20
_GLIMPSE = 4


@dataclass
class Summary:
    counts: Counter[str]
    """Items by source, and whatever else the stores count."""
    first: dict[str, list[Fact]]
    """By source, the first few items that stand by themselves."""
    pinned: list[Fact]
    losses: list[Loss]
    notices: list[str]


@dataclass
class Found:
    facts: list[Fact]
    weak: bool
    notices: list[str]


def summary(stores: Stores, caller: Caller) -> Summary:
    view, counts, first = View(stores, caller), Counter[str](), defaultdict[str, list[Fact]](list)
    with stores.database.reading():
        for store in view.stores.values():
            counts.update({f"{store.source} {k}": n for k, n in store.counts(caller).items()})
        for shelf in view.shelves():
            counts[shelf.source] += shelf.size
            first[shelf.source] += map(view.fact, list(view.index.under(shelf.id, 0, 0, _GLIMPSE)))
        losses = stores.losses(view.stores.values()) if caller.may("upkeep") else []
        notices = view.gaps + [n for store in view.stores.values() for n in store.notices(caller)]
        return Summary(counts, first, view.pinned()[:_GLIMPSE], losses, notices)


def search(stores: Stores, caller: Caller, query: str) -> Found:
    view, by_meaning = View(stores, caller), stores.index.vectors.get_ready()
    with stores.database.reading():
        query = require_text("The search", query)
        hits = selection.good(view.ranked(query, by_meaning=by_meaning))
        facts = [view.fact(hit.item, hit.newer) for hit in hits[:_MOST_FACTS]]
    return Found(facts, bool(hits) and confidence.is_weak(hits), view.gaps)
