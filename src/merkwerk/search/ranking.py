"""The order of the items that fit a question."""

import functools
from collections.abc import Collection
from dataclasses import dataclass

from merkwerk.items import Item, Shelf
from merkwerk.search.analysis import Query, Word, analyse
from merkwerk.search.dates import Period, periods_in
from merkwerk.search.index import Index, terms_of
from merkwerk.search.words import WordSearch

_DATE_BONUS = 0.25
_NAMED_FACTOR = 1.25
_SIMILAR_SHARE = 0.5


@dataclass
class Hit:
    item: Item
    score: float
    query: Query

    @functools.cached_property
    def words(self) -> list[str]:
        """The query's words that the item really holds, as opposed to a few letters by chance."""
        stems, folded = terms_of(self.item)
        return [word.text for word in self.query.words if _holds(word, stems, folded)]


def rank(index: Index, shelves: Collection[Shelf], text: str, depth: int = 100) -> list[Hit]:
    """About `depth` items that share something with the text, best first."""
    query = Query.parse(text)
    words = WordSearch(index, shelves, query)
    items = index.get(words.candidates(depth))
    shares = words.coverage(items)
    best = max(shares, default=0) or 1
    periods = periods_in(text)
    query_stems = set(analyse(text)[0].split())
    hits = []
    for item, share in zip(items, shares, strict=True):
        score = share / best
        if periods and _is_dated(item, periods):
            score += _DATE_BONUS
        if (name := analyse(item.about)[0].split()) and query_stems.issuperset(name):
            score *= _NAMED_FACTOR
        hits.append(Hit(item, score, query))
    return sorted(hits, key=lambda hit: (-hit.score, -hit.item.id))


def _is_dated(item: Item, periods: list[Period]) -> bool:
    """An item's date is one that its text names, else the day it was stored."""
    dates = periods_in(item.text) or periods_in(item.date or "")
    return any(period.is_near(date) for period in periods for date in dates)


def _holds(word: Word, stems: str, folded: str) -> bool:
    """By its stem, as a part of a compound or the other way round, or with a typo."""
    if any(f" {stem} " in stems for stem in word.stems):
        return True
    shared = [trigram for trigram in word.trigrams if trigram in folded]
    if len(shared) < 2 or not word.text.isalpha():
        return False
    for other in folded.split():
        count = sum(trigram in f" {other} " for trigram in shared)
        shorter = min(len(word.trigrams), len(other))
        if shorter >= 4 and count >= max(_SIMILAR_SHARE * shorter, 3 - (shorter == 4)):
            return True
    return False
