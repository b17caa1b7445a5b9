"""The threads on which calls run."""

import asyncio
import weakref
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from merkwerk.storage.courtesy import as_call

T = TypeVar("T")

# So many people may wait for a lock or an index at once before anyone else has to.
_MOST_THREADS = 32


class Worker:
    """With one thread, calls take effect in the order in which they arrived."""

    def __init__(self, threads: int = 1) -> None:
        self._executor = ThreadPoolExecutor(threads, "worker")
        self.submit = self._executor.submit

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, as_call, work)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


class Lanes:
    """Like a `Worker` for each key, without a thread for each."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(_MOST_THREADS, "lane")
        self._turns = weakref.WeakValueDictionary[Hashable, asyncio.Lock]()

    async def run(self, key: Hashable, work: Callable[[], T]) -> T:
        turn, loop = self._turns.setdefault(key, asyncio.Lock()), asyncio.get_running_loop()
        await turn.acquire()
        running = loop.run_in_executor(self._executor, as_call, work)
        # Not when the request is cancelled, or a client that hangs up could take every thread.
        running.add_done_callback(lambda _: turn.release())
        return await asyncio.shield(running)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
