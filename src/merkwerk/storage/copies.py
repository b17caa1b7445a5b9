"""Copies of a database that others are using."""

import sqlite3
from contextlib import closing
from pathlib import Path

from merkwerk.errors import StorageError
from merkwerk.storage import files
from merkwerk.storage.locks import LOCK_TIMEOUT_SECONDS
from merkwerk.storage.migrations import MIGRATIONS


def copy_database(source: Path, target: Path) -> None:
    """One consistent state. Processes that have the target open see the new content."""
    if not target.exists():
        target.touch(files.PRIVATE_FILE)
    try:
        with closing(_connect(source)) as old, closing(_connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        raise StorageError(f"Cannot copy {source.name}: {error}.") from error


def require_usable(path: Path) -> None:
    try:
        with closing(_connect(path)) as database:
            verdict = database.execute("PRAGMA quick_check").fetchone()[0]
            version = database.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.Error as error:
        verdict, version = str(error), 0
    if verdict != "ok":
        raise StorageError(f"The database {path.name} in it is damaged: {verdict}")
    if version > len(MIGRATIONS):
        raise StorageError("It was made by a newer Merkwerk. Upgrade this one.")


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)
