"""The items that a new statement may replace."""

import contextlib
from dataclasses import replace

from merkwerk.errors import MerkwerkError
from merkwerk.memory.results import Fact
from merkwerk.memory.view import View
from merkwerk.search import versions
from merkwerk.text import shortened

_LONGEST_SIMILAR = 400


def similar(view: View, text: str) -> list[Fact]:
    """The items that a new statement may repeat or contradict. A hint never blocks a write."""
    with contextlib.suppress(MerkwerkError):
        by_meaning = view.index.vectors.get_ready(wait=False)
        with view.index.database.reading():
            hits = versions.similar(view.ranked(text, 30, by_meaning, unasked=True))
            return [_abridged(view.fact(hit.item)) for hit in hits]
    return []


def _abridged(fact: Fact) -> Fact:
    about = fact.about and shortened(fact.about, _LONGEST_SIMILAR)
    return replace(fact, text=shortened(fact.text, _LONGEST_SIMILAR), about=about)
