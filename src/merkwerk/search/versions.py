"""Which items speak of the same thing: repeats, and older and newer versions of one fact."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from merkwerk.items import Item
from merkwerk.search.ranking import Hit
from merkwerk.search.succession import NEIGHBOURS, may_share_subject, probabilities
from merkwerk.search.wording import Wording, wording_of
from merkwerk.text import composed

_MOST_SIMILAR = 3
# A needless hint costs a glance, and a missed one leaves a wrong fact, so the bars are low.
_WORTH_A_LOOK = 0.065
_RUNNER_UP = 0.015
PROBABLE = 0.2
_RESTATED = 0.48
_STANDING_OUT = 0.15
_NEARLY_SURE = 0.5
_FEW_WORDS = 5
_STEEPNESS = 4
_STORED_TOGETHER = 0.25
_MOST_OLDER = 10
_MOST_NEWER = 15
_NOTE_REF = "mem_"
_BULLET = re.compile(r"[-*]\s+(?=[^\W\d])")


def wording(item: Item) -> Wording:
    """A note's title names no subject: its next version may well have another."""
    if item.ref.startswith(_NOTE_REF):
        return wording_of("", f"{item.about}: {item.text}")
    return wording_of(item.about, item.text)


def prepare(items: Sequence[Item]) -> None:
    """Fill the caches with what `collapsed` asks about each of these items."""
    for item in items:
        _statement(item)
        _ = wording(item).names


def age(item: Item) -> tuple[str, int]:
    """A key that sorts the oldest first. What has no date was found in a file."""
    return item.date or "", item.id


def may_follow(item: Item, older: Item) -> bool:
    """Whether it came later, and is neither of the same note nor said in another project."""
    return item.ref != older.ref and is_newer(item, older) and share_project(item, older)


def share_project(item: Item, other: Item) -> bool:
    return not (item.project and other.project) or item.project == other.project


def is_newer(item: Item, other: Item) -> bool:
    if item.date and other.date and item.date != other.date:
        return item.date > other.date
    return item.id > other.id


def outdating(chance: float, newer: Item, older: Item) -> float:
    """The probability of a replacement, less if the two seem to be parts of one story.

    A text that says much else is seldom outdated by one fact, nor is one stored along with it,
    unless that fact speaks of a change.
    """
    untouched = _untouched(older, newer)
    factor = min(1, _FEW_WORDS / max(1, untouched)) ** _STEEPNESS
    if untouched > 1 and newer.date == older.date:
        factor *= _STORED_TOGETHER * (wording(newer).change >= 1)
    return chance * factor / (1 - chance + chance * factor)


def _untouched(older: Item, newer: Item) -> int:
    """How many words of the older the newer lacks."""
    new = wording(newer)
    return sum(not new.holds(word) for word in wording(older).words)


def similar(new: Wording, hits: Sequence[Hit]) -> list[Hit]:
    """Of the hits for a new statement, those that it may repeat or replace, likeliest first."""
    hits = hits[:NEIGHBOURS]
    chances = probabilities(new, [(wording(hit.item), hit.closeness) for hit in hits])
    found: dict[str, Hit] = {}
    for place in worth_a_look(chances):
        found.setdefault(hits[place].item.ref, hits[place])
    return list(found.values()) or _restated(new, hits)


def _restated(new: Wording, hits: Sequence[Hit]) -> list[Hit]:
    """A statement without a subject may repeat one that was filed under any: it stands out."""
    if new.names or not hits:
        return []
    best, *others = sorted(hits, key=lambda hit: -(hit.closeness or 0))
    names = wording(best.item).names
    least = max([_RESTATED, *((hit.closeness or 0) + _STANDING_OUT for hit in others)])
    is_restated = names and not any(map(new.holds, names)) and (best.closeness or 0) >= least
    return [best] if is_restated else []


def worth_a_look(chances: dict[int, float]) -> list[int]:
    """The keys of the likeliest. Once the reader has to look, a runner-up costs little more."""
    best = sorted(chances, key=chances.__getitem__, reverse=True)[:_MOST_SIMILAR]
    if not best or chances[best[0]] < _WORTH_A_LOOK:
        return []
    return [key for key in best if chances[key] >= _RUNNER_UP]


