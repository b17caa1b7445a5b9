"""The order of the passages that fit a question.

Words and meaning are measured as for the memory. But a chat sets short questions beside long
answers that repeat their words, so a message's length and neighbours count too.
"""

import heapq
import math
import re
from collections.abc import Iterator, Sequence

from merkwerk.conversations.passages import PLACE, Span
from merkwerk.items import Item, Shelf, local_day
from merkwerk.search.analysis import Query
from merkwerk.search.dates import periods_in, relative_periods_in, today
from merkwerk.search.index import Index
from merkwerk.search.meaning import Meaning
from merkwerk.search.ranking import LONGEST_QUERY, Hit, weighted
from merkwerk.search.words import WordSearch
from merkwerk.search.writer import terms_of

Signals = dict[str, float]

# Fitted by benchmarks/fit.py. docs/conversations.md says what each one measures.
WEIGHTS: Signals = {
    "words": 1.5,
    "bm25": 3.6,
    "meaning": 4.3,
    "length": -1.0,
    "outstanding": 1.9,
    "borrowed": 1.6,
    "taken_up": 1.6,
    "reply": 3.9,
    "asked_for": 2.6,
    "date": 2.5,
}
_DEPTH = 200
_LEADERS = 10
# BM25's usual k1 and b, and the length of a usual passage in characters.
_SATURATION, _LENGTH_SHARE, _USUAL_LENGTH = 1.2, 0.75, 400
# A paraphrase can be as faint as a chance hit, so the first places are open to faint ones.
_OPEN_PLACES, _FAINT = 5, 0.1
_ASKS_FOR_AN_ANSWER = re.compile(
    r"\b(?:(?:did|have|had) you|you (?:\w+[^\We]ed|said|told|gave|wrote)|(?:hast|hattest) du"
    r"|du\b[^.?!]{0,80}\b(?:hast|hattest)|(?:assistant|claude|chatgpt|codex) (?:say|said|"
    r"suggest|recommend|advise)\w*)\b",
    re.IGNORECASE,
)


def best_passages(
    index: Index, shelves: Sequence[Shelf], text: str, limit: int, by_meaning: bool
) -> list[Item]:
    """The passages that fit a question best, with at most one of each message and no text twice."""
    found = candidates(index, shelves, text, by_meaning)
    found.sort(key=lambda pair: (-score(pair[1]), -pair[0].item.id))
    kept: dict[Span, Item] = {}
    for hit, _ in found:
        if len(kept) == limit:
            break
        is_open = len(kept) < _OPEN_PLACES and (hit.closeness or 0) >= _FAINT
        is_new = all(hit.item.text != other.text for other in kept.values())
        if is_new and (is_open or hit.is_reply or hit.matches):
            kept.setdefault(Span.of(hit.item), hit.item)
    return list(kept.values())


def score(signals: Signals) -> float:
    return weighted(signals, WEIGHTS)


