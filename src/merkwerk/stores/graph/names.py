"""Telling a caller which entity it may have meant."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from merkwerk.search.analysis import Query, analyse
from merkwerk.search.words import WordSearch
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.withheld import echoed
from merkwerk.text import listed

_MOST_DESCRIBED = 5
_MOST_CLOSE = 3
_LEAST_LIKENESS = 0.6


def close_names(mirror: Mirror, name: str) -> list[str]:
    def likeness(other: str) -> float:
        theirs = analyse(other[:200])[1]
        contained = own.strip() and theirs.strip() and (own in theirs or theirs in own)
        return max(SequenceMatcher(None, own, theirs).ratio(), _LEAST_LIKENESS * bool(contained))

    own = analyse(name[:200])[1]
    search = WordSearch(mirror.index, [mirror.entity_shelf], Query.parse(name[:200]))
    scored = [
        (likeness(head.about), head.about) for head in mirror.index.get(search.candidates(20))
    ]
    close = [other for score, other in sorted(scored, reverse=True) if score >= _LEAST_LIKENESS]
    return [other for other in close if other != name][:_MOST_CLOSE]


def describe_missing(mirror: Mirror, names: Sequence[str]) -> str:
    parts = [echoed(name) for name in names]
    for number, name in enumerate(names[:_MOST_DESCRIBED]):
        if close := close_names(mirror, name):
            parts[number] += f" (did you mean {' or '.join(map(echoed, close))}?)"
    return f"No entity is named {listed(parts, _MOST_DESCRIBED)}."
