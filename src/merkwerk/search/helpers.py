"""A thread for the model and numpy, which let go of the interpreter and so run beside a search."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_own = threading.local()


def beside(work: Callable[[], T]) -> Future[T]:
    """Do the work on the calling thread's helper, after what that was given before.

    One helper only: on two cores, a second would take the search's own. It ends with its thread.
    """
    if getattr(_own, "process", None) != os.getpid():  # a fork leaves the helper behind
        _own.process, _own.helper = os.getpid(), ThreadPoolExecutor(1, "meaning")
    helper: ThreadPoolExecutor = _own.helper
    return helper.submit(work)
