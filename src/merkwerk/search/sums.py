"""Adding up the weights of a query's terms for all items of a small index at once."""

from collections.abc import Iterable, Sequence

import numpy as np

from merkwerk.search.known import Ids


class Sums:
    """Has a place for every id up to the highest."""

    def __init__(self, holders: Sequence[Ids], weights: Sequence[float]) -> None:
        ids = np.frombuffer(b"".join(holders), np.int64)
        self._sums = np.bincount(ids, np.array(weights).repeat([*map(len, holders)]))

    def heaviest(self, count: int) -> set[int]:
        """Among equals the newest."""
        (ids,) = self._sums.nonzero()
        if len(sums := self._sums[ids]) > count:
            ids = ids[sums >= np.partition(sums, -count)[-count]]
        return set(ids[self._sums[ids].argsort(kind="stable")[-count:]].tolist())

    def of(self, ids: Iterable[int]) -> dict[int, float]:
        at, end = self._sums.item, len(self._sums)
        return {key: at(key) if key < end else 0.0 for key in ids}
