"""The order of the items that fit a question."""

import functools
from collections.abc import Collection
from dataclasses import dataclass
from difflib import SequenceMatcher

from merkwerk.items import Item, Shelf
from merkwerk.search.analysis import Query, Word, analyse, fold
from merkwerk.search.dates import Period, periods_in
from merkwerk.search.index import Index, terms_of
from merkwerk.search.words import WordSearch

_DATE_BONUS = 0.25
_NAMED_FACTOR = 1.25
_SIMILAR_SHARE = 0.5
_TYPO_LIKENESS = 0.82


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

    @property
    def matches(self) -> bool:
        """Whether there are any `words`, which a stem mostly settles."""
        stems = terms_of(self.item)[0]
        return any(f" {stem} " in stems for stem in self.query.stems) or bool(self.words)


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
    own = fold(word.text)
    return any(_resembles(own, other, shared) for other in folded.split())


def _resembles(own: str, other: str, trigrams: list[str]) -> bool:
    shorter, longer = sorted((own, other), key=len)
    if len(shorter) < 4 or (count := sum(trigram in f" {other} " for trigram in trigrams)) < 2:
        return False
    if shorter in longer or (len(shorter) >= 7 and count >= _SIMILAR_SHARE * len(shorter)):
        return True
    # Among short words, one other letter makes another word: code and node, house and mouse.
    return len(shorter) >= 5 and SequenceMatcher(None, own, other).ratio() > _TYPO_LIKENESS
