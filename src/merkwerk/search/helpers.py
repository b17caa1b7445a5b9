"""A thread for the model and numpy, which let go of the interpreter and so run beside a search."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_HEAD_START_SECONDS = 0.0005

_own = threading.local()


def beside(work: Callable[[], T]) -> Future[T]:
    """Do the work on the calling thread's helper, after what that was given before.

    One helper only: on two cores, a second would take the search's own. It ends with its thread.
    """
    if getattr(_own, "process", None) != os.getpid():  # a fork leaves the helper behind
        _own.process, _own.helper = os.getpid(), ThreadPoolExecutor(1, "meaning")
    helper: ThreadPoolExecutor = _own.helper
    return helper.submit(work)


def first(work: Callable[[], T]) -> Future[T]:
    """Like `beside`, but let the work begin. A busy caller would keep the interpreter from it."""
    begun = threading.Event()

    def announced() -> T:
        begun.set()
        return work()

    future = beside(announced)
    begun.wait(_HEAD_START_SECONDS)
    return future
