"""How much of a query's words each item holds, with rare words counting more."""

import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from merkwerk.items import Item, Shelf
from merkwerk.search.analysis import Query
from merkwerk.search.index import Index, match_all
from merkwerk.search.known import Ids
from merkwerk.search.writer import shelf_term, terms_of

if TYPE_CHECKING:
    from merkwerk.search.sums import Sums

Table = Literal["stems", "trigrams"]

# Reading no more than this of a term's items keeps the cost flat as the memory grows.
_MOST_READ: dict[Table, int] = {"stems": 1500, "trigrams": 400}
# In a store above this size most trigrams are common, which a small sample is enough to show.
_SAMPLED_FROM = 3000
_SAMPLE = 24
# Above this id, an array with a place for each item takes longer to fill than it saves.
_HIGHEST_IN_ARRAY = 20_000


@dataclass
class Term:
    text: str
    table: Table
    ids: Ids
    """The newest items that hold it. None are kept of a common trigram."""
    holders: float
    common: bool = False
    """Whether `ids` is only a part, and `holders` an estimate."""
    weight: float = 0


def _weigh(terms: list[Term], holders: list[float], size: int) -> None:
    """By inverse document frequency. The stems add up to a half, and so do the trigrams."""
    weights = [math.log(1 + (size - count + 0.5) / (count + 0.5)) for count in holders]
    scale = 2 * sum(weights)
    for term, weight in zip(terms, weights, strict=True):
        term.weight = weight / scale


class Terms:
    """The terms of one set of shelves. Items elsewhere do not even affect the weights."""

    def __init__(self, index: Index, shelves: Collection[Shelf]) -> None:
        self._index = index
        self.size = sum(shelf.size for shelf in shelves)
        self._narrow_to(shelves)

    def weigh(self, table: Table, texts: list[str]) -> list[Term]:
        known, scope = self._index.known_terms, (self._within, self.size, table)
        known.catch_up()
        terms = []
        for text in texts:
            found = known.get(scope, text) or known.keep(scope, text, *self._look_up(table, text))
            terms.append(Term(text, table, *found))
        _weigh(terms, [term.holders for term in terms], self.size)
        return terms

    def _look_up(self, table: Table, text: str) -> tuple[Sequence[int], float, bool]:
        most, term = _MOST_READ[table], match_all([text])
        if table == "trigrams" and self.size > _SAMPLED_FROM:
            newest = self.read(table, term, _SAMPLE)
            if len(newest) < _SAMPLE:
                return newest, len(newest), False
            # Both ends, or one burst of items on a topic would make its trigrams look common.
            oldest = self.read(table, term, _SAMPLE, order="ASC")
            spans = newest[0] - newest[-1] + oldest[-1] - oldest[0]
            holders = min(self.size, (newest[0] - oldest[0]) * 2 * _SAMPLE / spans)
            if holders > 1.5 * most:
                return (), holders, True
        ids = self.read(table, term, most)
        if len(ids) < most:
            return ids, len(ids), False
        # Assume that the term is as frequent everywhere as among its newest holders.
        holders = self.size * len(ids) / (ids[0] - ids[-1] + 1) + len(ids)
        return ids if table == "stems" else (), min(self.size, holders), True

    def read(self, table: Table, expression: str, most: int, order: str = "DESC") -> list[int]:
        """The ids of the newest items that fit an FTS5 expression, or of the oldest."""
        shelf_of, others = self._shelf_of, self._others
        if others:
            # Reading a few too many and dropping them here is quicker than a NOT in FTS5.
            more = int(most * self._surplus) + 8
            read = self._index.matching(table, expression, more, order)
            if not read or max(read[0], read[-1]) < len(shelf_of):
                ids = [key for key in read if shelf_of[key] not in others]
                if len(ids) >= most or len(read) < more:
                    return ids[:most]
        return self._index.matching(table, f"({expression}){self._within}", most, order)

    def _narrow_to(self, shelves: Collection[Shelf]) -> None:
        """FTS5 skips along the shorter list, so a small shelf costs little beside a large one."""
        ids = {shelf.id for shelf in shelves}
        others = [s for s in self._index.all_shelves() if s.size and s.id not in ids]
        elsewhere = sum(shelf.size for shelf in others)
        is_most = elsewhere <= self.size
        clause = f" NOT {_any_of(others)}" if is_most else f" AND {_any_of(shelves)}"
        self._within = clause if others else ""
        self._others = {shelf.id for shelf in others if is_most}
        self._shelf_of = self._index.shelving.including(self._others) if self._others else ()
        self._surplus = 1 + elsewhere / max(1, self.size)


