"""What the detectors share."""

import functools
import re
from typing import NamedTuple

compiled = functools.cache(re.compile)
"""Compiles on first use, since most processes never meet a text that needs most patterns."""


@functools.cache
def worded(pattern: str) -> re.Pattern[str]:
    """Like `compiled`, for words in either case and with any spelling of "ü"."""
    return re.compile(pattern.replace("ü", "(?:ü|ue|u\u0308)"), re.IGNORECASE)


def follows(pattern: str, text: str, position: int, reach: int = 40) -> bool:
    """Whether the words just before a position end in the pattern."""
    return bool(worded(rf"(?:{pattern})\Z").search(text, max(0, position - reach), position))


class Span(NamedTuple):
    """Where a secret stands. Its label is what gave it away, and may be shown."""

    start: int
    end: int
    kind: str
    label: str
