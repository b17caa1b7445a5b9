"""The one SQLite database of a home. No memory lives only here, so it can always be rebuilt."""

import contextlib
import functools
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from merkwerk.errors import StorageError
from merkwerk.storage import files
from merkwerk.storage.locks import LOCK_TIMEOUT_SECONDS, ProcessLock
from merkwerk.storage.migrations import MIGRATIONS

log = logging.getLogger(__name__)

_CACHE_KIB = 12_000
_BULK_CACHE_KIB = 64_000
_OLDEST_SQLITE = (3, 35)

P = ParamSpec("P")
T = TypeVar("T")


class Database:
    """One connection, used by one thread at a time, opened on first use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._thread_lock = threading.RLock()
        self._setup_lock = ProcessLock(path.with_name(path.name + ".lock"))
        self._open: sqlite3.Connection | None = None
        self._inode = 0
        self._running = False
        self.on_open: Callable[[], None] = lambda: None

    def run(self, work: Callable[[], T]) -> T:
        """Do one operation: alone in this process, on a sound database, with plain errors."""
        with self._thread_lock:
            if self._running:
                return work()
            self._running = True
            try:
                return self._run_or_rebuild(work)
            except OSError as error:
                where = f"{error.filename}: " if error.filename else ""
                raise StorageError(f"{where}{error.strerror or error}.") from error
            except sqlite3.Error as error:
                raise StorageError(f"{self.path}: {error}.") from error
            finally:
                self._running = False

    def execute(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def attempt(self, sql: str, *values: object) -> None:
        """For a write that is nice to have."""
        with contextlib.suppress(sqlite3.OperationalError):
            self.execute(sql, *values)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, rows)

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self._connection.execute(sql, values).fetchall()
        return rows[0][0] if rows else None

    def reading(self) -> contextlib.AbstractContextManager[None]:
        """One consistent view, whatever other processes write meanwhile."""
        return self._transaction("BEGIN")

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN IMMEDIATE")

    @contextlib.contextmanager
    def trial(self) -> Iterator[None]:
        """Changes that only this block sees."""
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
        finally:
            self._connection.rollback()

    @contextlib.contextmanager
    def bulk(self) -> Iterator[None]:
        """Lend SQLite more memory while a whole file is indexed."""
        self.execute(f"PRAGMA cache_size = -{_BULK_CACHE_KIB}")
        try:
            yield
        finally:
            self.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")

    def close(self) -> None:
        with self._thread_lock:
            if self._open:
                self._open.close()
                self._open = None

    @property
    def _connection(self) -> sqlite3.Connection:
        assert self._open, "the database is used outside an operation"
        return self._open

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        connection = self._connection
        if connection.in_transaction:
            yield
            return
        connection.execute(begin)
        try:
            yield
            connection.commit()
        except BaseException:
            connection.rollback()
            raise

    def _run_or_rebuild(self, work: Callable[[], T]) -> T:
        try:
            self._connect()
            return work()
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            # SQLite checks no page that holds only text, so there the decoder notices first.
            garbled = str(error).startswith("Could not decode to UTF-8")
            if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) and not garbled:
                raise
            self._set_aside(error)
        self._connect()
        return work()

    def _connect(self) -> None:
        """Open the database, and again if someone has deleted or replaced it."""
        if self._open and files.Signature.of(self.path).inode == self._inode:
            return
        self.close()
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StorageError(f"SQLite {sqlite3.sqlite_version} is too old; 3.35 is needed.")
        files.make_folder(self.path.parent)
        writable = os.access(self.path.parent, os.W_OK)
        if not writable:
            log.warning("%s is read-only: the index is kept in memory.", self.path.parent)
        elif not self.path.exists():
            self._create()
        self._inode = files.Signature.of(self.path).inode
        self._open = sqlite3.connect(
            self.path if writable else ":memory:",
            timeout=LOCK_TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            self._prepare(self._setup_lock.held() if writable else contextlib.nullcontext())
            self.on_open()
        except BaseException:
            self.close()
            raise

    def _create(self) -> None:
        with self._setup_lock.held():
            if not self.path.exists():
                # The log of a deleted database must not be applied to the new one.
                for suffix in ("-wal", "-shm"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                self.path.touch(files.PRIVATE_FILE)

    def _prepare(self, setup_lock: contextlib.AbstractContextManager[None]) -> None:
        # SQLite's own lower() knows ASCII only.
        self._connection.create_function("lowercase", 1, str.lower, deterministic=True)
        # Durability comes from the files; after a power cut the database catches up with them.
        self.execute("PRAGMA synchronous = NORMAL")
        self.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        self.execute("PRAGMA journal_size_limit = 16000000").fetchall()
        if self.value("PRAGMA user_version") != len(MIGRATIONS):
            with setup_lock:
                self._migrate()

    def _migrate(self) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise StorageError(f"{self.path} was made by a newer Merkwerk. Upgrade this one.")
        self.value("PRAGMA journal_mode = WAL")
        steps = "".join(MIGRATIONS[version:])
        self._connection.executescript(
            f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {len(MIGRATIONS)}; COMMIT;"
        )

    def _set_aside(self, error: Exception) -> None:
        self.close()
        with self._setup_lock.held():
            if files.Signature.of(self.path).inode != self._inode:
                return  # another process was faster
            aside = Path(f"{self.path}.corrupt-{time.strftime('%Y%m%d-%H%M%S')}")
            self.path.replace(aside)
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self.path}-wal").replace(f"{aside}-wal")
        log.warning(
            "The database was damaged (%s) and is now at %s. The index is rebuilt from your "
            "files; history, tokens and snapshots start anew.",
            error,
            aside,
        )


class _HasDatabase(Protocol):
    @property
    def database(self) -> Database: ...


S = TypeVar("S", bound=_HasDatabase)


def operation(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """Run the method through `Database.run`."""

    @functools.wraps(method)
    def run(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.database.run(lambda: method(self, *args, **kwargs))

    return run
