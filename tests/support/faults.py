"""Making the n-th system call of a write fail, or kill the process."""

import contextlib
import errno
import itertools
import os
import signal

_STEPS = ("write", "fsync", "replace", "ftruncate", "unlink", "link")


@contextlib.contextmanager
def fault_at(step, fault):
    """Yields a list that is non-empty once the fault has struck."""
    count, struck = itertools.count(), []
    originals = {name: getattr(os, name) for name in _STEPS}

    def wrap(name):
        def call(*args, **options):
            if next(count) == step:
                struck.append(name)
                if name == "write":  # half of it reaches the disk
                    originals[name](args[0], args[1][: len(args[1]) // 2])
                fault()
            return originals[name](*args, **options)

        return call

    for name in _STEPS:
        setattr(os, name, wrap(name))
    try:
        yield struck
    finally:
        for name, original in originals.items():
            setattr(os, name, original)


def full_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def killed_at(step, work):
    """Run the work in a child. Returns whether it was killed before it had finished."""
    child = os.fork()
    if not child:
        try:
            with fault_at(step, lambda: os.kill(os.getpid(), signal.SIGKILL)):
                work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)
