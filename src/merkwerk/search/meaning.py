"""What a cosine says, measured against texts that have nothing to do with the query."""

import functools
import statistics
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from merkwerk.items import Shelf
from merkwerk.search.index import Index

if TYPE_CHECKING:
    from merkwerk.model import Model
    from merkwerk.search.matrix import Nearness, Vectors

_CROWD = 100
_CLEAR_CLOSENESS = 0.33
# In a large store something is always close by chance, so a clear match must also stand out.
_CLEAR_LIFT = 0.08
# Unrelated texts have a cosine near 0.5 in one model and near 0.1 in another, and it varies with
# the query. Five facts are too few to tell. The median of these does, even if a few are related.
_BACKGROUND = (
    "The river froze early that winter",
    "Der Schlüssel liegt unter der Matte",
    "Invoices need a second signature",
    "Sammelt alte Briefmarken aus Island",
    "The parser rejects empty lines",
    "Die Ampel an der Kreuzung ist defekt",
    "She painted the fence green",
    "Der Chor probt im Gemeindesaal",
    "Copper conducts heat well",
    "Die Lieferung kam in zwei Paketen",
    "He lost the second set in a tie-break",
)


class Meaning:
    """How near in meaning the items are to one query."""

    def __init__(self, nearness: "Nearness", model: "Model") -> None:
        self._nearness = nearness
        unrelated = statistics.median((_background(model) @ nearness.query).tolist())
        self._unrelated: float = min(unrelated, 0.99)
        crowd = nearness.best[_CROWD - 1 : _CROWD]
        self._crowd = self.closeness(crowd[0][1]) if crowd else 0.0

    @classmethod
    def of(
        cls, index: Index, shelves: Collection[Shelf], text: str, depth: int
    ) -> "Meaning | None":
        model = index.vectors.model(wait=False)
        nearness = index.vectors.near(text, shelves, max(depth, _CROWD))
        return cls(nearness, model) if model and nearness and nearness.best else None

    def candidates(self, count: int) -> set[int]:
        return {key for key, cosine in self._nearness.best[:count] if cosine > self._unrelated}

    def cosines(self, ids: Iterable[int]) -> dict[int, float]:
        return self._nearness.cosines(ids)

    def closeness(self, cosine: float) -> float:
        """From 0, for an unrelated text, to 1."""
        return max(0.0, (cosine - self._unrelated) / (1 - self._unrelated))

    def lift(self, cosine: float) -> float:
        """How much closer than the hundredth item, or than unrelated text in a small store."""
        return max(0.0, self.closeness(cosine) - self._crowd)

    def is_clear(self, cosine: float) -> bool:
        return self.closeness(cosine) >= _CLEAR_CLOSENESS and self.lift(cosine) >= _CLEAR_LIFT


@functools.lru_cache(maxsize=1)
def _background(model: "Model") -> "Vectors":
    return model.embed(list(_BACKGROUND))
