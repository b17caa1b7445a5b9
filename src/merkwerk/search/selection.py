"""Which of the ranked items are worth showing."""

from collections.abc import Sequence

from merkwerk.search.ranking import Hit

_LEAST_SHARE = 0.3
_MOST_SIMILAR = 3


def good(hits: Sequence[Hit]) -> list[Hit]:
    """Without the weak tail."""
    matching = [hit for hit in hits if hit.matches]
    return [hit for hit in matching if hit.score >= _LEAST_SHARE * matching[0].score]


def is_weak(best: Hit) -> bool:
    """Whether even the best match probably does not answer the question."""
    return len(best.words) * 3 < len(best.query.words)


def similar(hits: Sequence[Hit]) -> list[Hit]:
    """Of the hits for a new statement, those that it may repeat or contradict."""
    return [hit for hit in hits[:10] if len(hit.words) * 2 >= len(hit.query.words) > 0][
        :_MOST_SIMILAR
    ]
