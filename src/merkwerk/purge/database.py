"""The database file: its rows, and the places where SQLite keeps what was deleted."""

import functools
import glob
from collections.abc import Iterator
from pathlib import Path

from merkwerk.errors import StorageError
from merkwerk.journal.changes import Change
from merkwerk.memory.home import Home
from merkwerk.purge import tables
from merkwerk.purge.needle import Needle
from merkwerk.purge.report import Finding
from merkwerk.purge.step import Step
from merkwerk.text import counted


def steps(home: Home, needle: Needle, change: Change) -> Iterator[Step]:
    yield from damaged_copies(home.database.path, needle)
    find = functools.partial(_find, home, needle)
    yield Step([home.settings.home], find, functools.partial(_erase, home, needle, change))


def damaged_copies(path: Path, needle: Needle) -> Iterator[Step]:
    for damaged in sorted(path.parent.glob(f"{glob.escape(path.name)}.corrupt-*")):
        yield _damaged(damaged, needle)


def _damaged(path: Path, needle: Needle) -> Step:
    """Always deleted: the text may be there as stems, or split over two pages."""
    finding = needle.finding(path, "damaged database, which cannot be searched")
    return Step([], lambda: [finding], lambda: path.unlink(missing_ok=True))


def _find(home: Home, needle: Needle) -> Iterator[Finding]:
    for label, count in tables.counts(home.index, needle):
        yield needle.finding(home.database.path, counted(count, label))


def _erase(home: Home, needle: Needle, change: Change) -> None:
    database = home.database
    with database.bulk(), database.writing():
        home.history.record(change, "graph", "", [])
        tables.sweep(home.index, needle)
        home.index.rebuild_terms()
    database.execute("VACUUM")
    if database.value("PRAGMA wal_checkpoint(TRUNCATE)"):
        raise StorageError(
            f"Another program keeps reading {database.path}. End it and purge again."
        )
