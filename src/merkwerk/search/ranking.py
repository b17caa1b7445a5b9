"""The items that fit a question, what each shares with it, and their order."""

import functools
import heapq
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import SequenceMatcher

from merkwerk.items import Item, Shelf
from merkwerk.search.analysis import Query, Word, analyse_again, fold
from merkwerk.search.dates import asks_when, has_time_word, periods_in, relative_periods_in
from merkwerk.search.index import Index
from merkwerk.search.meaning import Meaning
from merkwerk.search.words import WordSearch
from merkwerk.search.writer import terms_of

LONGEST_QUERY = 10_000
_MEANING_WEIGHT = 1.5
# Only this many of the best candidates have their neighbours looked up.
_LEADERS = 40
_NEIGHBOUR_REACH = 2
_NEIGHBOUR_SHARE = 0.5
_REPLY_SHARE = 0.6
# A stored question tends to repeat the query's words without answering it.
_QUESTION_FACTOR = 0.92
_DATE_BONUS = 0.35
_SUBJECT_BONUS = 0.25
_TIME_BONUS = 0.2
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


def rank(
    index: Index, shelves: Collection[Shelf], text: str, depth: int = 100, by_meaning: bool = False
) -> list[Hit]:
    """About `depth` items that share something with the text, best first."""
    text = text[:LONGEST_QUERY]
    query = Query.parse(text)
    words = WordSearch(index, shelves, query)
    meaning = Meaning.of(index, shelves, text, depth) if by_meaning else None
    ids = words.candidates(depth) | (meaning.candidates(depth // 2) if meaning else set())
    hits = _fitted(index.get(ids), query, words, meaning)
    _add_context(index, hits, query, words, meaning)
    best, cues = max((hit.fit for hit in hits.values()), default=0) or 1, Cues(query)
    for hit in hits.values():
        hit.fit /= best
        hit.score = hit.fit + cues.bonus(hit.item)
    return sorted(hits.values(), key=lambda hit: (-hit.score, -hit.item.id))


def _fitted(
    items: list[Item], query: Query, words: WordSearch, meaning: Meaning | None
) -> dict[int, Hit]:
    shares = words.coverage(items)
    hits = {item.id: Hit(item, 0, query, fit=shares[item.id]) for item in items}
    if meaning:
        for key, cosine in meaning.cosines(hits).items():
            hit = hits[key]
            hit.cosine, hit.closeness = cosine, meaning.closeness(cosine)
            hit.by_meaning = meaning.is_clear(cosine)
            hit.fit += _MEANING_WEIGHT * meaning.lift(cosine)
    return hits


def _add_context(
    index: Index, hits: dict[int, Hit], query: Query, words: WordSearch, meaning: Meaning | None
) -> None:
    """Credit the leaders for words that their neighbours hold, and replies for their question."""
    leaders = heapq.nlargest(_LEADERS, hits.values(), key=lambda hit: (hit.fit, hit.item.id))
    neighbours = index.neighbours([hit.item for hit in leaders], _NEIGHBOUR_REACH)
    questions = [hit.item for hit in leaders if _asks(hit.item) and hit.matches]
    wanted = neighbours if words.is_partial else [item.id for item in questions]
    unread = {other for key in wanted for other in neighbours.get(key, ())} - hits.keys()
    around = {item.id: item for item in index.get(unread)}
    words.coverage(list(around.values()))
    around |= {key: hit.item for key, hit in hits.items()}

    asked_by = {}
    for question in questions:
        beside = (around[key] for key in neighbours.get(question.id, ()))
        if reply := next((item for item in beside if item.position > question.position), None):
            asked_by[reply.id] = question.id
    hits |= _fitted([around[key] for key in asked_by.keys() - hits.keys()], query, words, meaning)

    for key, asking in asked_by.items():
        hits[key].fit += _REPLY_SHARE * words.borrowed(key, [asking])
        hits[key].is_reply = True
        neighbours.setdefault(key, [asking])
    for key, others in neighbours.items():
        hits[key].fit += _NEIGHBOUR_SHARE * words.borrowed(key, others)
    for question in questions:
        hits[question.id].fit *= _QUESTION_FACTOR


def _asks(item: Item) -> bool:
    """A question mark inside a word belongs to a URL or to code."""
    return item.text.endswith("?") or "? " in item.text


class Cues:
    """What a question says about its answer besides the topic: who it is about, and when."""

    def __init__(self, query: Query) -> None:
        today = datetime.now(UTC).date()
        self._periods = periods_in(query.text) + relative_periods_in(query.text, today)
        self._asks_when = asks_when(query.text)
        self._all_stems = set(analyse_again(query.text)[0].split())
        self._telling_stems = set(query.stems)

    def bonus(self, item: Item) -> float:
        bonus = _SUBJECT_BONUS * self._names_subject(item)
        if self._periods or self._asks_when:
            named = periods_in(item.text)
            dates = named or periods_in(item.date or "")
            if any(period.is_near(date) for period in self._periods for date in dates):
                bonus += _DATE_BONUS
            if self._asks_when:
                bonus += _TIME_BONUS * (bool(named) + has_time_word(item.text))
        return bonus

    def _names_subject(self, item: Item) -> bool:
        """Its entity or title, or its first word, which is mostly the subject or the speaker."""
        if (name := analyse_again(item.about)[0].split()) and self._all_stems.issuperset(name):
            return True
        first = analyse_again(item.text[:64].partition(" ")[0])[0].split()
        return bool(first) and self._telling_stems.issuperset(first)
