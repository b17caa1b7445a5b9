"""What a cosine says, measured against texts that have nothing to do with the query."""

import functools
import statistics
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from merkwerk.items import Shelf
from merkwerk.search.index import Index
from merkwerk.search.vectors import Coming

if TYPE_CHECKING:
    from merkwerk.model import Model
    from merkwerk.search.matrix import Nearness, Vectors

T = TypeVar("T")

_CROWD = 100
# The mean of fewer items than this is mostly the answer itself.
_FEW = 20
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
        self.nearness, self.model = nearness, model
        unrelated = statistics.median((background(model) @ nearness.query).tolist())
        self.unrelated: float = min(unrelated, 0.99)
        """The cosine that a text on another subject has with this query."""
        self._crowd = self.closeness_at(_CROWD)

    @classmethod
    def of(
        cls,
        searched: Sequence[tuple[Index, Collection[Shelf]]],
        text: str,
        depth: int,
        meanwhile: Callable[[], object] = lambda: None,
        query: "Coming | None" = None,
    ) -> "list[Meaning | None]":
        """For each index that has vectors, all on one scale. The text is embedded once."""
        count = max(depth, _CROWD)
        found: list[tuple[Nearness, Model] | None] = []
        for index, shelves in searched:
            model, query = index.vectors.model(wait=False), query or index.vectors.begin(text)
            near = query and index.vectors.near(query, shelves, count, meanwhile)
            found.append((near, model) if model and near and near.best else None)
        if len(several := [pair[0] for pair in found if pair]) > 1:
            several[0].pool(several, count)
        return [pair and cls(*pair) for pair in found]

    def candidates(self, count: int) -> set[int]:
        return {key for key, cosine in self.nearness.best[:count] if cosine > self.unrelated}

    def cosines(self, ids: Iterable[int]) -> dict[int, float]:
        return self.nearness.cosines(ids)

    def closeness(self, cosine: float) -> float:
        """From 0, for an unrelated text, to 1."""
        return (cosine - self.unrelated) / (1 - self.unrelated) if cosine > self.unrelated else 0.0

    def closeness_at(self, place: int) -> float:
        """Of the nearest item for 1, and so on. 0 if there are fewer."""
        crowd = self.nearness.crowd
        return self.closeness(crowd[place - 1]) if len(crowd) >= place else 0.0

    def lift(self, closeness: float) -> float:
        """How much closer than the hundredth item, or than unrelated text in a small store."""
        return closeness - self._crowd if closeness > self._crowd else 0.0

    def contrasts(self, ids: Iterable[int]) -> dict[int, float]:
        """The cosines without what the nearest items all share, such as a name or a style."""
        return self.nearness.centred_cosines(ids) if len(self.nearness.crowd) >= _FEW else {}

    def is_clear(self, closeness: float) -> bool:
        return closeness >= _CLEAR_CLOSENESS and self.lift(closeness) >= _CLEAR_LIFT


def once_per_model(make: Callable[["Model"], T]) -> Callable[["Model"], T]:
    """A cache that does not keep the model loaded."""
    made: weakref.WeakKeyDictionary[Model, T] = weakref.WeakKeyDictionary()

    @functools.wraps(make)
    def get(model: "Model") -> T:
        if model not in made:
            made[model] = make(model)
        return made[model]

    return get


@once_per_model
def background(model: "Model") -> "Vectors":
    """The vectors of sentences that have nothing to do with each other or with most queries."""
    return model.embed(list(_BACKGROUND))
