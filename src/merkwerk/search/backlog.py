"""Working off the items that have no vector yet, in one process at a time."""

import contextlib
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator

from merkwerk import model as models
from merkwerk.errors import MerkwerkError
from merkwerk.search.vectors import Vectors
from merkwerk.storage.courtesy import make_way
from merkwerk.storage.locks import ProcessLock

log = logging.getLogger(__name__)

_LOOK_EVERY_SECONDS = 1.0
# Calls come in bursts, and the model would take a core from them.
_QUIET_SECONDS = 0.3
_LONGEST_PAUSE_SECONDS = 5.0
_TURN_SECONDS = 10.0
_NICENESS = 10

# For the batches of a process, or many homes with a backlog would take every core.
_one_at_a_time = threading.Lock()


def work_off(vectors: Vectors, report: Callable[[int], object] = lambda _: None) -> None:
    """Return when every item has its vector. `report` hears how many are left."""

    def go_on() -> bool:
        report(vectors.waiting())
        return True

    while vectors.model() and vectors.next_batch():
        if not _take_a_turn(vectors, go_on):
            go_on()
            time.sleep(_QUIET_SECONDS)


def _take_a_turn(vectors: Vectors, go_on: Callable[[], bool]) -> bool:
    """False if another process is at it. Each batch is stored, so a kill loses one at most."""
    path, end = vectors.database.path, time.monotonic() + _TURN_SECONDS
    with contextlib.ExitStack() as stack:
        taken = ProcessLock(path.with_name(f"{path.name}.embedding.lock")).take(stack)
        while taken and time.monotonic() < end and go_on() and vectors.model():
            if vectors.database.is_gone() or not (batch := vectors.next_batch()):
                break
            with _one_at_a_time:
                make_way()
                taken = vectors.embed(batch)
        return taken


class Embedder:
    """A server's background thread. It loads the model only when there is work for it."""

    def __init__(
        self,
        vectors: Vectors,
        download: bool,
        *others: Vectors,
        steps: Iterator[None] | None = None,
    ) -> None:
        """The `others` borrow the model, and have their turn when `vectors` lacks nothing.

        `steps` are taken once, in pauses between calls, after the model has been loaded.
        """
        self._vectors, self._all, self._steps = vectors, (vectors, *others), steps
        self._closed = threading.Event()
        self._busy = threading.Lock()
        self._last_call = time.monotonic()
        if vectors.name:
            threading.Thread(
                target=self._run, args=[download], name="embedder", daemon=True
            ).start()

    @contextlib.contextmanager
    def making_way(self) -> Iterator[None]:
        """For the time of a call, and a moment after it."""
        self._last_call = math.inf
        try:
            yield
        finally:
            self._last_call = time.monotonic()

    def close(self) -> None:
        """Waits for a batch, but not for a download."""
        self._closed.set()
        with self._busy:
            pass

    def _run(self, download: bool) -> None:
        pause = _LOOK_EVERY_SECONDS
        if sys.platform == "linux":  # elsewhere this would lower the whole process
            with contextlib.suppress(OSError):
                os.nice(_NICENESS)
        if download:
            self._download()
        while not self._closed.wait(pause):
            with self._busy:
                pause = _LOOK_EVERY_SECONDS
                try:
                    vectors = next(filter(self._has_work, self._all), None)
                    if vectors and _take_a_turn(vectors, self._wait_for_quiet):
                        pause = 0 if self._has_work(vectors) and vectors.next_batch() else pause
                    elif not vectors and self._vectors.model(wait=False):
                        pause = self._take_steps()
                except (MerkwerkError, OSError) as error:
                    log.warning("Cannot update the vectors: %s", error)
                    pause = 60

    def _has_work(self, vectors: Vectors) -> bool:
        if self._closed.is_set() or not vectors.database.path.exists():
            return False
        return vectors.is_on_this_machine() and bool(vectors.waiting())

    def _take_steps(self) -> float:
        """Returns when to come back: as soon as calls may have paused, while steps are left."""
        path, end = self._vectors.database.path, object()
        while self._steps and path.exists() and not self._closed.is_set():
            if (left := self._last_call + _QUIET_SECONDS - time.monotonic()) > 0:
                return min(left, _QUIET_SECONDS)
            if next(self._steps, end) is end:
                self._steps = None
        return _LOOK_EVERY_SECONDS

    def _wait_for_quiet(self) -> bool:
        end = time.monotonic() + _LONGEST_PAUSE_SECONDS
        while (left := min(end, self._last_call + _QUIET_SECONDS) - time.monotonic()) > 0:
            if self._closed.wait(min(left, _QUIET_SECONDS)):
                break
        return not self._closed.is_set()

    def _download(self) -> None:
        if self._vectors.is_on_this_machine():
            return
        if reason := models.why_unsupported():
            log.warning("Searching by words only, since %s.", reason)
            return
        log.warning("Fetching the model %s. Until then, search goes by words.", self._vectors.name)
        try:
            self._vectors.fetch()
        except models.ModelUnavailable as error:
            log.warning("Searching by words only. %s", error)
