"""Long indexing on a thread, so that a server answers before its client gives up."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field

from merkwerk.errors import MerkwerkError
from merkwerk.storage import locks
from merkwerk.storage.database import Database
from merkwerk.stores.protocol import Store

# Clients give up after about 60 s, and on a hook after 5. A late answer beats a partial one, and
# a slow machine takes 25 s for 100,000 entities.
SERVER_PATIENCE_SECONDS = 40.0
HOOK_PATIENCE_SECONDS = 2.0
_LOCK_POLL_SECONDS = 0.05
_SETTLING_SECONDS = 3.0


class Unready(locks.Busy):
    """A store is still being indexed. A read that has room for a notice may go on without it."""

    def __init__(self, store: Store, consequence: str) -> None:
        super().__init__(
            f"{store.name} is still being indexed, so {consequence}. "
            "That goes on by itself. Try again in a minute."
        )


@dataclass(frozen=True)
class _Job:
    asked: float
    """The time at which the call that started this job began."""
    outcome: Future[None] = field(default_factory=Future)
    ended: threading.Event = field(default_factory=threading.Event)


class Background:
    """The indexing jobs of a home.

    Each job opens the home anew, so to all others it is one more process that holds the lock.
    """

    def __init__(self, database: Database, twin_of: Callable[[Store], Store]) -> None:
        self.patience: float | None = None
        """The seconds that a call may spend waiting. With None it does all indexing itself."""
        self._database, self._twin_of = database, twin_of
        self._jobs: dict[Store, _Job] = {}
        self._closed = threading.Event()
        self._settling: threading.Event | None = None
        """The end of the job that was last to have its outcome under the lock."""

    def seconds_left(self) -> float:
        """Calls share the patience while a job runs, or those in a queue would add theirs up."""
        if self.patience is None:
            return math.inf
        running = (job.asked for job in self._jobs.values() if not job.outcome.done())
        return min([self._database.began, *running]) + self.patience - time.monotonic()

    def start(self, stores: Iterable[Store]) -> None:
        for store in stores:
            if store not in self._jobs:
                self._jobs[store] = job = _Job(self._database.began)
                job.outcome.add_done_callback(lambda _: self._database.wake())
                work = self._twin_of(store), job
                threading.Thread(target=self._run, args=work, name="indexer", daemon=True).start()

    def has_job(self, store: Store) -> bool:
        return store in self._jobs

    def unfinished(self, stores: Collection[Store], seconds: float) -> Store | None:
        """Wait for these stores' jobs, and name one that runs on. Raises what a job failed with."""
        if not self._jobs:
            return None
        deadline = time.monotonic() + min(seconds, self.seconds_left())
        for store in stores:
            while job := self._jobs.get(store):
                if job.outcome.done():
                    self._jobs.pop(store).outcome.result()
                elif (left := deadline - time.monotonic()) <= 0:
                    return store
                else:
                    self._database.pause(min(left, locks.LOCK_TIMEOUT_SECONDS))
        return None

    def let_settle(self) -> None:
        """Wait for a job that is all but done, which is no reason to answer without the lock."""
        while self._settling and not self._settling.is_set() and (left := self.seconds_left()) > 0:
            self._database.pause(min(left, locks.LOCK_TIMEOUT_SECONDS))

    def close(self) -> None:
        """End the jobs that wait for the lock, and give one that is all but done a moment.

        A job that has the lock goes on. Nothing is lost if the process ends before it does.
        """
        self.patience = None
        self._closed.set()
        if self._settling:
            self._settling.wait(_SETTLING_SECONDS)

    def join(self, store: Store) -> None:
        """After `close`, wait for the store's job."""
        if job := self._jobs.pop(store, None):
            job.outcome.exception()

    def _run(self, store: Store, job: _Job) -> None:
        outcome = job.outcome

        def catch_up() -> None:
            """Does nothing while another holds the lock. If that one is killed, this takes over."""
            with contextlib.suppress(locks.Busy), store.stores.locked([store], 0):
                self._settling = job.ended
                outcome.set_result(None)  # reads go on while the index settles

        try:
            while not outcome.done():
                store.stores.database.run(catch_up)
                if not outcome.done() and self._closed.wait(_LOCK_POLL_SECONDS):
                    outcome.set_result(None)
        except Exception as error:  # noqa: BLE001 - the next call that needs the store raises it
            if not outcome.done():
                outcome.set_exception(error)
        try:
            with contextlib.suppress(MerkwerkError):
                store.stores.close()
        finally:
            job.ended.set()
            self._database.wake()
