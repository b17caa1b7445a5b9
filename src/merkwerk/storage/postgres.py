"""PostgreSQL, with a deadline on every statement and only what a transaction pooler passes on."""

import asyncio
import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from merkwerk.errors import BadSetting, StorageError
from merkwerk.storage.locks import Busy

if TYPE_CHECKING:
    import psycopg
    from psycopg.pq.abc import PGconn

    Connection = psycopg.Connection[Any]

QUICK_SECONDS, SLOW_SECONDS = 5.0, 120.0
# A process that was stopped loses its locks after so long. One that works says so in between.
_ABANDONED_SECONDS, _HEARTBEAT_SECONDS = 6, 1.5
_MOST_CONNECTIONS = 10
_WAIT_FOR_A_CONNECTION_SECONDS = 2.0
_REST_SECONDS, _GLANCE_SECONDS = 0.5, 1.0
# The pool renews an old connection only when it comes back.
_SPARE_SECONDS = 300
_URL = "MERKWERK_DATABASE_URL"
_OPTIONS = {"connect_timeout": "3", "tcp_user_timeout": "5000", "application_name": "merkwerk"}
# The driver's own words may quote the address, and so the password.
_REASONS = {
    "authentication failed": "the user or password is wrong",
    "no password supplied": "it wants a password",
    "pg_hba.conf": "it does not let this user in from here",
    "does not exist": "there is no such database or user",
    "no such": "there is no such database or user",
    "permission denied": "this user may not use that database",
    "resolve": "its host is unknown",
    "translate host": "its host is unknown",
    "ssl": "TLS could not be set up",
    "refused": "nothing listens at that address",
    "timeout": "it does not answer",
}


class Away(StorageError):
    code = "database-away"

    def __init__(self, consequence: str = "nothing was done") -> None:
        super().__init__(f"The database cannot be reached, so {consequence}. Try again shortly.")


class Transaction:
    """An open transaction. One thread uses it, and a second only sends its heartbeat."""

    def __init__(self, owner: "Postgres", connection: "Connection") -> None:
        self._owner, self._connection, self._turn = owner, connection, threading.Lock()
        self._used, self._is_over = time.monotonic(), False

    def rows(self, sql: str, *values: object, seconds: float = QUICK_SECONDS) -> list[Any]:
        with self._turn:
            try:
                return self._owner.execute(self._connection, sql, values, seconds)
            finally:
                self._used = time.monotonic()

    def end(self, statement: str) -> None:
        with self._turn:
            self._is_over = True
            cursor = self._owner.cursor(self._connection, statement, (), SLOW_SECONDS / 4)
        if cursor.statusmessage != statement:  # a failed transaction answers COMMIT with ROLLBACK
            raise Away

    def beat(self) -> None:
        if time.monotonic() - self._used > _HEARTBEAT_SECONDS and self._turn.acquire(False):
            with contextlib.ExitStack() as stack, contextlib.suppress(StorageError):
                stack.callback(self._turn.release)
                if not self._is_over:
                    self._owner.execute(self._connection, "SELECT 1", (), QUICK_SECONDS)


