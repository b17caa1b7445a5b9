"""How a store's content is known on every machine, for sync."""

import hashlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from merkwerk.stores.sighting import Known

if TYPE_CHECKING:
    from merkwerk.stores.protocol import Store

VANISHED = "vanished"
"""In the detail of a removal that only says that the store's whole folder is gone."""


class Record(NamedTuple):
    """One thing that a store holds. Its name and value are hashes, and keep none of its text."""

    name: str
    value: str = "-"
    """A hash of what may differ between two versions of the record."""
    rank: int = 0
    """Of two versions that did not know of each other, the higher one counts."""
    parent: str | None = None
    is_fact: bool = True
    is_parent: bool = False

    @property
    def tag(self) -> str:
        """The tag of a version that no change has made. All homes arrive at the same one."""
        return f"={self.value}"


def hashed(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=10).hexdigest()


@dataclass(eq=False)
class Route:
    """The stores of one home that share an address."""

    name: str
    stores: list["Store"]
    """A new record goes to the first of these stores."""
    project: Known | None = None
    former: list[str] = field(default_factory=list)
    """Places that the journal may still name."""
    waiting: list["Store"] = field(default_factory=list)
    """Those of the stores that are to give up what they hold to the first."""

    def __post_init__(self) -> None:
        ids = [self.project.id, *self.project.merged] if self.project else []
        self.addresses = [f"{self.name}:{key}" for key in ids] or [self.name]
        self.address = self.addresses[0]
