"""What a hook brings for a prompt, although nobody has asked for a search."""

from merkwerk.memory.results import Fact
from merkwerk.memory.view import View
from merkwerk.search import confidence, selection


def hints(view: View, text: str, budget: int, limit: int) -> list[Fact]:
    facts, by_meaning = list[Fact](), view.index.vectors.get_ready()
    with view.index.database.reading():
        hits = selection.good(view.ranked(text, 100, by_meaning, unasked=True))
        for hit in confidence.strong(hits):
            fact = view.fact(hit.item, hit.newer)
            if not fact.pinned and len(fact.text) <= budget and len(facts) < limit:
                facts.append(fact)
                budget -= len(fact.text)
    return facts
