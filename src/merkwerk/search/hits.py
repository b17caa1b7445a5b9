"""An item that a search found, and what it shares with the query."""

import functools
from dataclasses import dataclass
from difflib import SequenceMatcher

from merkwerk.items import Item
from merkwerk.search.analysis import Query, Word, fold
from merkwerk.search.writer import terms_of

_SIMILAR_SHARE = 0.5
_TYPO_LIKENESS = 0.82


@dataclass
class Hit:
    item: Item
    score: float
    query: Query
    fit: float = 0.0
    """The part of the score that comes from words and meaning. The best fit is 1."""
    cosine: float | None = None
    closeness: float | None = None
    """The cosine on a scale from 0, for unrelated texts, to 1, for the query itself."""
    by_meaning: bool = False
    """Whether the meaning alone makes it a clear match."""
    is_reply: bool = False
    """Whether it follows a stored question that fits the query."""

    @functools.cached_property
    def words(self) -> list[str]:
        """The query's words that the item really holds, as opposed to a few letters by chance."""
        stems, folded = terms_of(self.item)
        return [word.text for word in self.query.words if _holds(word, stems, folded)]

    @functools.cached_property
    def matches(self) -> bool:
        """By meaning, or by any `words`, which a stem mostly settles."""
        if self.by_meaning:
            return True
        stems = terms_of(self.item)[0]
        return any(f" {stem} " in stems for stem in self.query.stems) or bool(self.words)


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
