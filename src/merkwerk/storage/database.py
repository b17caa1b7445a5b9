"""A SQLite database that is opened on use, and started anew if it is damaged or gone."""

import contextlib
import functools
import logging
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from merkwerk.errors import StorageError
from merkwerk.storage import courtesy, files
from merkwerk.storage.locks import LOCK_TIMEOUT_SECONDS, READER_PATIENCE_SECONDS, ProcessLock

log = logging.getLogger(__name__)

VERSION = 11
"""Format 1 counted up to 10, and refuses any file with a higher number."""
_CACHE_KIB = 12_000
_BULK_CACHE_KIB = 64_000
# After each step of SQLite, a thread waits this long for an interpreter that is busy.
_BULK_SWITCH_SECONDS = 0.0002
_OLDEST_SQLITE = (3, 35)

P = ParamSpec("P")
T = TypeVar("T")


class Database:
    """One connection, used by one thread at a time."""

    def __init__(
        self,
        path: Path,
        schema: str,
        before_open: Callable[[], None] = lambda: None,
        on_loss: Callable[[str], None] | None = None,
    ) -> None:
        """Without `on_loss`, which hears what became of it, the database is only a cache."""
        self.path = path
        self.on_open: Callable[[], None] = lambda: None
        self.runner: int | None = None
        """The thread whose operation is running."""
        self.began = 0.0
        """When the running operation did, by `time.monotonic`."""
        self.epoch = 0
        """Grows whenever rows that were read may have been taken back or replaced."""
        self.was_remade = False
        """Set whenever its file is made, and so also after a loss."""
        self._schema, self._before_open, self._on_loss = schema, before_open, on_loss
        self._turn = threading.RLock()
        self._woken = threading.Condition(self._turn)
        self._setup_lock = ProcessLock(path.with_name(path.name + ".lock"))
        self._marker = path.with_name(f".has-{path.stem}")
        self._open: sqlite3.Connection | None = None
        self._inode = 0
        self._contended = self._is_in_block = False
        self._version: int | None = None
        """What other processes have written cannot change inside `reading` or `writing`."""
        self._loss: str | None = None

    def run(self, work: Callable[[], T]) -> T:
        """Do one operation: alone in this process, on a sound database, with plain errors."""
        if self.runner == (me := threading.get_ident()):
            return work()
        if not self._turn.acquire(blocking=False):
            courtesy.must_wait()
            self._turn.acquire()
        self.runner, self.began = me, time.monotonic()
        try:
            return self._run_or_rebuild(work)
        except (OSError, sqlite3.Error) as error:
            raise self._plain(error) from error
        finally:
            self.runner = None
            self._turn.release()

    def peek(self, sql: str, *values: object) -> list[Any]:
        """Rows for an event loop, which must not wait. None come unless they are at hand."""
        if not self._turn.acquire(blocking=False):
            return []
        try:
            return self.rows(sql, *values) if self._is_connected() else []
        except (OSError, sqlite3.Error):  # an operation would explain it or mend it
            return []
        finally:
            self._turn.release()

    def pause(self, seconds: float) -> None:
        """Inside an operation but outside a transaction, let other threads' operations in."""
        courtesy.must_wait()
        self.runner, began = None, self.began
        try:
            self._woken.wait(seconds)
        finally:
            self.runner, self.began = threading.get_ident(), began
        self._connect()

    def wake(self) -> None:
        """End any pause early."""
        with self._turn:
            self._woken.notify_all()

    def execute(self, sql: str, *values: object) -> sqlite3.Cursor:
        courtesy.make_way()
        return self._connection.execute(sql, values)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, courtesy.politely(rows))

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def revision(self) -> object:
        """Differs after any change, by this process or another, and after a rollback."""
        version = self._version or self.value("PRAGMA data_version")
        if self._is_in_block:
            self._version = version
        return self.epoch, self._connection.total_changes, version

    def reading(self) -> contextlib.AbstractContextManager[None]:
        """One consistent view, whatever other processes write meanwhile."""
        return self._transaction("BEGIN")

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN IMMEDIATE")

    @contextlib.contextmanager
    def writing_if_free(self) -> Iterator[bool]:
        """Yields whether it may write. This is how a reader stores what is nice to have."""
        if self._connection.in_transaction:
            yield True
        elif self._begin_if_free():
            with self._connection:
                yield True
        else:
            yield False

    @contextlib.contextmanager
    def trial(self) -> Iterator[None]:
        """Changes that only this block sees. Beside a slow writer it works on a copy."""
        shared = self._connection
        with contextlib.ExitStack() as stack:
            if not self._begin_if_free():
                self._open = stack.enter_context(contextlib.closing(_connect("")))
                stack.callback(setattr, self, "_open", shared)
                shared.backup(self._open)
                self.execute("BEGIN")
            stack.callback(self._connection.rollback)
            self.epoch += self._open is not shared
            try:
                yield
            finally:
                self.epoch += 1

    @contextlib.contextmanager
    def bulk(self) -> Iterator[None]:
        """While a whole file is indexed, lend SQLite more memory and let other threads in soon."""
        self.execute(f"PRAGMA cache_size = -{_BULK_CACHE_KIB}")
        usual = sys.getswitchinterval()
        if is_slower := usual > _BULK_SWITCH_SECONDS:
            sys.setswitchinterval(_BULK_SWITCH_SECONDS)
        try:
            yield
        finally:
            if is_slower:
                sys.setswitchinterval(usual)
            self.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")

    def copy_to(self, target: Path) -> None:
        """Write one consistent state, while others go on using the database."""
        target.touch(files.PRIVATE_FILE)
        with contextlib.closing(sqlite3.connect(target)) as copy:
            self.run(lambda: self._connection.backup(copy))

    def check(self) -> None:
        """Read every page, so that damage is met now."""

        def check() -> None:
            if (verdict := self.value("PRAGMA quick_check(1)")) != "ok":
                raise _Damaged(verdict)

        self.run(check)

    def was_made(self) -> bool:
        """Whether there has been such a database, so that its absence is a loss."""
        return self._marker.exists()

    def is_gone(self) -> bool:
        """Whether its file was deleted while it was open."""
        return bool(self._inode) and not self.path.exists()

    def scrub(self) -> None:
        """Leave nothing of deleted rows in the free pages or the log."""
        self.execute("VACUUM")
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise StorageError(f"Another program keeps reading {self.path}. End it and try again.")

    def replace(self, new: Path | None, old: Path | None = None) -> None:
        """Put another file in its place, or none, and move this one to `old` or delete it.

        Other processes notice at their next operation.
        """
        with self._turn, self._plain_errors(), self._setup_lock.held():
            self.close()
            for suffix in ("", "-wal", "-shm"):
                with contextlib.suppress(FileNotFoundError):
                    path = Path(f"{self.path}{suffix}")
                    path.replace(f"{old}{suffix}") if old and suffix != "-shm" else path.unlink()
            if new:
                files.rename(new, self.path)
            if self.runner:
                self._connect()

    def close(self) -> None:
        with self._turn:
            if self._open:
                self.epoch += 1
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
        self._is_in_block = True
        try:
            with connection:  # commits, or rolls back if the block or the commit fails
                yield
        except BaseException:
            self.epoch += begin != "BEGIN"
            raise
        finally:
            self._is_in_block, self._version = False, None

    def _begin_if_free(self) -> bool:
        patience = 0 if self._contended else READER_PATIENCE_SECONDS
        self.rows(f"PRAGMA busy_timeout = {patience * 1000:.0f}")
        try:
            self.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        finally:
            self.rows(f"PRAGMA busy_timeout = {LOCK_TIMEOUT_SECONDS * 1000}")
        self._contended = not self._connection.in_transaction
        return not self._contended

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise self._plain(error) from error

    def _plain(self, error: OSError | sqlite3.Error) -> StorageError:
        if isinstance(error, OSError):
            return files.explained(error)
        return StorageError(f"{self.path}: {error}.")

    def _run_or_rebuild(self, work: Callable[[], T]) -> T:
        try:
            self._connect()
            return work()
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            self._set_aside(error)
        self._connect()
        return work()

    def _is_connected(self) -> bool:
        return bool(self._open) and files.Signature.of(self.path).inode == self._inode

    def _connect(self) -> None:
        """Open the database, and again if someone has deleted or replaced it."""
        if self._is_connected():
            return
        self.close()
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StorageError(f"SQLite {sqlite3.sqlite_version} is too old; 3.35 is needed.")
        files.make_folder(self.path.parent)
        if writable := os.access(self.path.parent, os.W_OK):
            self._before_open()
            if not self.path.exists():
                self._create()
        elif not self._on_loss:
            log.warning("%s is read-only: the index is kept in memory.", self.path.parent)
        self._inode = files.Signature.of(self.path).inode
        self._open = _connect(self.path if writable else ":memory:")
        try:
            if self.value("PRAGMA user_version") != VERSION:
                with self._setup_lock.held() if writable else contextlib.nullcontext():
                    self._migrate(writable)
            self.on_open()
            if writable and self._on_loss and not self.was_made():
                self._marker.touch(files.PRIVATE_FILE)
        except BaseException:
            self.close()
            raise
        if self._loss and self._on_loss:
            loss, self._loss = self._loss, None
            self._on_loss(loss)

    def _create(self) -> None:
        with self._setup_lock.held():
            if not self.path.exists():
                if self.was_made():
                    self._loss = self._loss or f"{self.path.name} was deleted"
                # The log of a deleted database must not be applied to the new one.
                for suffix in ("-wal", "-shm"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                self.path.touch(files.PRIVATE_FILE)
                self.was_remade = True

    def _migrate(self, writable: bool) -> None:
        version = self.value("PRAGMA user_version")
        if version > VERSION:
            raise StorageError(f"{self.path} was made by a newer Merkwerk. Upgrade this one.")
        if 0 < version < VERSION and not self._on_loss:
            self.replace(None)
        elif version < VERSION:
            if writable and self.was_made():
                self._loss = self._loss or f"{self.path.name} was emptied"
            self.value("PRAGMA journal_mode = WAL")
            self._connection.executescript(
                f"BEGIN IMMEDIATE; {self._schema} PRAGMA user_version = {VERSION}; COMMIT;"
            )

    def _set_aside(self, error: Exception) -> None:
        self.close()
        with self._setup_lock.held():
            if files.Signature.of(self.path).inode == self._inode:  # or another process was faster
                aside = Path(f"{self.path}.corrupt-{time.strftime('%Y%m%d-%H%M%S')}")
                self._loss = f"{self.path.name} was damaged and is now {aside.name}"
                log.warning("%s was damaged (%s) and starts anew.", self.path, error)
                self.replace(None, aside if self._on_loss else None)


def run_together(databases: Sequence[Database], work: Callable[[], T]) -> T:
    """One operation on all of them. After damage it fails, and each is sound for the next."""

    def guarded() -> T:
        try:
            return work()
        except sqlite3.DatabaseError as error:
            if len(databases) == 1 or not is_damage(error):
                raise
            raise _Suspect(f"A database is damaged: {error}.") from error

    run = functools.reduce(lambda inner, d: functools.partial(d.run, inner), databases, guarded)
    try:
        return run()
    except _Suspect:  # SQLite does not say which
        for database in databases:
            database.check()
        raise


class _Suspect(StorageError):
    pass


class _Damaged(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # SQLite checks no page that holds only text, so there the decoder notices first.
    garbled = str(error).startswith("Could not decode to UTF-8")
    return garbled or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _connect(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    # SQLite's own lower() knows ASCII only.
    connection.create_function("lowercase", 1, str.lower, deterministic=True)
    # Durability comes from the files; after a power cut the databases catch up with them.
    connection.executescript(
        f"PRAGMA synchronous = {'NORMAL' if files.is_syncing() else 'OFF'};"
        f" PRAGMA cache_size = -{_CACHE_KIB};"
        " PRAGMA journal_size_limit = 16000000;"
    )
    return connection


class _HasDatabase(Protocol):
    @property
    def database(self) -> Database: ...


S = TypeVar("S", bound=_HasDatabase)


def operation(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """Run the method through `Database.run`."""

    @functools.wraps(method)
    def run(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if self.database.runner == threading.get_ident():  # a write makes a hundred such calls
            return method(self, *args, **kwargs)
        return self.database.run(lambda: method(self, *args, **kwargs))

    return run
