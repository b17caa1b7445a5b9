"""Which items speak of the same thing: repeats, and older and newer versions of one fact."""

import re
from collections.abc import Sequence

from merkwerk.items import Item
from merkwerk.search.analysis import analyse
from merkwerk.search.ranking import Hit
from merkwerk.text import composed

_SAME_TOPIC = 0.3
_SAME_STATEMENT = 0.48
_MOST_SIMILAR = 3
_DECORATION = re.compile(r"\A[-*]\s+(?=[^\W\d])|(?<=\w)\.\Z")
_COMPARED = 20
_ALIKE_SHARE = 2 / 3
_CLOSENESS_GAP = 0.1


def similar(hits: Sequence[Hit]) -> list[Hit]:
    """Of the hits for a new statement, those that it may repeat or contradict."""
    return [hit for hit in hits[:10] if _is_similar(hit)][:_MOST_SIMILAR]


def _is_similar(hit: Hit) -> bool:
    if hit.closeness is None:
        return _word_share(hit) >= 1 / 2
    if hit.closeness >= _SAME_STATEMENT:
        return True
    return hit.closeness >= _SAME_TOPIC and len(hit.words) > 1 and _word_share(hit) >= 1 / 2


def _word_share(hit: Hit) -> float:
    return len(hit.words) / max(1, len(hit.query.words))


def collapsed(hits: Sequence[Hit]) -> list[Hit]:
    """Of repeats only the newest, in the place of the best. Of near repeats, the newer first."""
    distinct: dict[tuple[str, ...], Hit] = {}
    for hit in hits:
        statement = _statement(hit.item)
        if statement not in distinct or _is_newer(hit.item, distinct[statement].item):
            distinct[statement] = hit
    kept = list(distinct.values())
    stems = {hit.item.id: set(analyse(hit.item.text)[0].split()) for hit in kept[:_COMPARED]}
    for early in range(len(stems)):
        for late in range(early + 1, len(stems)):
            a, b = kept[early], kept[late]
            if _are_versions(a, b, stems) and _is_newer(b.item, a.item):
                kept[early], kept[late] = b, a
    return kept


def _statement(item: Item) -> tuple[str, ...]:
    """Blind only to a bullet, spacing and a full stop: one letter's case can change a fact."""
    text = _DECORATION.sub("", composed(item.text).strip())
    return item.about, *(text.split() if "\n" not in text else text.splitlines())


def _are_versions(a: Hit, b: Hit, stems: dict[int, set[str]]) -> bool:
    """Alike, and the query gives no reason to prefer one: kept 30 days, kept 90 days."""
    if a.item.about != b.item.about:
        return False
    own, other = stems[a.item.id], stems[b.item.id]
    return (
        len(own & other) >= _ALIKE_SHARE * max(len(own), len(other))
        and abs((a.closeness or 0) - (b.closeness or 0)) < _CLOSENESS_GAP
        and round(a.score - a.fit, 3) == round(b.score - b.fit, 3)
        and a.words == b.words
    )


def _is_newer(item: Item, other: Item) -> bool:
    if item.date and other.date and item.date != other.date:
        return item.date > other.date
    return item.id > other.id
