"""Making the n-th system call of a write fail, or kill the process."""

import contextlib
import errno
import itertools
import os
import signal
import sys
import traceback

_STEPS = ("write", "fsync", "replace", "ftruncate", "unlink", "link")


@contextlib.contextmanager
def fault_at(step, fault, calls=_STEPS):
    """Yields a list that is non-empty once the fault has struck."""
    count, struck = itertools.count(), []
    originals = {name: getattr(os, name) for name in calls}

    def wrap(name):
        def call(*args, **options):
            if next(count) == step:
                struck.append(name)
                if name == "write":  # half of it reaches the disk
                    originals[name](args[0], args[1][: len(args[1]) // 2])
                fault()
            return originals[name](*args, **options)

        return call

    for name in calls:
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

    def doomed():
        with fault_at(step, die):
            work()

    status = exit_code(in_child(doomed))
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def io_error():
    raise OSError(errno.EIO, os.strerror(errno.EIO))


@contextlib.contextmanager
def file_size_limit():
    """Yields a function that sets it. Unlike a patched call, the limit binds SQLite too."""
    import resource  # not on Windows

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def in_child(work):
    """Start the work in a forked child, and return its id. It exits with 1 if the work raises."""
    if child := os.fork():
        return child
    try:
        work()
        os._exit(0)
    except BaseException:  # noqa: BLE001 - nothing may return into the test runner
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)


def exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def die():
    os.kill(os.getpid(), signal.SIGKILL)
