"""One answer out of several spaces."""

from collections.abc import Mapping
from typing import Any

from merkwerk.memory import Memory
from merkwerk.memory.results import Recalled
from merkwerk.spaces.refs import labelled


def recall_together(spaces: Mapping[str | None, Memory], query: str, **options: Any) -> Recalled:
    """`spaces` has each shared one under its name, and the private one, if any, under None."""
    result = Recalled()
    for name, memory in spaces.items():
        found = memory.recall(query, **options)
        result.items += (labelled(name, fact) for fact in found.items)
    return result
