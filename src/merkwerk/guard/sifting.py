"""Picking out, from many texts at once, the few that the detectors must look at.

Each sieve lets through all that its detector could find something in, and some more.
"""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import AnyStr

from merkwerk.guard import secrets, takeover
from merkwerk.guard.hidden import is_plain


def maybe_withheld(texts: Sequence[str]) -> set[str]:
    """Those of the texts that may hold a secret or hidden text."""
    lows = [*map(str.lower, texts)]
    joined, ends = "\n".join(lows), _ends(lows)
    runs = joined.encode("ascii", "replace").translate(secrets.RUNS)
    numbers = [*_holding(secrets.CUES, joined, ends), *_holding([secrets.SHORTEST_KEY], runs, ends)]
    return _unusual(texts, joined) | {texts[number] for number in numbers}


def maybe_takeover(texts: Sequence[str]) -> set[str]:
    """Those of the texts that may try to take over an assistant."""
    joined, ends = "\n".join(texts), _ends(texts)
    # With a space in front, a cue's own first space stands where the word starts in `joined`.
    letters = b" %b " % joined.encode("ascii", "replace").translate(takeover.LETTERS)
    words = [b" %b " % word for word in takeover.ALL_CUES.intersection(letters.split())]
    numbers = [*_holding(takeover.TAG_STARTS, joined, ends), *_holding(words, letters, ends)]
    return _unusual(texts, joined) | {texts[number] for number in numbers}


def _unusual(texts: Sequence[str], joined: str) -> set[str]:
    """Hidden characters could split a cue."""
    if joined.isascii() and is_plain(joined):
        return set()
    return set(itertools.filterfalse(is_plain, texts))


def _ends(texts: Iterable[str]) -> list[int]:
    return [*itertools.accumulate([len(text) + 1 for text in texts])]


def _holding(cues: Iterable[AnyStr], joined: AnyStr, ends: list[int]) -> Iterator[int]:
    """The numbers of the texts in which a cue starts."""
    for cue in cues:
        # One character is found many times faster than two.
        position = (
            joined.find(cue) if all(cue[n : n + 1] in joined for n in range(len(cue))) else -1
        )
        while position >= 0:
            yield (number := bisect.bisect_right(ends, position))
            position = joined.find(cue, ends[number])
