"""The items that fit a question, what each shares with it, and their order."""

import contextlib
import functools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from merkwerk.items import Item, Shelf, local_day
from merkwerk.search.analysis import Query, Word, analyse, analyse_again, fold
from merkwerk.search.dates import (
    Period,
    asks_when,
    has_time_word,
    periods_in,
    relative_periods_in,
    today,
)
from merkwerk.search.index import Index
from merkwerk.search.meaning import Meaning
from merkwerk.search.vectors import Coming
from merkwerk.search.words import WordSearch
from merkwerk.search.writer import terms_of

if TYPE_CHECKING:
    from merkwerk.search.matrix import Vectors

LONGEST_QUERY = 10_000
# The signals and their weights, as benchmarks/fit.py prints them.
FIT_WEIGHTS = {"words": 1.0, "meaning": 0.91, "contrast": 0.65, "context": 0.55, "reply": 0.62}
CUE_WEIGHTS = {"subject": 0.2, "date": 0.43, "time": 0.18, "question": -0.08}
# None of the benchmarks has a USER.md, so this one is not fitted.
_OWN_WEIGHT = 0.25
# Only this many of the best candidates have their neighbours looked up.
_LEADERS = 40
_NEIGHBOUR_REACH = 2
_HARDLY_ANY = 0.2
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
    newer: str | None = None
    """The ref of an item that is probably a later version of this one."""
    meaning: Meaning | None = None
    """One object for all hits of the query."""
    is_own: bool = False
    """Whether it speaks of the user, and the query says "I", "me" or "my"."""
    means_another: bool = False
    """Whether it is about another project than the one that the caller works in."""
    via: Any = None
    """The relation that led to it."""
    corpus: int = 0
    """Which of those that were ranked together it is from. An item's id counts only there."""
    signals: dict[str, float] = field(default_factory=dict)
    """By name, before weighting. One that is missing is 0."""

    @property
    def vector(self) -> "Vectors | None":
        has_one = self.meaning and self.cosine is not None
        return self.meaning.nearness.vector(self.item.id) if self.meaning and has_one else None

    @functools.cached_property
    def words(self) -> list[str]:
        """The query's words that the item really holds, as opposed to a few letters by chance."""
        if self._is_all_about_user:
            return [word.text for word in self.query.words]
        stems, folded = terms_of(self.item)
        return [word.text for word in self.query.words if _holds(word, stems, folded)]

    @functools.cached_property
    def matches(self) -> bool:
        """By meaning, or by any `words`, which a stem mostly settles."""
        if self.by_meaning:
            return True
        stems = terms_of(self.item)[0]
        return any(f" {stem} " in stems for stem in self.query.stems) or bool(self.words)

    @property
    def holds_every_word(self) -> bool:
        # The share spares most hits the look at each word.
        return self.signals.get("words", 1) >= _HARDLY_ANY and self.holds(self.query.words)

    def holds(self, words: Sequence[Word]) -> bool:
        """Whether there are any, and all are among its `words`."""
        if self._is_all_about_user:
            return bool(words)
        stems, folded = terms_of(self.item)
        # Looking for a typo is slow, and mostly another word plainly is not there.
        unsure = []
        for word in reversed(words):  # the first is often a name that many hits hold
            if not _holds_stem(word, stems):
                if len(shared := _shared_trigrams(word, folded)) < 2:
                    return False
                unsure.append((word, shared))
        return bool(words) and all(_holds_like(*pair, folded) for pair in unsure)

    @property
    def _is_all_about_user(self) -> bool:
        return self.is_own and self.query.is_only_about_user


def _holds(word: Word, stems: str, folded: str) -> bool:
    """By its stem, as a part of a compound or the other way round, or with a typo."""
    return _holds_stem(word, stems) or _holds_like(word, _shared_trigrams(word, folded), folded)


def _holds_stem(word: Word, stems: str) -> bool:
    return any(map(stems.__contains__, word.spaced_stems))


def _shared_trigrams(word: Word, folded: str) -> list[str]:
    return [*filter(folded.__contains__, word.trigrams)]


def _holds_like(word: Word, shared: list[str], folded: str) -> bool:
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
    if len(shorter) < 5 or 2 * len(shorter) / (len(own) + len(other)) <= _TYPO_LIKENESS:
        return False
    return SequenceMatcher(None, own, other).ratio() > _TYPO_LIKENESS