def candidates(
    index: Index, shelves: Sequence[Shelf], text: str, by_meaning: bool
) -> list[tuple[Hit, Signals]]:
    """The passages worth scoring. Needs a transaction."""
    query = Query.parse(text[:LONGEST_QUERY])
    words = WordSearch(index, shelves, query)
    talk = [shelf for shelf in shelves if shelf.kind == "talk"]
    meaning = Meaning.of([(index, talk)], query.text, _DEPTH // 2)[0] if by_meaning else None
    # Talk has places of its own, or in a large store the long answers would take them all.
    ids = words.candidates(_DEPTH) | WordSearch(index, talk, query).candidates(_DEPTH // 4)
    items = index.get(ids | (meaning.candidates(_DEPTH // 4) if meaning else set()))
    hits = _measured(items, query, words, meaning)
    replies = {item.id: item for item in _replies(index, shelves, list(hits.values()))}
    hits |= _measured([replies[key] for key in replies.keys() - hits.keys()], query, words, meaning)
    for key in replies:
        hits[key].is_reply = True
    stems = _Stems(index, query)
    return list(_with_signals(list(hits.values()), query, stems, meaning))


def _measured(
    items: list[Item], query: Query, words: WordSearch, meaning: Meaning | None
) -> dict[int, Hit]:
    shares = words.coverage(items)
    hits = {item.id: Hit(item, 0, query, fit=shares[item.id]) for item in items}
    if meaning:
        for key, cosine in meaning.cosines(hits).items():
            hits[key].cosine, hits[key].closeness = cosine, meaning.closeness(cosine)
            hits[key].by_meaning = meaning.is_clear(meaning.closeness(cosine))
    return hits


def _replies(index: Index, shelves: Sequence[Shelf], hits: list[Hit]) -> Iterator[Item]:
    """What follows the best questions, since an answer need not repeat a word of them."""
    for hit in heapq.nlargest(_LEADERS, hits, key=lambda hit: hit.fit + (hit.closeness or 0)):
        if "?" in hit.item.text and hit.matches:
            span = Span.of(hit.item)
            for shelf in shelves:
                yield from index.under(shelf.id, span.parent, span.end, span.end + 1)


class _Stems:
    """The query's stems, weighted by how few passages hold them."""

    def __init__(self, index: Index, query: Query) -> None:
        size = sum(shelf.size for shelf in index.shelves(*PLACE))
        holders = {stem: index.count_holders(stem) for stem in query.stems}
        self._weights = {
            stem: math.log(1 + (size - count + 0.5) / (count + 0.5))
            for stem, count in holders.items()
        }

    def counts(self, item: Item) -> dict[str, int]:
        own = terms_of(item)[0]
        return {stem: count for stem in self._weights if (count := own.count(f" {stem} "))}

    def weight(self, stems: set[str]) -> float:
        return math.fsum(self._weights[stem] for stem in stems)

    def bm25(self, counts: dict[str, int], length: int) -> float:
        damping = _SATURATION * (1 - _LENGTH_SHARE + _LENGTH_SHARE * length / _USUAL_LENGTH)
        return sum(self._weights[stem] * n / (n + damping) for stem, n in counts.items())


class _Message:
    """The best that any of its passages among the candidates has."""

    def __init__(self) -> None:
        self.words = self.meaning = 0.0
        self.stems = set[str]()


def _with_signals(
    hits: list[Hit], query: Query, stems: _Stems, meaning: Meaning | None
) -> Iterator[tuple[Hit, Signals]]:
    counts = [stems.counts(hit.item) for hit in hits]
    bm25 = [stems.bm25(own, len(hit.item.text)) for hit, own in zip(hits, counts, strict=True)]
    lifts = [meaning.lift(hit.closeness) if meaning and hit.closeness else 0.0 for hit in hits]
    best_fit, best_bm25 = max((hit.fit for hit in hits), default=0) or 1, max(bm25, default=0) or 1
    most_weight = max((stems.weight(set(own)) for own in counts), default=0) or 1

    starting: dict[tuple[int, int], _Message] = {}
    ending: dict[tuple[int, int], _Message] = {}
    for hit, own, lift in zip(hits, counts, lifts, strict=True):
        parent, start, end = Span.of(hit.item)
        message = ending[parent, end] = starting.setdefault((parent, start), _Message())
        message.words = max(message.words, hit.fit / best_fit)
        message.meaning = max(message.meaning, lift)
        message.stems.update(own)

    periods = periods_in(query.text) + relative_periods_in(query.text, today())
    wants_answer, nothing = bool(_ASKS_FOR_AN_ANSWER.search(query.text)), _Message()
    for hit, lift, points in zip(hits, lifts, bm25, strict=True):
        item, (parent, start, end) = hit.item, Span.of(hit.item)
        before, after = ending.get((parent, start), nothing), starting.get((parent, end), nothing)
        days = periods_in(local_day(item.date)) if periods and item.date else []
        is_long = end - start > 1
        signals = {
            "words": hit.fit / best_fit,
            "bm25": points / best_bm25,
            "meaning": lift,
            "length": math.log(max(1, end - start)),
            "outstanding": is_long * (hit.fit / best_fit) ** 4,
            "borrowed": stems.weight(before.stems - starting[parent, start].stems) / most_weight,
            "taken_up": 0.0 if is_long else after.words,
            "reply": before.meaning,
            "asked_for": before.words if wants_answer and item.by == "assistant" else 0.0,
            "date": float(any(period.is_near(day) for period in periods for day in days)),
        }
        yield hit, signals
