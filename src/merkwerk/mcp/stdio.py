"""Serving one client over standard input and output, in this process."""

import contextlib
import os
import signal
import threading

from merkwerk.mcp.window import Key, Window
from merkwerk.memory import Memory
from merkwerk.streams import take_input
from merkwerk.sync.background import Rounds


class _Output:
    def __init__(self) -> None:
        """Takes descriptor 1 for itself, so that no stray print can tear a message."""
        self._file, self._turn = os.fdopen(os.dup(1), "wb"), threading.Lock()
        os.dup2(2, 1)

    def send(self, message: bytes, answers: Key | None) -> None:
        with self._turn:
            self._file.write(message + b"\n")
            self._file.flush()

    def begin(self, key: Key) -> None:
        pass

    def close(self) -> None:
        with contextlib.suppress(OSError):  # the client is gone
            self._file.close()


def serve_stdio(memory: Memory, named: bool) -> None:
    """Serve until the input ends or a signal comes."""
    # First of all, since the service starts a thread that imports numpy.
    pipe = take_input()
    with contextlib.closing(_Output()) as output, contextlib.closing(Rounds(memory.home.settings)):
        window = Window(memory, named, output)

        def read() -> None:
            with contextlib.suppress(OSError), os.fdopen(pipe, "rb") as file:
                for line in file:
                    window.receive(line)
            window.end()

        for number in (signal.SIGTERM, signal.SIGINT, getattr(signal, "SIGHUP", signal.SIGTERM)):
            signal.signal(number, lambda *_: window.end())
        # A daemon, since a blocked read would keep a signal from ending the process.
        threading.Thread(target=read, name="stdin", daemon=True).start()
        window.serve()
