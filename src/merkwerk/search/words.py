"""How much of a query's words each item holds, with rare words counting more."""

import heapq
import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from merkwerk.items import Item, Shelf
from merkwerk.search.analysis import Query
from merkwerk.search.index import Index, match_all
from merkwerk.search.writer import shelf_term, terms_of

Table = Literal["stems", "trigrams"]

# Reading no more than this of a term's items keeps the cost flat as the memory grows.
_MOST_READ: dict[Table, int] = {"stems": 1500, "trigrams": 400}
# In a store above this size most trigrams are common, which a small sample is enough to show.
_SAMPLED_FROM = 3000
_SAMPLE = 24
_SELECT = {
    (table, order): f"SELECT json_group_array(id) FROM (SELECT rowid AS id FROM {table}"
    f" WHERE {table} MATCH ? ORDER BY rowid {order} LIMIT ?)"
    for table in _MOST_READ
    for order in ("ASC", "DESC")
}


@dataclass
class Term:
    text: str
    table: Table
    ids: list[int]
    """The newest items that hold it."""
    holders: float
    common: bool = False
    """Whether `ids` is only a part, and `holders` an estimate."""
    weight: float = 0


class Terms:
    """The terms of one set of shelves. Items elsewhere do not even affect the weights."""

    def __init__(self, index: Index, shelves: Collection[Shelf]) -> None:
        self._index = index
        self._size = sum(shelf.size for shelf in shelves)
        self._narrow_to(shelves)

    def weigh(self, table: Table, texts: list[str], total: float) -> list[Term]:
        """Terms weighted by inverse document frequency, so that they add up to `total`."""
        terms = [self._look_up(table, text) for text in texts]
        for term in terms:
            term.weight = math.log(1 + (self._size - term.holders + 0.5) / (term.holders + 0.5))
        scale = sum(term.weight for term in terms) / total
        for term in terms:
            term.weight /= scale
        return terms

    def _look_up(self, table: Table, text: str) -> Term:
        most, term = _MOST_READ[table], match_all([text])
        if table == "trigrams" and self._size > _SAMPLED_FROM:
            newest = self.read(table, term, _SAMPLE)
            if len(newest) < _SAMPLE:
                return Term(text, table, newest, len(newest))
            # Both ends, or one burst of items on a topic would make its trigrams look common.
            oldest = self.read(table, term, _SAMPLE, order="ASC")
            spans = newest[0] - newest[-1] + oldest[-1] - oldest[0]
            holders = min(self._size, (newest[0] - oldest[0]) * 2 * _SAMPLE / spans)
            if holders > 1.5 * most:
                return Term(text, table, newest, holders, common=True)
        ids = self.read(table, term, most)
        if len(ids) < most:
            return Term(text, table, ids, len(ids))
        # Assume that the term is as frequent everywhere as among its newest holders.
        holders = self._size * len(ids) / (ids[0] - ids[-1] + 1) + len(ids)
        return Term(text, table, ids, min(self._size, holders), common=True)

    def read(self, table: Table, expression: str, most: int, order: str = "DESC") -> list[int]:
        """The ids of the newest items that fit an FTS5 expression, or of the oldest."""
        select = _SELECT[table, order]
        value, shelf_of, others = self._index.database.value, self._shelf_of, self._others
        if others:
            # Reading a few too many and dropping them here is quicker than a NOT in FTS5.
            more = int(most * self._surplus) + 8
            read: list[int] = json.loads(value(select, expression, more))
            if not read or max(read[0], read[-1]) < len(shelf_of):
                ids = [key for key in read if shelf_of[key] not in others]
                if len(ids) >= most or len(read) < more:
                    return ids[:most]
        within: list[int] = json.loads(value(select, f"({expression}){self._within}", most))
        return within

    def _narrow_to(self, shelves: Collection[Shelf]) -> None:
        """FTS5 skips along the shorter list, so a small shelf costs little beside a large one."""
        ids = {shelf.id for shelf in shelves}
        others = [s for s in self._index.all_shelves() if s.size and s.id not in ids]
        elsewhere = sum(shelf.size for shelf in others)
        is_most = elsewhere <= self._size
        clause = f" NOT {_any_of(others)}" if is_most else f" AND {_any_of(shelves)}"
        self._within = clause if others else ""
        self._others = {shelf.id for shelf in others if is_most}
        self._shelf_of = self._index.shelving.including(self._others) if self._others else ()
        self._surplus = 1 + elsewhere / max(1, self._size)


class WordSearch:
    """One query against one set of shelves."""

    def __init__(self, index: Index, shelves: Collection[Shelf], query: Query) -> None:
        self._reader = reader = Terms(index, shelves)
        self._terms = reader.weigh("stems", query.stems, total=0.5)
        self._terms += reader.weigh("trigrams", query.trigrams, total=0.5)
        # Bit n of an item's mask says that it holds term n.
        self._masks: defaultdict[int, int] = defaultdict(int)
        self._rough: defaultdict[int, float] = defaultdict(float)
        masks, rough = self._masks, self._rough
        for number, term in enumerate(self._terms):
            if term.common and term.table == "trigrams":
                continue
            bit, weight = 1 << number, term.weight
            for item_id in term.ids:
                masks[item_id] |= bit
                rough[item_id] += weight

    def candidates(self, count: int) -> set[int]:
        """The items worth scoring: picked by the rarer terms, and by the common ones together."""
        best = heapq.nlargest(count, zip(self._rough.values(), self._rough, strict=True))
        common = [term for term in self._terms if term.common and term.table == "stems"]
        common.sort(key=lambda term: -term.weight)
        together: set[int] = set()
        while len(common) > 1 and len(together) < count // 4:
            expression = match_all(term.text for term in common)
            together.update(self._reader.read("stems", expression, count // 2))
            common.pop()
        return together | {item_id for _, item_id in best}

    def coverage(self, items: list[Item]) -> dict[int, float]:
        """By id, each item's share of the query's weight, from 0 to 1."""
        self._look_for_common_terms(items)
        return {item.id: self._weight(self._masks[item.id]) for item in items}

    def borrowed(self, item_id: int, others: Iterable[int]) -> float:
        """The share of the query's weight that the others hold and this item lacks."""
        nearby = 0
        for other in others:
            nearby |= self._masks[other]
        return self._weight(nearby & ~self._masks[item_id])

    @property
    def is_partial(self) -> bool:
        """Whether an item's terms are fully known only after `coverage` has seen it."""
        return any(term.common for term in self._terms)

    def _look_for_common_terms(self, items: list[Item]) -> None:
        common = [(1 << number, term) for number, term in enumerate(self._terms) if term.common]
        in_stems = [(bit, f" {term.text} ") for bit, term in common if term.table == "stems"]
        in_words = [(bit, term.text) for bit, term in common if term.table == "trigrams"]
        for item in items if common else ():
            stems, folded = terms_of(item)
            self._masks[item.id] |= sum([bit for bit, text in in_stems if text in stems])
            self._masks[item.id] |= sum([bit for bit, text in in_words if text in folded])

    def _weight(self, mask: int) -> float:
        total = 0.0
        while mask:
            number = mask.bit_length() - 1
            total += self._terms[number].weight
            mask ^= 1 << number
        return total


def _any_of(shelves: Iterable[Shelf]) -> str:
    either = " OR ".join(f'"{shelf_term(shelf.id)}"' for shelf in shelves if shelf.size)
    return f"({either})" if either else f'"{shelf_term(0)}"'
