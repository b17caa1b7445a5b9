"""When the checkpoint of a large graph runs."""

import threading
import time
from collections.abc import Callable

QUIET_SECONDS = 0.5
LONGEST_DELAY_SECONDS = 25.0
RETRY_SECONDS = 5.0


class Scheduler:
    """Runs the work in a thread once writes pause, and now and then if they never do."""

    def __init__(self, work: Callable[[], bool]) -> None:
        """The work returns False if it must be tried again."""
        self._work = work
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._due: float | None = None
        self._deadline = 0.0
        self._closed = False

    def request(self, delay_seconds: float = QUIET_SECONDS) -> None:
        with self._changed:
            now = time.monotonic()
            if self._due is None:
                self._deadline = now + LONGEST_DELAY_SECONDS
                self._changed.notify()
            self._due = min(now + delay_seconds, self._deadline)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="checkpoint", daemon=True)
                self._thread.start()

    def close(self) -> None:
        """Wait for work that has begun, and drop what is only planned."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join()

    def _run(self) -> None:
        while self._wait_until_due():
            if not self._work():
                self.request(RETRY_SECONDS)

    def _wait_until_due(self) -> bool:
        with self._changed:
            while not self._closed:
                if self._due is None:
                    self._changed.wait()
                elif (left := self._due - time.monotonic()) > 0:
                    self._changed.wait(min(left, QUIET_SECONDS))
                else:
                    self._due = None
                    return True
            return False
