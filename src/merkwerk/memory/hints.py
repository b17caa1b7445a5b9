"""What a hook brings for a prompt, although nobody has asked for a search."""

from merkwerk.memory.results import Fact
from merkwerk.memory.view import View
from merkwerk.search import confidence, versions


def hints(view: View, text: str, budget: int, limit: int) -> list[Fact]:
    """In the ranking's order, except that older versions come last, and never without the newer."""
    by_meaning = view.index.vectors.get_ready()
    with view.index.database.reading():
        ranking = view.ranked(text, 100, by_meaning, unasked=True)
        # The session has had the pinned ones since its start.
        unpinned = (hit for hit in confidence.strong(ranking) if not view.fact(hit.item).pinned)
        best = [hit for hit in unpinned if len(hit.item.text) <= budget][:limit]
        hits = versions.collapsed(sorted(best, key=lambda hit: -hit.score), ranking)
        facts = list[Fact]()
        for hit in sorted(hits, key=lambda hit: bool(hit.newer)):
            fact = view.fact(hit.item, hit.newer)
            is_alone = fact.newer and all(fact.newer != other.ref for other in facts)
            if len(facts) < limit and len(fact.text) <= budget and not (fact.pinned or is_alone):
                facts.append(fact)
                budget -= len(fact.text)
    return facts
