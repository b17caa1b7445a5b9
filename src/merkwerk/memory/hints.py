"""What a hook brings for a prompt, although nobody has asked for a search."""

from collections.abc import Collection

from merkwerk.memory.results import Fact
from merkwerk.memory.view import View
from merkwerk.search import confidence, versions


def hints(view: View, text: str, budget: int, limit: int, pins: Collection[str]) -> list[Fact]:
    """The strong matches, best first. An older version comes last, and only with its newer one."""

    def is_known(fact: Fact) -> bool:
        """The session has had the pinned ones since its start."""
        return fact.pinned and fact.ref not in pins

    by_meaning = view.index.vectors.get_ready()
    with view.index.database.reading():
        ranking = view.ranked(text, 100, by_meaning, unasked=True)
        new = (hit for hit in confidence.strong(ranking) if not is_known(view.fact(hit.item)))
        best = [hit for hit in new if len(hit.item.text) <= budget][:limit]
        hits = versions.collapsed(sorted(best, key=lambda hit: -hit.score), ranking)
        facts = list[Fact]()
        for hit in sorted(hits, key=lambda hit: bool(hit.newer)):
            fact = view.fact(hit.item, hit.newer)
            is_alone = fact.newer and all(fact.newer != other.ref for other in facts)
            if len(facts) < limit and len(fact.text) <= budget and not (is_known(fact) or is_alone):
                facts.append(fact)
                budget -= len(fact.text)
    return facts
