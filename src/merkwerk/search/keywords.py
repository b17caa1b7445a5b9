"""Ranking items for a few keywords, at a fraction of the cost of `ranking.rank`.

Once an item holds every word, one with only a misspelling or a compound cannot come near it. So the
stems pick the candidates, with no trigram looked up and no text analysed.
"""

from merkwerk.items import Item, Shelf
from merkwerk.search.analysis import Query
from merkwerk.search.index import Index, match_all
from merkwerk.search.ranking import CUE_WEIGHTS, FIT_WEIGHTS, LONGEST_QUERY, Cues, weighted
from merkwerk.search.words import Term, Terms

# An item with a smaller share of the query's weight is only context for the others of its parent.
_LEAST_WEIGHT = 0.25
# For the words as they were typed, since a stem stands for several.
_SPELLING_WEIGHT = 0.1
# For a text that lacks the stem but has the word's first letters, as in a compound.
_START, _START_WEIGHT = 5, 0.35


def by_keywords(
    index: Index, heads: Shelf, parts: Shelf, text: str, depth: int
) -> list[tuple[float, Item]]:
    """Up to `depth` items with their scores, best first. None where `rank` is needed."""
    query, reader = Query.parse(text[:LONGEST_QUERY]), Terms(index, [heads, parts])
    if not (query.stems and (whole := reader.read("stems", match_all(query.stems), depth))):
        return []
    terms = reader.weigh("stems", query.stems)
    typed = {stem: word.text for word in query.words for stem in word.stems}
    words = [typed[term.text] for term in terms]
    holders = list(zip(_shares(terms, words), _holders(reader, terms, whole, depth), strict=True))
    items, cues = index.get(_heaviest(holders, depth)), Cues(query)
    siblings = index.ids_under(parts.id, {item.parent for item in items})
    scored = []
    for item in items:
        signals, near = cues.signals(item), siblings.get(item.parent, ())
        if signals["question"]:  # `rank` credits its reply
            return []
        score, lowered = weighted(signals, CUE_WEIGHTS), item.text.lower()
        for (weight, ids), word in zip(holders, words, strict=True):
            if item.id in ids:
                score += weight * (1 + _SPELLING_WEIGHT * (word in lowered))
            elif not ids.isdisjoint(near):
                score += weight * FIT_WEIGHTS["context"]
            elif len(word) >= _START and word[:_START] in lowered:
                score += weight * _START_WEIGHT
        scored.append((score, item))
    return sorted(scored, key=lambda pair: (pair[0], pair[1].id), reverse=True)


def _shares(terms: list[Term], words: list[str]) -> list[float]:
    """Half goes by a word's length too, as it does where its trigrams count."""
    pairs = [(2 * term.weight, len(word)) for term, word in zip(terms, words, strict=True)]
    mean = sum(weight * length for weight, length in pairs)
    return [weight * (1 + length / mean) / 2 for weight, length in pairs]


def _holders(reader: Terms, terms: list[Term], whole: list[int], depth: int) -> list[set[int]]:
    """Of a common term only the newest are known, and those that also hold a rare one."""
    holders = [{*term.ids, *whole} for term in terms]
    rare = " OR ".join(match_all([term.text]) for term in terms if not term.common)
    for term, ids in zip(terms, holders, strict=True):
        if term.common and rare and len(terms) > 2:  # of two, `whole` has them
            ids.update(reader.read("stems", f"{match_all([term.text])} AND ({rare})", depth))
    return holders


def _heaviest(holders: list[tuple[float, set[int]]], depth: int) -> list[int]:
    """The items with the most weight, and among equals the newest."""
    alike = [(0.0, set[int]().union(*(ids for _, ids in holders)))]
    for weight, ids in holders:
        split = (((held + weight, own & ids), (held, own - ids)) for held, own in alike)
        alike = [part for parts in split for part in parts if part[1]]
    heaviest: list[int] = []
    for held, own in sorted(alike, key=lambda part: -part[0]):
        if held >= _LEAST_WEIGHT and (room := depth - len(heaviest)):
            heaviest += sorted(own, reverse=True)[:room]
    return heaviest
