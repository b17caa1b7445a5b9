"""`merkwerk` as a process of its own, forked from one that has done the imports already.

Importing takes up to ten times as long as most commands run, and the suite starts a thousand. The
tests of stdio, the resident, packaging and the manual still start the installed program.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time

_IMPORTED = """
    merkwerk.cli.app merkwerk.web.app merkwerk.web.oauth merkwerk.sync.device
    merkwerk.replicas.moving filelock psycopg psycopg_pool uvicorn.protocols.http.auto
    """.split()
# The interpreter reads these when it starts, so a fork would ignore them.
_READ_AT_START = ("PYTHON", "LANG", "LC_")
_FIRST_ENV, _one_request = dict(os.environ), threading.Lock()


def start(command, env, stdin, stdout, stderr):
    """Like `subprocess.Popen`, with open files for the three streams."""
    if sys.platform == "linux" and _read_at_start(env) == _read_at_start(_FIRST_ENV):
        return _Forked(command, env, [stream.fileno() for stream in (stdin, stdout, stderr)])
    return subprocess.Popen(command, env=env, stdin=stdin, stdout=stdout, stderr=stderr)


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class _Forked:
    def __init__(self, command, env, streams):
        self.args, self.returncode = command, None
        self._news, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        request = json.dumps([command, env], default=os.fspath).encode()
        folder = os.open(".", os.O_RDONLY)  # it may have been deleted, and then has no name
        with theirs, _one_request:
            socket.send_fds(_parent(), [request], [*streams, folder, theirs.fileno()])
        os.close(folder)
        self.pid = int(self._news.recv(32))

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._news], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._news:
                self.returncode = int(self._news.recv(32))
        return self.returncode

    def send_signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            if self.poll() is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@functools.cache
def _parent():
    """The socket of the process that forks. It ends when that is closed."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(theirs.fileno())],
            env=_FIRST_ENV,
            pass_fds=[theirs.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    atexit.register(process.communicate)
    atexit.register(ours.close)
    return ours


def _fork_on_request(requests):
    """Returns only in a new process, which then has its own arguments, streams and settings."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, descriptors, *_ = socket.recv_fds(requests, 1 << 20, 5)
        if not request:
            sys.exit()
        if not os.fork():
            break
        for descriptor in descriptors:
            os.close(descriptor)
    # This process stays between the two, to tell how the command has ended.
    requests.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    *streams, folder, news = descriptors
    os.fchdir(folder)
    os.close(folder)
    pid = os.fork()
    for number, descriptor in enumerate(streams):
        if not pid:
            os.dup2(descriptor, number)
        os.close(descriptor)
    if pid:
        with contextlib.suppress(OSError):
            os.write(news, b"%d" % pid)
            os.write(news, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.close(news)
    sys.argv, env = json.loads(request)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()


def _leave():
    """Ends before the interpreter frees its modules, for which a fork must copy all its memory."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(_status)


if __name__ == "__main__":
    _status = 1
    atexit.register(_leave)  # first, so that it runs last
    from merkwerk.cli import main

    for name in _IMPORTED:
        importlib.import_module(name)
    templates = importlib.import_module("merkwerk.web.dashboard.rendering")._templates()
    for name in templates.list_templates():
        templates.get_template(name)
    gc.freeze()
    _fork_on_request(socket.socket(fileno=int(sys.argv[1])))
    try:
        main()
        _status = 0
    except SystemExit as ending:
        _status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise
