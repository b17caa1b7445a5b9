"""How probable it is that one fact replaces another: a logistic model of a few named signals."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from merkwerk.search.wording import Wording

NEIGHBOURS = 30
"""How many of the nearest earlier facts show what is usual around a new one."""
_CANDIDATES = 5
_CROWD = 3
# What stands in for the crowd in a store of very few facts.
_USUAL_LIKENESS = 0.2

Neighbour = tuple[Wording, float | None]
"""An earlier fact with its closeness in meaning to the new one, or None without the model."""


class Signals(NamedTuple):
    base: float
    likeness: float
    """The closeness in meaning or, without the model, the share of common words."""
    behind: float
    """How much more alike the likest other fact is."""
    crowd: float
    """How alike the next three are. A shared name alone makes all facts with that name alike."""
    change: float
    """The new fact says that something changed: "now", "switched", "nicht mehr"."""
    alike_change: float
    """The product of `change` and `likeness`."""
    topic: float
    """The new fact has the old one's first word, which counts less the more facts have it."""
    dropped: float
    """The logarithm of the number of the old fact's words that the new one lacks."""
    same_words: float
    """They differ only in numbers, days and filler words."""
    other_subject: float
    """Only one of them names the entity or heading."""


# benchmarks/fit_versions.py prints these.
BY_MEANING = Signals(-5.63, 9.47, -7.66, -4.74, 2.63, 2.12, 0.93, -0.56, 2.6, -3.1)
BY_WORDS = Signals(-3.04, 5.45, -3.71, -5.11, 2.98, 1.11, 1.17, -0.99, 1.86, -4.69)


def probabilities(
    new: Wording, earlier: Sequence[Neighbour], among: Collection[int] | None = None
) -> dict[int, float]:
    """By its place in `earlier`, how probably the new fact replaces each of the likest."""
    return {
        place: probability(found, BY_WORDS if earlier[place][1] is None else BY_MEANING)
        for place, found in signals(new, earlier, among)
    }


def probability(found: Signals, weights: Signals) -> float:
    return 1 / (1 + math.exp(-sum(a * b for a, b in zip(found, weights, strict=True))))


def signals(
    new: Wording, earlier: Sequence[Neighbour], among: Collection[int] | None = None
) -> Iterator[tuple[int, Signals]]:
    """The places of the likest facts about the same subject, each with its signals."""
    alike = [
        (_shared_words(new, old) if closeness is None else closeness, place)
        for place, (old, closeness) in enumerate(earlier)
        if _may_share_subject(new, old)
    ]
    alike.sort(reverse=True)
    for likeness, place in alike[:_CANDIDATES]:
        if likeness <= 0 or (among is not None and place not in among):
            continue
        old = earlier[place][0]
        others = [value for value, other in alike[: _CROWD + 1] if other != place]
        words = [word for word in old.words if word not in new.names]
        dropped = [word for word in words if not new.holds(word)]
        has_topic = words and words[0] not in dropped
        yield (
            place,
            Signals(
                base=1,
                likeness=likeness,
                behind=alike[0][0] - likeness,
                crowd=sum([*others, *[_USUAL_LIKENESS] * _CROWD][:_CROWD]) / _CROWD,
                change=new.tells_of_change,
                alike_change=new.tells_of_change * likeness,
                topic=1 / _holders(words[0], earlier) if has_topic else 0,
                dropped=math.log1p(len(dropped)),
                same_words=set(words) == set(new.words) - old.names,
                other_subject=not _name_each_other(new, old),
            ),
        )


def _holders(word: str, earlier: Sequence[Neighbour]) -> int:
    return sum(old.holds(word) for old, _ in earlier)


def _shared_words(new: Wording, old: Wording) -> float:
    own = [word for word in new.words if word not in old.names]
    other = [word for word in old.words if word not in new.names]
    shared = sum(map(old.holds, own)) + sum(map(new.holds, other))
    return shared / max(1, len(own) + len(other))


def _may_share_subject(new: Wording, old: Wording) -> bool:
    """Two people who both like tea are no versions, but "Lena" may be "Lena Berg"."""
    return new.names <= old.names or old.names <= new.names


def _name_each_other(new: Wording, old: Wording) -> bool:
    return all(
        not one.subjects or any(all(map(other.holds, subject)) for subject in one.subjects)
        for one, other in ((new, old), (old, new))
    )
