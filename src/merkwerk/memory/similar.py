"""The items that a new statement may replace."""

import contextlib
from dataclasses import replace

from merkwerk.errors import MerkwerkError
from merkwerk.memory.results import Fact
from merkwerk.memory.view import View
from merkwerk.search import versions
from merkwerk.search.succession import NEIGHBOURS
from merkwerk.search.wording import wording_of
from merkwerk.text import shortened

_LONGEST_TEXT = 400
_LONGEST_ABOUT = 120


def similar(view: View, text: str, about: str = "") -> list[Fact]:
    """The items that a new statement may repeat or contradict. A hint never blocks a write."""
    with contextlib.suppress(MerkwerkError):
        by_meaning = view.index.vectors.get_ready(wait=False)
        with view.index.database.reading():
            query = f"{about}: {text}" if about else text
            hits = view.ranked(query, NEIGHBOURS, by_meaning, unasked=True)
            found = versions.similar(wording_of(about, text), hits)
            return [_abridged(view.fact(hit.item)) for hit in found]
    return []


def _abridged(fact: Fact) -> Fact:
    about = fact.about and shortened(fact.about, _LONGEST_ABOUT)
    return replace(fact, text=shortened(fact.text, _LONGEST_TEXT), about=about)
