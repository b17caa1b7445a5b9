"""A change is what one call or one hand edit did: a list of edits, each of which can be turned."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from merkwerk.items import timestamp

BY_FILE = "file"
"""The author of whatever was changed outside Merkwerk."""


@dataclass(frozen=True, slots=True)
class Edit:
    """One item added (`before` is None), removed (`after` is None) or replaced."""

    kind: str
    about: str
    before: str | None
    after: str | None
    detail: dict[str, Any] = field(default_factory=dict)
    """What its store needs to apply or reverse it."""


@dataclass(frozen=True, slots=True)
class Change:
    by: str
    action: str
    undoes: str | None = None
    # Random rather than counted: an id that a model still holds must never name another change,
    # also after the database was deleted, and all homes that share a graph agree on it.
    id: str = field(default_factory=lambda: "c" + secrets.token_hex(6))
    at: str = field(default_factory=timestamp)
