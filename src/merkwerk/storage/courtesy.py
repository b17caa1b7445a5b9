"""Long work in a server pauses for short calls, which would else share the interpreter with it."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# After so long, a call counts as long work itself.
_SHORT_SECONDS = 0.1

_changed = threading.Condition()
_short_until: dict[int, float] = {}
"""For each thread that runs a call, the time until which that call counts as short."""
_own = threading.local()


def as_call(work: Callable[[], T]) -> T:
    """Run the work as a call, for which long work on other threads pauses at first."""
    me = threading.get_ident()
    _short_until[me] = time.monotonic() + _SHORT_SECONDS
    try:
        return work()
    finally:
        with _changed:
            del _short_until[me]
            _changed.notify_all()


def must_wait() -> None:
    """Say that this call is about to wait for other work, which must then not pause for it."""
    if _short_until.get(me := threading.get_ident()):
        with _changed:
            _short_until[me] = 0
            _changed.notify_all()


def make_way() -> None:
    """Pause long work while short calls run.

    The work then runs for as long as it has paused, so it never starves.
    """
    if not _short_until or _short_until.get(threading.get_ident(), 0) > (now := time.monotonic()):
        return
    is_loop = threading.current_thread() is threading.main_thread()
    if is_loop or now < getattr(_own, "runs_until", 0):
        return
    with _changed:
        if (end := max([*_short_until.values()], default=0)) > now:
            _changed.wait_for(lambda: max([*_short_until.values()], default=0) < now, end - now)
            _own.runs_until = 2 * time.monotonic() - now


def politely(values: Iterable[T]) -> Iterator[T]:
    for value in values:
        if _short_until:
            make_way()
        yield value
