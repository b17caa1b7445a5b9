"""The pairs of items, in a whole memory, of which one probably replaces the other."""

import heapq
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from merkwerk.items import Item, Shelf
from merkwerk.search import meaning, versions
from merkwerk.search.index import Index, id_list
from merkwerk.search.succession import NEIGHBOURS, probabilities

# Each item is compared with at most this many times as many as are looked at in one go.
_REACH = 10
_ROWS_AT_ONCE = 256
# A word that more items have leads to no particular one.
_MOST_HOLDERS = 50

_Near = tuple[Item, list[tuple[Item, float | None]]]


class Pair(NamedTuple):
    probability: float
    older: Item
    newer: Item


def pairs(
    index: Index, shelves: Collection[Shelf], skip: int, count: int, by_meaning: bool
) -> list[Pair]:
    """What `count` items replace, after the `skip` latest. The most probable come first."""
    select = f"SELECT id FROM items WHERE +shelf IN ({id_list(shelves)}) ORDER BY id DESC"
    rows = index.database.rows(f"{select} LIMIT ? OFFSET ?", _REACH * count, skip)
    items = sorted(index.get(key for (key,) in rows), key=lambda item: -item.id)
    by_vector = list(_near_in_meaning(index, items, count)) if by_meaning else []
    done = {item.id for item, _ in by_vector}
    rest = [item for item in items[:count] if item.id not in done]
    best: dict[tuple[str, str], Pair] = {}
    for item, near in (*by_vector, *_near_in_words(items, rest)):
        near = [(other, value) for other, value in near if versions.may_follow(item, other)]
        earlier = [(versions.wording(other), value) for other, value in near]
        for place, estimate in probabilities(versions.wording(item), earlier).items():
            older = near[place][0]
            chance = versions.outdating(estimate, item, older)
            known = best.get(key := (older.ref, item.ref))
            if chance >= (known.probability if known else versions.PROBABLE):
                best[key] = Pair(chance, older, item)
    return sorted(best.values(), key=lambda pair: -pair.probability)


def _near_in_meaning(index: Index, items: Sequence[Item], count: int) -> Iterator[_Near]:
    select = "SELECT item, vector FROM vectors WHERE item IN (SELECT value FROM json_each(?))"
    blobs = dict(index.database.rows(select, json.dumps([item.id for item in items])))
    if not (blobs and (model := index.vectors.model(wait=False))):
        return
    import numpy as np

    from merkwerk.search.matrix import unpack

    asked = sum(item.id in blobs for item in items[:count])
    items = [item for item in items if item.id in blobs]
    vectors = unpack([blobs[item.id] for item in items])
    most = min(NEIGHBOURS, len(items))
    for start in range(0, asked, _ROWS_AT_ONCE):
        own = vectors[start : min(asked, start + _ROWS_AT_ONCE)]
        unrelated = np.median(own @ meaning.background(model).T, axis=1)
        for number, cosines in enumerate(own @ vectors.T):
            nearest = np.argpartition(cosines, -most)[-most:]
            closeness = (cosines[nearest] - unrelated[number]) / (1 - unrelated[number])
            near = zip(nearest.tolist(), closeness.tolist(), strict=True)
            yield items[start + number], [(items[place], value) for place, value in near]


def _near_in_words(items: Sequence[Item], asked: Sequence[Item]) -> Iterator[_Near]:
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for place, item in enumerate(items if asked else ()):
        for word in _words(item):
            holders[word].append(place)
    for item in asked:
        telling = (holders[word] for word in _words(item) if len(holders[word]) <= _MOST_HOLDERS)
        shared = Counter(place for places in telling for place in places)
        nearest = heapq.nlargest(NEIGHBOURS, shared, key=shared.__getitem__)
        yield item, [(items[place], None) for place in nearest]


def _words(item: Item) -> list[str]:
    wording = versions.wording(item)
    return [*wording.words, *sorted(wording.names)]
