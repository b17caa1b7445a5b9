"""Reading a small index ahead of the searches, which would else analyse each item they meet."""

import contextlib
import functools
from collections.abc import Iterator

from merkwerk.errors import MerkwerkError
from merkwerk.search import ranking, versions
from merkwerk.search.index import MOST_KEPT, Index

# A call that comes meanwhile waits for the end of a step.
_ITEMS_IN_A_STEP = 16


def reading_ahead(index: Index) -> Iterator[None]:
    """Does one short operation for each step that is taken, and none before the first."""
    database = index.database
    with contextlib.suppress(MerkwerkError):  # the next call gets the reason
        select = "SELECT item FROM vectors LIMIT ?"
        ids = [key for (key,) in database.run(lambda: database.rows(select, MOST_KEPT))]
        if len(ids) == MOST_KEPT:  # they would crowd each other out
            return
        for start in range(0, len(ids), _ITEMS_IN_A_STEP):
            yield
            database.run(functools.partial(_read, index, ids[start : start + _ITEMS_IN_A_STEP]))


def _read(index: Index, ids: list[int]) -> None:
    with index.database.reading():
        items = index.seen(ids)
        ranking.prepare(index, items)
    versions.prepare(items)