class WordSearch:
    """One query against one set of shelves."""

    def __init__(
        self, index: Index, shelves: Collection[Shelf], query: Query, by_meaning: bool = False
    ) -> None:
        """A search that also goes `by_meaning` has imported numpy, which is quicker at sums."""
        self._may_use_numpy = by_meaning
        self._reader = reader = Terms(index, shelves)
        self._terms = reader.weigh("stems", query.stems)
        self._terms += reader.weigh("trigrams", query.trigrams)
        self._common = [term for term in self._terms if term.common]
        self._common_stems = [term for term in self._common if term.table == "stems"]

    @staticmethod
    def pool(searches: Sequence["WordSearch"]) -> None:
        """Weigh one query's terms as if the items of all these searches were in one index."""
        size = sum(search._reader.size for search in searches)
        for table in _MOST_READ:
            terms = [[t for t in search._terms if t.table == table] for search in searches]
            holders = [sum(term.holders for term in same) for same in zip(*terms, strict=True)]
            for own in terms:
                _weigh(own, holders, size)

    def candidates(self, count: int) -> set[int]:
        """The items worth scoring: picked by the rarer terms, and by the common ones together."""
        if self._sums:
            return self._sums.heaviest(count)
        common = self._common_stems
        seen, several = set(self._by_rare_terms if common else ()), set[int]()
        for term in common:
            several.update(seen.intersection(term.ids))
            seen.update(term.ids)
        rough = dict(self._by_rare_terms)
        for term in common:  # of those that hold no other term, only the newest have a chance
            for item_id in several.intersection(term.ids).union(term.ids[:count]):
                rough[item_id] = rough.get(item_id, 0) + term.weight
        return self._together(common, count) | _heaviest(rough, count)

    def without_weak(self, ids: set[int], fewest: int) -> set[int]:
        """The best `fewest`, and any other with half the weight of the very best."""
        if len(ids) <= fewest or self._common_stems:  # their weight shows only in the items
            return ids
        shares = self._rare_shares(ids)
        least = max(shares.values()) / 2
        return _heaviest(shares, fewest) | {key for key in ids if shares[key] >= least}

    def coverage(self, items: list[Item]) -> dict[int, float]:
        """By id, each item's share of the query's weight, from 0 to 1."""
        shares = self._rare_shares(item.id for item in items)
        for term, ids in self._common_holders(items):
            for item_id in ids:
                shares[item_id] += term.weight
        return shares

    def borrowed(
        self, pairs: Sequence[tuple[int, Sequence[int]]], items: Mapping[int, Item]
    ) -> list[float]:
        """For each item and some others, the share of the query's weight that only those hold.

        `items` must have them all if the search `is_partial`.
        """
        ids = {key for own, others in pairs if others for key in (own, *others)}
        if not ids:
            return [0.0] * len(pairs)
        holders = [(term, ids.intersection(term.ids)) for term in self._terms if not term.common]
        holders += self._common_holders([items[key] for key in ids] if self._common else [])
        weighted = [(term.weight, held) for term, held in holders if held]
        return [
            sum(w for w, held in weighted if own not in held and not held.isdisjoint(others))
            for own, others in pairs
        ]

    @property
    def is_partial(self) -> bool:
        """Whether an item's terms are fully known only after a look at it."""
        return bool(self._common)

    def _rare_shares(self, ids: Iterable[int]) -> dict[int, float]:
        if self._sums:
            return self._sums.of(ids)
        return {key: self._by_rare_terms.get(key, 0.0) for key in ids}

    @functools.cached_property
    def _sums(self) -> "Sums | None":
        """`_by_rare_terms` as an array, where that is short and no stem is common."""
        if not self._may_use_numpy or self._common_stems:
            return None
        rare = [term for term in self._terms if term.ids and not term.common]
        if not rare or max(term.ids[0] for term in rare) > _HIGHEST_IN_ARRAY:
            return None
        from merkwerk.search.sums import Sums

        return Sums([term.ids for term in rare], [term.weight for term in rare])

    @functools.cached_property
    def _by_rare_terms(self) -> dict[int, float]:
        """By id, the weight of the terms whose holders are all known."""
        weights: dict[int, float] = {}
        so_far = weights.get
        for term in self._terms:
            weight = term.weight
            for item_id in () if term.common else term.ids:
                weights[item_id] = so_far(item_id, 0.0) + weight
        return weights

    def _common_holders(self, items: Sequence[Item]) -> list[tuple[Term, set[int]]]:
        """Which of the items hold each common term."""
        terms = [(item.id, *terms_of(item)) for item in items if self._common]
        found = []
        for term in self._common:
            if term.table == "stems":
                text = f" {term.text} "
                found.append((term, {key for key, stems, _ in terms if text in stems}))
            else:
                text = term.text
                found.append((term, {key for key, _, folded in terms if text in folded}))
        return found

    def _together(self, common: list[Term], count: int) -> set[int]:
        """The items with the most of these terms, rarest first, that enough items have together.

        A look-up is slow only if it finds few, and going up from two terms makes one such at most.
        """
        texts = [term.text for term in sorted(common, key=lambda term: -term.weight)]
        enough: list[int] = []
        for length in range(2, len(texts) + 1):
            found = self._reader.read("stems", match_all(texts[:length]), count // 2)
            if len(found) < count // 4:
                return {*enough, *found}
            enough = found
        return set(enough)


def _heaviest(weights: dict[int, float], count: int) -> set[int]:
    """Among equals the newest. Sorting bare numbers first is quicker than a heap of pairs."""
    if len(weights) <= count:
        return set(weights)
    least = sorted(weights.values())[-count]
    best = sorted([(weight, key) for key, weight in weights.items() if weight >= least])
    return {key for _, key in best[-count:]}


def _any_of(shelves: Iterable[Shelf]) -> str:
    either = " OR ".join(f'"{shelf_term(shelf.id)}"' for shelf in shelves if shelf.size)
    return f"({either})" if either else f'"{shelf_term(0)}"'
