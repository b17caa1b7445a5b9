"""How sure a search is: whether it has an answer at all, and what is worth bringing unasked."""

from collections.abc import Sequence

from merkwerk.search.languages import ENGLISH, GERMAN
from merkwerk.search.ranking import Hit

_CLEAR = 0.36
_STRONG_SHARE = 0.6


def is_weak(hits: Sequence[Hit]) -> bool:
    """Whether even the best match probably does not answer the question."""
    if not hits:
        return True
    best = hits[0]
    if best.closeness is None:
        return _word_share(best) < 1 / 3 and not best.is_reply
    return best.closeness < _CLEAR and _word_share(best) <= 1 / 2 and not best.is_reply


def strong(hits: Sequence[Hit]) -> list[Hit]:
    """Those worth showing when nobody has asked for a search."""
    clear = [hit for hit in hits[:20] if _is_strong(hit)]
    return [hit for hit in clear if hit.fit >= _STRONG_SHARE * clear[0].fit]


def _is_strong(hit: Hit) -> bool:
    if hit.by_meaning and (hit.closeness or 0) >= _CLEAR:
        return True
    telling = [word for word in hit.words if word not in ENGLISH and word not in GERMAN]
    return len(telling) >= 3 or len(telling) * 2 >= len(hit.query.words) > 0


def _word_share(hit: Hit) -> float:
    return len(hit.words) / max(1, len(hit.query.words))
