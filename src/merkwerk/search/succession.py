"""How probable it is that one fact replaces another: a logistic model of a few named signals."""

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from merkwerk.search.wording import Wording

NEIGHBOURS = 30
"""How many of the nearest earlier facts show what is usual around a new one."""
_CANDIDATES = 5
_FAR_BEHIND = 0.3
_CROWD = 3
# What stands in for the crowd in a store of very few facts.
_USUAL_LIKENESS = 0.2
# The model gives a name about as much weight as this many other words.
_NAME_WEIGHT = 2.5
# Below this likeness, talk of a change is more and more likely about something else.
_SAME_MATTER = 0.12

Neighbour = tuple[Wording, float | None]
"""An earlier fact with its closeness in meaning to the new one, or None without the model."""


class Signals(NamedTuple):
    base: float
    likeness: float
    """The closeness in meaning beyond a shared name, or else the share of common words."""
    behind: float
    """How much more alike the likest other fact is."""
    crowd: float
    """How alike the next three are: one of many facts of a kind replaces none of them."""
    change: float
    """The new fact says that something changed ("now", "nicht mehr"), in a like matter."""
    topic: float
    """The new fact has the old one's first word, and few other facts have it."""
    same_words: float
    """They differ only in numbers, days and filler words."""
    same_subject: float
    """Both are about one entity, or under one heading."""
    other_subject: float
    """Only one of them names the entity or heading."""


# benchmarks/fit_versions.py prints these.
BY_MEANING = Signals(-5.09, 5.7, -10.4, -3.06, 3.99, 2.75, 4.19, 1.45, -3.53)
BY_WORDS = Signals(-5.13, 7.09, -3.61, -5.07, 3.79, 1.52, 1.94, 1.16, -4.74)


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
        if may_share_subject(new, old)
    ]
    alike.sort(reverse=True)
    for value, place in alike[:_CANDIDATES]:
        if value <= max(0, alike[0][0] - _FAR_BEHIND) or (among is not None and place not in among):
            continue
        old, closeness = earlier[place]
        likeness = value if closeness is None else _beyond_name(new, old, closeness)
        others = [near for near, other in alike[: _CROWD + 1] if other != place]
        words = [word for word in old.words if word not in new.names]
        yield (
            place,
            Signals(
                base=1,
                likeness=likeness,
                behind=alike[0][0] - value,
                crowd=sum([*others, *[_USUAL_LIKENESS] * _CROWD][:_CROWD]) / _CROWD,
                change=new.change * min(1, max(0, likeness) / _SAME_MATTER),
                topic=_topic(new, old, words, earlier),
                same_words=set(words) == set(new.words) - old.names,
                same_subject=bool(new.names & old.names),
                other_subject=not _name_each_other(new, old),
            ),
        )


def _topic(new: Wording, old: Wording, words: list[str], earlier: Sequence[Neighbour]) -> float:
    if not (words and new.holds(words[0])):
        return 0
    name = new.opening & old.opening
    rest = [word for word in words if word not in name]
    may_be_a_name = name and rest and not any(map(new.holds, rest))
    return (0.5 if may_be_a_name else 1) / sum(other.holds(words[0]) for other, _ in earlier)


def _beyond_name(new: Wording, old: Wording, closeness: float) -> float:
    """Any two short facts about Lena are close, whatever they say."""
    if (new.names | new.opening).isdisjoint(old.names | old.opening):
        return closeness
    name = new.opening & old.opening
    length = sum(word not in name for word in (*new.words, *old.words)) / 2
    weight = _NAME_WEIGHT * math.sqrt(max(1, len(name)))
    by_name = weight / (weight + max(length, _NAME_WEIGHT))
    return (closeness - by_name) / (1 - by_name)


@functools.lru_cache(maxsize=2048)  # Review asks again after every key
def _shared_words(new: Wording, old: Wording) -> float:
    # A name counts once, however many words it has.
    surnames = (new.opening & old.opening).difference(old.words[:1])
    own = [word for word in new.words if word not in old.names and word not in surnames]
    other = [word for word in old.words if word not in new.names and word not in surnames]
    shared = sum(map(old.holds, own)) + sum(map(new.holds, other))
    return shared / max(1, len(own) + len(other))


def may_share_subject(new: Wording, old: Wording) -> bool:
    """Two people who both like tea are no versions, but "Lena" may be "Lena Berg"."""
    return new.names <= old.names or old.names <= new.names


def _name_each_other(new: Wording, old: Wording) -> bool:
    return all(
        not one.subjects or any(all(map(other.holds, subject)) for subject in one.subjects)
        for one, other in ((new, old), (old, new))
    )
