"""The open homes of a process that serves for long, and perhaps several callers at once."""

import contextlib
import itertools
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from merkwerk.memory.home import Home
from merkwerk.search.ahead import reading_ahead
from merkwerk.search.backlog import Embedder
from merkwerk.settings import Settings
from merkwerk.storage import courtesy
from merkwerk.stores.background import SERVER_PATIENCE_SECONDS

# Most calls are over by then, and a further home must fill its caches first.
_WAIT_SECONDS = 0.25
_MOST_CLOSING = 4


class Served:
    """A home whose items get their vectors in the background, between calls."""

    def __init__(self, home: Home, download: bool = False, reads_ahead: bool = False) -> None:
        """`reads_ahead` fills caches of the whole process, so it is of no use with many homes."""
        self.home = home
        home.stores.background.patience = SERVER_PATIENCE_SECONDS
        steps = reading_ahead(home.index) if reads_ahead else None
        chats = home.conversations.index.vectors
        self._embedder = Embedder(home.index.vectors, download, chats, steps=steps)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[Home]:
        with self._embedder.making_way():
            yield self.home

    def close(self) -> None:
        self._embedder.close()
        self.home.close()


@dataclass
class _Pool:
    first: Served
    idle: list[Home]
    used: float = field(default_factory=time.monotonic)
    borrowers: int = 0

    def close(self) -> None:
        """Close the idle homes. A borrowed one is left as a killed process would leave it."""
        for home in list(self.idle):
            (self.first if home is self.first.home else home).close()


class Homes:
    """Callers with the same settings share a home, and so its caches.

    A home does one operation at a time. While it is busy for long, the next caller gets another,
    and the two get along as two processes do.
    """

    def __init__(self, most: int = sys.maxsize, reads_ahead: bool = False) -> None:
        """Beyond `most` open ones, those that were used longest ago are closed."""
        self._pools: dict[Settings, _Pool] = {}
        """The pools are ordered by their last use, the most recent one last."""
        self._most, self._reads_ahead, self._changed = most, reads_ahead, threading.Condition()
        self._closer = ThreadPoolExecutor(1, "closer")
        self._closing = threading.Semaphore(_MOST_CLOSING)

    def first(self, settings: Settings) -> Home:
        """The home that most calls get. Another caller may be using it."""
        with self._changed:
            return self._pool(settings).first.home

    @contextlib.contextmanager
    def borrowed(
        self, settings: Settings, patience: float = SERVER_PATIENCE_SECONDS
    ) -> Iterator[Home]:
        """`patience` is how long a call may wait for an indexing."""
        with self._changed:
            pool = self._pool(settings)
            pool.borrowers += 1
            if not pool.idle:
                courtesy.must_wait()
            self._changed.wait_for(lambda: pool.idle, _WAIT_SECONDS)
            home = pool.idle.pop() if pool.idle else Home(pool.first.home.settings)
        home.stores.background.patience = patience
        try:
            with pool.first.in_use():
                yield home
        finally:
            with self._changed:
                pool.idle.insert(len(pool.idle) if home is pool.first.home else 0, home)
                pool.borrowers, pool.used = pool.borrowers - 1, time.monotonic()
                self._changed.notify_all()
            self._make_room()

    def close_spare(self, idle_seconds: float) -> None:
        """Give back the memory of the further homes, once calls have paused."""
        spare: list[Home] = []
        with self._changed:
            for pool in self._pools.values():
                if not pool.borrowers and time.monotonic() - pool.used > idle_seconds:
                    spare += pool.idle[:-1]
                    del pool.idle[:-1]
        for home in spare:
            home.close()

    def close_idle(self, idle_seconds: float) -> None:
        with self._changed:
            since = time.monotonic() - idle_seconds
            idle = [
                k for k, pool in self._pools.items() if pool.used < since and not pool.borrowers
            ]
            pools = [self._pools.pop(settings) for settings in idle]
        for pool in pools:
            pool.close()

    def close(self) -> None:
        with self._changed:
            pools, self._pools = self._pools.values(), {}
        self._closer.shutdown()
        for pool in pools:
            pool.close()

    def _make_room(self) -> None:
        """Closing syncs files, so a call waits for it only when closing has fallen behind."""
        with self._changed:
            surplus = max(0, len(self._pools) - self._most)
            unused = (settings for settings, pool in self._pools.items() if not pool.borrowers)
            pools = [self._pools.pop(key) for key in [*itertools.islice(unused, surplus)]]
        for pool in pools:
            self._closing.acquire()
            self._closer.submit(pool.close).add_done_callback(lambda _: self._closing.release())

    def _pool(self, settings: Settings) -> _Pool:
        # These three only say who the caller is.
        shared = replace(settings, harness=None, user_scope=False, project=None)
        if not (pool := self._pools.pop(shared, None)):
            pool = _Pool(Served(home := Home(shared), reads_ahead=self._reads_ahead), [home])
        self._pools[shared] = pool
        return pool