@dataclass(frozen=True)
class Corpus:
    """What a caller may see of one index."""

    index: Index
    shelves: Collection[Shelf]
    by_meaning: bool = False
    own: Collection[int] = ()
    """The ids of the shelves that speak of the user."""
    wants_only_best: bool = False
    """Whether no filter follows, so that weak candidates have no chance."""


def rank(
    index: Index,
    shelves: Collection[Shelf],
    text: str,
    depth: int = 100,
    by_meaning: bool = False,
) -> list[Hit]:
    """About `depth` items that share something with the text, best first."""
    return rank_together([Corpus(index, shelves, by_meaning)], text, depth)[0]


def rank_together(
    corpora: Sequence[Corpus],
    text: str,
    depth: int,
    vector: "Coming | None" = None,
) -> list[list[Hit]]:
    """`rank` for each, with the scores that their items would have in one index."""
    text = text[:LONGEST_QUERY]

    @functools.cache
    def by_words() -> list[_Candidates]:
        """All that needs no vector is done while the model works."""
        query = Query.parse(text)
        searches = [WordSearch(c.index, c.shelves, query, c.by_meaning) for c in corpora]
        if len(searches) > 1:
            WordSearch.pool(searches)
        return [_Candidates(*pair, query, depth) for pair in zip(corpora, searches, strict=True)]

    searched = [(corpus.index, corpus.shelves) for corpus in corpora if corpus.by_meaning]
    with contextlib.ExitStack() as reading:
        for corpus in corpora:
            reading.enter_context(corpus.index.database.reading())
        meanings = iter(Meaning.of(searched, text, depth, by_words, vector))
        for corpus, found in zip(corpora, by_words(), strict=True):
            found.complete(next(meanings) if corpus.by_meaning else None)
    best = max((hit.fit for found in by_words() for hit in found.hits.values()), default=0) or 1
    return [found.scored(number, best) for number, found in enumerate(by_words())]