class Postgres:
    def __init__(self, url: str) -> None:
        """Raises BadSetting, in one line without the password, unless it can connect."""
        try:
            import psycopg
            from psycopg_pool import ConnectionPool
        except ImportError:
            advice = "Install it with: pip install 'merkwerk[postgres]'"
            raise BadSetting(f"{_URL} needs PostgreSQL's driver. {advice}") from None
        logging.getLogger("psycopg").setLevel(logging.CRITICAL)
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
            options: dict[str, Any] = {k: v for k, v in _OPTIONS.items() if k not in given}
            options |= {"autocommit": True, "prepare_threshold": None, "client_encoding": "utf8"}
            psycopg.connect(url, **options).close()
        except (psycopg.Error, ValueError) as error:
            said = str(error).lower()
            reason = next((r for cue, r in _REASONS.items() if cue in said), "it is malformed")
            raise BadSetting(f"Cannot connect to {_URL}: {reason}.") from None
        self._errors = psycopg.errors
        self._pool = ConnectionPool(
            url, kwargs=options, min_size=1, max_size=_MOST_CONNECTIONS, open=True,
            timeout=_WAIT_FOR_A_CONNECTION_SECONDS, reconnect_timeout=1,
        )  # fmt: skip
        self._deadlines: dict[Connection, float] = {}
        self._open: set[Transaction] = set()
        self._spare: list[Connection] = []
        """The connection that `glance` keeps out of the pool, while it is idle."""
        self._wants_spare = threading.Semaphore(0)
        self._spare_until = 0.0
        """When `glance` gives its connection back. 0 while it neither has nor wants one."""
        self._closed, self._rests_until = threading.Event(), 0.0
        for work in (self._cut_late_ones, self._keep_alive):
            threading.Thread(target=work, name="postgres", daemon=True).start()

    def rows(self, sql: str, *values: object, seconds: float = QUICK_SECONDS) -> list[Any]:
        """Run one statement outside a transaction. It may be sent twice, so that must be safe."""
        with self._begun(sql, values, seconds) as (_, rows):
            return rows

    async def glance(self, sql: bytes, *values: bytes) -> bytes | None:
        """One value, asked from the event loop. That costs half of what a thread and the pool do.

        None proves nothing, and the caller then asks with `rows`, which also explains failures.
        """
        if not self._spare:
            if not self._spare_until and os.name != "nt":  # whose event loop watches no socket
                self._spare_until = time.monotonic() + _SPARE_SECONDS
                self._wants_spare.release()
            return None
        connection, is_sound = self._spare.pop(), False
        self._deadlines[connection] = time.monotonic() + _GLANCE_SECONDS
        try:
            with contextlib.suppress(self._errors.Error):
                value, is_sound = await _first_value(connection.pgconn, sql, values), True
                return value
            return None
        finally:
            del self._deadlines[connection]
            if not is_sound:
                connection.close()
            if is_sound and time.monotonic() < self._spare_until:
                self._spare.append(connection)
            else:
                self._pool.putconn(connection)
                self._spare_until = 0.0

    @contextlib.contextmanager
    def transaction(
        self, first: str = "SELECT 1", *values: str, wait: float = QUICK_SECONDS
    ) -> Iterator[tuple[Transaction, list[Any]]]:
        """Also yields the rows of a first statement, which raises Busy after waiting for a lock."""
        from psycopg import sql

        begin = (
            f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{_ABANDONED_SECONDS}s';"
            f" SET LOCAL lock_timeout = {wait * 1000:.0f}; "
        )
        # Without parameters, all of it takes one round trip.
        statements = begin + first % tuple(sql.Literal(value).as_string() for value in values)
        with self._begun(statements, (), wait + QUICK_SECONDS) as (connection, rows):
            self._open.add(transaction := Transaction(self, connection))
            try:
                yield transaction, rows
            except BaseException:
                with contextlib.suppress(StorageError):
                    transaction.end("ROLLBACK")
                raise
            else:
                try:
                    transaction.end("COMMIT")
                except Away:
                    raise Away("the change may or may not have been stored") from None
            finally:
                self._open.discard(transaction)

    def execute(
        self, connection: "Connection", sql: str, values: Sequence[object], seconds: float
    ) -> list[Any]:
        cursor = self.cursor(connection, sql, values, seconds)
        while cursor.nextset():
            pass
        return [] if cursor.rownumber is None else cursor.fetchall()

    def cursor(
        self, connection: "Connection", sql: str, values: Sequence[object], seconds: float
    ) -> "psycopg.Cursor[Any]":
        errors = self._errors
        self._deadlines[connection] = time.monotonic() + seconds
        try:
            # No pipeline: a process that is stopped inside one would keep its locks for ever.
            return connection.execute(sql, values or None, binary=bool(values))
        except (errors.LockNotAvailable, errors.DeadlockDetected):
            raise Busy("Another process keeps writing, so nothing was done. Try again.") from None
        except errors.Error as error:
            if connection.closed or (error.sqlstate or "08").startswith(("08", "57P")):
                connection.close()
                raise Away from None
            # The primary message has no row's content.
            raise StorageError(f"The database refuses: {error.diag.message_primary}.") from None
        finally:
            self._deadlines.pop(connection, None)

    def close(self) -> None:
        self._closed.set()
        self._pool.close(timeout=0)
        for connection in self._spare:
            connection.close()

    @contextlib.contextmanager
    def _begun(
        self, sql: str, values: Sequence[object], seconds: float
    ) -> Iterator[tuple["Connection", list[Any]]]:
        """After a restart of the database, each pooled connection fails once, and at once."""
        began = time.monotonic()
        while True:
            with self._connection() as connection:
                try:
                    rows = self.execute(connection, sql, values, seconds)
                except Away:
                    if time.monotonic() - began < 1:
                        continue
                    self._rests_until = time.monotonic() + _REST_SECONDS
                    raise
                yield connection, rows
                return

    @contextlib.contextmanager
    def _connection(self) -> Iterator["Connection"]:
        """While the database is away, those in a queue must not each wait for it in turn."""
        if time.monotonic() < self._rests_until:
            raise Away
        try:
            connection = self._pool.getconn()
        except self._errors.Error:
            self._rests_until = time.monotonic() + _REST_SECONDS
            raise Away from None
        try:
            yield connection
        finally:
            if not connection.closed and connection.info.transaction_status:
                with contextlib.suppress(StorageError):
                    self.cursor(connection, "ROLLBACK", (), QUICK_SECONDS)
            if not connection.closed and self._wants_spare.acquire(blocking=False):
                self._spare.append(connection)
            else:
                self._pool.putconn(connection)

    def _cut_late_ones(self) -> None:
        """A pooler, or a server that hangs, may accept a statement and never answer it."""
        while not self._closed.wait(0.5):
            for connection, deadline in self._deadlines.copy().items():
                if time.monotonic() > deadline:
                    with (
                        contextlib.suppress(OSError, self._errors.Error),
                        socket.socket(fileno=os.dup(connection.fileno())) as same,
                    ):
                        same.shutdown(socket.SHUT_RDWR)

    def _keep_alive(self) -> None:
        while not self._closed.wait(0.5):
            for transaction in self._open.copy():
                transaction.beat()


async def _first_value(wire: "PGconn", sql: bytes, values: Sequence[bytes]) -> bytes | None:
    """Send a short statement and read all of its answer, without blocking the event loop."""
    loop, readable, descriptor = asyncio.get_running_loop(), asyncio.Event(), wire.socket
    wire.send_query_params(sql, values)
    loop.add_reader(descriptor, readable.set)
    try:
        value = None
        while True:
            while wire.is_busy():
                await readable.wait()
                readable.clear()
                wire.consume_input()
            if not (result := wire.get_result()):
                return value
            value = result.get_value(0, 0) if result.ntuples else None
    finally:
        loop.remove_reader(descriptor)
