"""Threads for the model and numpy, which let go of the interpreter and so run beside a search."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def beside(work: Callable[[], T]) -> Future[T]:
    """Start the work. It may wait for work that was started before it."""
    return _threads(os.getpid()).submit(work)


@functools.cache
def _threads(_process: int) -> ThreadPoolExecutor:
    """They stay, since starting one takes a tenth of a search. A forked process has none."""
    return ThreadPoolExecutor(thread_name_prefix="meaning")