class _Candidates:
    """Those of one corpus, from the first match of words to the score."""

    def __init__(self, corpus: Corpus, words: WordSearch, query: Query, depth: int) -> None:
        self._index, self._words, self._query, self._depth = corpus.index, words, query, depth
        own = (shelf.id for shelf in corpus.shelves if shelf.id in corpus.own)
        self._own, self._cues = set(own if query.is_first_person else ()), Cues(query)
        ids = words.candidates(depth)
        if corpus.wants_only_best and not self._cues.periods:  # a date can lift the weakest
            ids = words.without_weak(ids, depth // 2)
        ids |= _first_ids(corpus.index, self._own, depth // 2)
        self.hits = self._matched(corpus.index.seen(ids))

    def complete(self, meaning: Meaning | None) -> None:
        hits = self.hits
        if meaning:
            more = meaning.candidates(self._depth // 2) - hits.keys()
            hits |= self._matched(self._index.seen(more))
            _add_meaning(hits, meaning)
        self._add_context(meaning)
        if meaning:
            _credit(hits, "contrast", meaning.contrasts(hits).items())

    def scored(self, corpus: int, best_fit: float) -> list[Hit]:
        for hit in self.hits.values():
            hit.corpus, hit.fit = corpus, hit.fit / best_fit
            hit.score = hit.fit + hit.score + _OWN_WEIGHT * hit.is_own
        return self._best_by("score")

    def _matched(self, items: list[Item]) -> dict[int, Hit]:
        """Until `scored`, a hit's score is that of its cues alone."""
        query, shares, hits = self._query, self._words.coverage(items), {}
        for item in items:
            signals, share = self._cues.signals(item), shares[item.id]
            hit = hits[item.id] = Hit(item, weighted(signals, CUE_WEIGHTS), query, signals=signals)
            if item.shelf in self._own:
                hit.is_own = True
                if query.is_only_about_user:
                    share = 1.0
            signals["words"], hit.fit = share, FIT_WEIGHTS["words"] * share
        return hits

    def _best_by(self, value: str) -> list[Hit]:
        """Among equals the newest comes first."""
        newest = map(self.hits.__getitem__, sorted(self.hits, reverse=True))
        return sorted(newest, key=attrgetter(value), reverse=True)

    def _add_context(self, meaning: Meaning | None) -> None:
        """Credit the leaders for their neighbours' words, and replies for their question's."""
        hits, words, leaders = self.hits, self._words, self._best_by("fit")[:_LEADERS]
        neighbours = self._index.neighbours([hit.item for hit in leaders], _NEIGHBOUR_REACH)
        if not any(neighbours.values()):
            return
        questions = [hit.item for hit in leaders if hit.signals["question"] and hit.matches]
        wanted = neighbours if words.is_partial else [item.id for item in questions]
        unread = {other for key in wanted for other in neighbours.get(key, ())} - hits.keys()
        around = {item.id: item for item in self._index.seen(unread)}
        around |= {key: hit.item for key, hit in hits.items()}

        asked_by = {}
        for question in questions:
            beside = (around[key] for key in neighbours.get(question.id, ()))
            if reply := next((item for item in beside if item.position > question.position), None):
                asked_by[reply.id] = [question.id]
        replies = self._matched([around[key] for key in asked_by.keys() - hits.keys()])
        if meaning:
            _add_meaning(replies, meaning)
        hits |= replies

        neighbours = asked_by | neighbours
        shares = words.borrowed([*asked_by.items(), *neighbours.items()], around)
        _credit(hits, "reply", zip(asked_by, shares, strict=False))
        _credit(hits, "context", zip(neighbours, shares[len(asked_by) :], strict=True))
        for key in asked_by:
            hits[key].is_reply = True


def prepare(index: Index, items: list[Item]) -> None:
    """Fill the caches with what a ranking asks about these items."""
    index.neighbours(items, _NEIGHBOUR_REACH)
    for item in items:
        terms_of(item)
        _traits(item.about, item.text)
        _times_in(item.text)


def weighted(signals: dict[str, float], weights: dict[str, float]) -> float:
    total = 0.0
    for name, value in signals.items():
        total += weights[name] * value
    return total


def _first_ids(index: Index, shelves: Collection[int], count: int) -> set[int]:
    select = "SELECT id FROM items WHERE shelf = ? ORDER BY parent, position LIMIT ?"
    return {key for shelf in shelves for (key,) in index.database.rows(select, shelf, count)}


def _credit(hits: dict[int, Hit], signal: str, values: Iterable[tuple[int, float]]) -> None:
    weight = FIT_WEIGHTS[signal]
    for key, value in values:
        hit = hits[key]
        hit.signals[signal] = value
        hit.fit += weight * value


def _add_meaning(hits: dict[int, Hit], meaning: Meaning) -> None:
    for hit in hits.values():
        hit.meaning = meaning
    lifts = {}
    for key, cosine in meaning.cosines(hits).items():
        hit = hits[key]
        hit.cosine, hit.closeness = cosine, (closeness := meaning.closeness(cosine))
        if lift := meaning.lift(closeness):
            hit.by_meaning, lifts[key] = meaning.is_clear(closeness), lift
    _credit(hits, "meaning", lifts.items())


@functools.lru_cache(maxsize=4096)
def _times_in(text: str) -> tuple[list[Period], bool]:
    return periods_in(text), has_time_word(text)


@functools.lru_cache(maxsize=4096)
def _traits(about: str, text: str) -> tuple[frozenset[str], frozenset[str], bool]:
    """The stems of an item's entity or title and of its first word, and whether it asks."""
    name, first = (analyse(part)[0].split() for part in (about, text[:64].partition(" ")[0]))
    # A question mark inside a word belongs to a URL or to code.
    return frozenset(name), frozenset(first), text.endswith("?") or "? " in text


class Cues:
    """What a question says about its answer besides the topic: who it is about, and when."""

    def __init__(self, query: Query) -> None:
        self.periods = periods_in(query.text) + relative_periods_in(query.text, today())
        self._asks_when = asks_when(query.text)
        self._all_stems = set(analyse_again(query.text)[0].split())
        self._telling_stems = set(query.stems)

    def signals(self, item: Item) -> dict[str, float]:
        name, first, asks = _traits(item.about, item.text)
        # The first word is mostly the subject or the speaker.
        is_named = (name and name <= self._all_stems) or (first and first <= self._telling_stems)
        signals: dict[str, float] = {"subject": bool(is_named), "question": asks}
        if self.periods or self._asks_when:
            named, has_time = _times_in(item.text)
            if self.periods:
                dates = named or _times_in(local_day(item.date) if item.date else "")[0]
                signals["date"] = any(one.is_near(date) for one in self.periods for date in dates)
            if self._asks_when:
                signals["time"] = bool(named) + has_time
        return signals
