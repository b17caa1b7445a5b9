"""Which of the ranked items are worth showing."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from merkwerk.items import HEADING_SEPARATOR
from merkwerk.markdown import lead_in
from merkwerk.search.ranking import Hit
from merkwerk.search.versions import collapsed

# Of the best score, in the first places and after them.
_LEAST_SHARE, _LEAST_SHARE_LATER = 0.6, 0.8
_LEAST_FIT = 0.65
# An item that still waits for its vector has only its words to score with.
_LEAST_SHARE_WITHOUT_VECTOR = 0.3
# An answer in other words or the other language scores low beside an item with the query's words.
_NEARLY_AS_CLOSE = 0.75
# A paraphrase can be as faint as a chance hit, so the first places are open to faint ones.
_OPEN_PLACES = 5
_FAINT = 0.1

T = TypeVar("T")


def good(hits: Sequence[Hit]) -> list[Hit]:
    """Without the weak tail and without repeats. What holds every word of the query stays."""
    kept: list[Hit] = []
    closest = max((hit.closeness or 0 for hit in hits), default=0)
    for place, hit in enumerate(hits):
        closeness = hit.closeness or 0
        share = _LEAST_SHARE if len(kept) < _OPEN_PLACES else _LEAST_SHARE_LATER
        if closest and hit.closeness is None:
            share = _LEAST_SHARE_WITHOUT_VECTOR
        is_close = place < _OPEN_PLACES and closeness >= _NEARLY_AS_CLOSE * closest > 0
        # A date or a name lifts the best score, but makes no other answer less likely.
        fits = place < _OPEN_PLACES and hit.fit >= _LEAST_FIT
        if not kept or is_close or fits or hit.score >= share * kept[0].score:
            is_open = len(kept) < _OPEN_PLACES and closeness >= _FAINT
            if is_open or hit.is_reply or hit.is_own or hit.matches:
                kept.append(hit)
        elif hit.holds_every_word:
            kept.append(hit)
    # The blocks that a lead-in announces name it in `about`, so it adds nothing.
    headings = {hit.item.about.rpartition(HEADING_SEPARATOR)[2] for hit in kept}
    kept = [hit for hit in kept if lead_in(hit.item.text) not in headings]
    # A fact is repeated or replaced only within its own home.
    each = (
        collapsed([hit for hit in kept if hit.corpus == n], [h for h in hits if h.corpus == n])
        for n in sorted({hit.corpus for hit in kept})
    )
    return merged(each, key=lambda hit: hit.score)


def merged(lists: Iterable[Sequence[T]], key: Callable[[T], Any]) -> list[T]:
    """Greatest key first, each list in its order: what leads a greater one goes along with it."""
    keyed: list[tuple[Any, T]] = []
    for own in lists:
        lifted = [*itertools.accumulate(map(key, reversed(own)), max)]
        keyed += zip(reversed(lifted), own, strict=True)
    return [value for _, value in sorted(keyed, key=lambda pair: pair[0], reverse=True)]
