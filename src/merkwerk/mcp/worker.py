"""The thread on which all blocking work runs."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Worker:
    """One thread, so that calls take effect in the order in which they arrived."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "worker")

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, work)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
