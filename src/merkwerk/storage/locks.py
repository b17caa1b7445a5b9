"""Locks between processes. The system frees them when their holder dies."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from merkwerk.errors import StorageError

if TYPE_CHECKING:
    from filelock import BaseFileLock

# Long enough to wait for another process that is indexing a very large file.
LOCK_TIMEOUT_SECONDS = 120


class ProcessLock:
    """Re-entrant. Threads take the database's lock first, so only one at a time gets here."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock: BaseFileLock | None = None

    @contextlib.contextmanager
    def if_free(self) -> Iterator[bool]:
        """Yields whether it was taken."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self.held(0))
            except StorageError:
                yield False
            else:
                yield True

    @contextlib.contextmanager
    def held(self, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> Iterator[None]:
        from filelock import FileLock, Timeout  # slow to import, and most reads need no lock

        if self._lock is None:
            self._lock = FileLock(self._path, thread_local=False)
        try:
            self._lock.acquire(timeout_seconds, poll_interval=0.002)
        except Timeout as error:
            raise StorageError(
                f"Another process has held {self._path} for {timeout_seconds} seconds. "
                "Try again, or end that process."
            ) from error
        try:
            yield
        finally:
            self._lock.release()
