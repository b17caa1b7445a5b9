"""Locks between processes. The system frees them when their holder dies."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from merkwerk.errors import StorageError

if TYPE_CHECKING:
    from filelock import BaseFileLock

# Long enough to wait for another process that is indexing a very large file.
LOCK_TIMEOUT_SECONDS = 120
READER_PATIENCE_SECONDS = 0.5
"""An ordinary write is over by then. A reader goes on without a writer that takes longer."""
_POLL_SECONDS = 0.002


class Busy(StorageError):
    code = "busy"


class ProcessLock:
    """A re-entrant lock on a file. Only one thread of a process may use it at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: BaseFileLock | None = None

    def take(self, stack: ExitStack) -> bool:
        """Hold the lock until the stack closes, if it is free now."""
        from filelock import FileLock, Timeout  # slow to import, and most reads need no lock

        self._lock = self._lock or FileLock(self.path, thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        stack.callback(self._lock.release)
        return True

    def held(self, seconds: float = LOCK_TIMEOUT_SECONDS) -> AbstractContextManager[None]:
        return holding([self], seconds)


@contextmanager
def holding(
    locks: Sequence[ProcessLock], seconds: float, pause: Callable[[float], object] = time.sleep
) -> Iterator[None]:
    """Take all of the locks. While it waits it holds none, so no order can deadlock."""
    deadline = time.monotonic() + seconds
    while True:
        with ExitStack() as stack:
            if not (busy := next((lock for lock in locks if not lock.take(stack)), None)):
                yield
                return
        if time.monotonic() >= deadline:
            remedy = "It may be indexing a large file. Try again, or end that process."
            raise Busy(f"Another process keeps holding {busy.path}. {remedy}")
        pause(_POLL_SECONDS)
