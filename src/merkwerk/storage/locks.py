"""Locks between processes. The system frees them when their holder dies."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from merkwerk.errors import StorageError
from merkwerk.storage import files

# Long enough to wait for another process that is indexing a very large file.
LOCK_TIMEOUT_SECONDS = 120
READER_PATIENCE_SECONDS = 0.5
"""An ordinary write is over by then. A reader goes on without a writer that takes longer."""
_POLL_SECONDS = 0.002
_FLAGS = os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)


class Busy(StorageError):
    code = "busy"


class ProcessLock:
    """A re-entrant lock on a file. Only one thread of a process may use it at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_held = False

    def take(self, stack: ExitStack) -> bool:
        """Hold the lock until the stack closes, if it is free now."""
        # Slow to import, and most reads need no lock. Its `FileLock` costs as much as a sync.
        from filelock import lock_descriptor, unlock_descriptor

        def release() -> None:
            self.is_held = False
            unlock_descriptor(descriptor)

        if not self.is_held:
            stack.callback(os.close, descriptor := self._open())
            if lock_descriptor(descriptor, blocking=False):
                self.is_held = True
                stack.callback(release)
        return self.is_held

    def held(self, seconds: float = LOCK_TIMEOUT_SECONDS) -> AbstractContextManager[None]:
        return holding([self], seconds)

    def _open(self) -> int:
        """Open the file anew, since it may have been deleted. Other users may share it."""
        try:
            return os.open(self.path, _FLAGS, 0o666)
        except FileNotFoundError:
            files.make_folder(self.path.parent)
            return os.open(self.path, _FLAGS, 0o666)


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