def collapsed(hits: Sequence[Hit], ranking: Sequence[Hit] = ()) -> list[Hit]:
    """Without repeats, and with each newer version before the older, which names it.

    A newer version is taken from the whole `ranking` if it is not among the hits.
    """
    kept = _distinct(hits)
    shown = {_statement(hit.item) for hit in kept[:NEIGHBOURS]}
    cut = [hit for hit in ranking[:NEIGHBOURS] if _statement(hit.item) not in shown]
    successors = _successors([*kept, *_distinct(cut)][:NEIGHBOURS])
    placed: dict[int, Hit] = {}
    entered: set[int] = set()
    for hit in kept:
        placed.update((marked.item.id, marked) for marked in _in_order(hit, successors, entered))
    return list(placed.values())


def _in_order(hit: Hit, successors: dict[int, list[Hit]], entered: set[int]) -> Iterator[Hit]:
    """The hit and its newer versions, but for those that were `entered` before."""
    if hit.item.id in entered:
        return
    entered.add(hit.item.id)
    later = successors.get(hit.item.id, [])
    marked = replace(hit, newer=later[0].item.ref) if later else hit
    if is_first := bool(later) and _is_asked_for(hit, later[0]):
        yield marked
    for newer in later:
        yield from _in_order(newer, successors, entered)
    if not is_first:
        yield marked


def _distinct(hits: Sequence[Hit]) -> list[Hit]:
    """Of repeats only the newest, in the place of the best."""
    distinct: list[Hit] = []
    places: dict[tuple[str, str], list[int]] = {}
    for hit in hits:
        alike = places.setdefault(_statement(hit.item), [])
        place = next((n for n in alike if share_project(hit.item, distinct[n].item)), None)
        if place is None:
            alike.append(len(distinct))
            distinct.append(hit)
        elif is_newer(hit.item, distinct[place].item):
            distinct[place] = hit
    return distinct


def _statement(item: Item) -> tuple[str, str]:
    return item.about, _bare(item.text)


@functools.lru_cache(maxsize=4096)
def _bare(text: str) -> str:
    """Blind only to a bullet, spacing and a full stop: one letter's case can change a fact."""
    text = composed(text).strip()
    if bullet := _BULLET.match(text):
        text = text[bullet.end() :]
    if text[-2:-1].isalnum():
        text = text.removesuffix(".")
    return "\n".join(text.split() if "\n" not in text else text.splitlines())


def _successors(hits: Sequence[Hit]) -> dict[int, list[Hit]]:
    """By an item's id, the hits that probably replace it, newest first."""
    found: dict[int, list[Hit]] = {}
    for newer, older, chance in _pairs(hits):
        # Whoever names the one value that has changed is the likeliest to be misled.
        is_doubtful = _is_asked_for(older, newer) and _untouched(older.item, newer.item) > 1
        if chance >= (_NEARLY_SURE if is_doubtful else PROBABLE):
            found.setdefault(older.item.id, []).append(newer)
    for later in found.values():
        later.sort(key=lambda hit: age(hit.item), reverse=True)
    return found


def _pairs(hits: Sequence[Hit]) -> Iterator[tuple[Hit, Hit, float]]:
    wordings, closeness = (
        [wording(hit.item) for hit in hits],
        functools.cache(lambda: _closeness(hits)),
    )
    for own, hit in enumerate(hits[:_MOST_NEWER]):
        new = wordings[own]
        # Most hits have no leading one of their subject before them, and need no closer look.
        leaders = zip(hits[:_MOST_OLDER], wordings, strict=False)
        if not any(
            may_share_subject(new, old) and may_follow(hit.item, h.item) for h, old in leaders
        ):
            continue
        earlier = [n for n, other in enumerate(hits) if may_follow(hit.item, other.item)]
        leading, table = range(sum(n < _MOST_OLDER for n in earlier)), closeness()
        neighbours = [(wordings[n], table[own][n] if table else None) for n in earlier]
        for place, chance in probabilities(new, neighbours, leading).items():
            older = hits[earlier[place]]
            if chance >= PROBABLE:
                yield hit, older, outdating(chance, hit.item, older.item)


def _closeness(hits: Sequence[Hit]) -> list[list[float]] | None:
    """Of each hit to each. None unless all have a vector, since words have another scale."""
    vectors = [vector for hit in hits if (vector := hit.vector) is not None]
    if not (vectors and hits[0].meaning) or len(vectors) < len(hits):
        return None
    import numpy as np

    matrix, unrelated = np.array(vectors), hits[0].meaning.unrelated
    cosines = np.vecdot(matrix[:_MOST_NEWER, None], matrix)
    table: list[list[float]] = ((cosines - unrelated) / (1 - unrelated)).tolist()
    return table


def _is_asked_for(older: Hit, newer: Hit) -> bool:
    """Whether the query names just what sets the older apart: "backups 30 days"."""
    return not wording(newer.item).change and set(newer.words) < set(older.words)
