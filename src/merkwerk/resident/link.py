"""What a thin client and the resident say to each other: frames of a tag and some bytes."""

import contextlib
import json
import select
import socket
import threading

PROTOCOL = 1

# From the client.
HELLO = b"h"
"""The first frame has, as JSON, `home`, `key`, `command`, `arguments`, `env` and `cwd`."""
INPUT = b"i"
"""A line of MCP, or all that a hook was sent."""
END = b"e"

# From the resident.
READY = b"r"
"""The resident sends its status as JSON at once, to show that it is alive."""
OPEN = b"o"
"""The window's flags and settings are sound."""
REFUSED = b"x"
WARNING = b"w"
OUTPUT = b"m"
"""The id that it answers as JSON, a line break, and the message."""
BEGUN = b"b"
"""A request's id is sent before it changes anything. Until then the request may be repeated."""
DONE = b"d"
"""The last frame. The files are up to date."""

# In both directions.
GIT = b"g"
"""The resident starts no process, so it sends the arguments, and the client the answer."""

_HEAD = 9
_CHUNK = 1 << 16


class Link:
    """Any thread may send, and one receives. Both raise OSError once the other side is gone."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        self._socket, self._turn, self._unread = connection, threading.Lock(), bytearray()

    def send(self, tag: bytes, data: bytes = b"") -> None:
        with self._turn:
            self._socket.sendall(tag + len(data).to_bytes(_HEAD - 1) + data)

    def send_json(self, tag: bytes, value: object) -> None:
        self.send(tag, json.dumps(value).encode())

    def receive(self, patience: float | None = None, most: int = 1 << 40) -> tuple[bytes, bytes]:
        """After a TimeoutError it can be called again."""
        self._fill(_HEAD, patience)
        if (end := _HEAD + int.from_bytes(self._unread[1:_HEAD])) > most:
            raise ConnectionError("the other side speaks another protocol")
        self._fill(end, patience)
        tag, data = bytes(self._unread[:1]), bytes(self._unread[_HEAD:end])
        del self._unread[:end]
        return tag, data

    def cut(self) -> None:
        """Wakes whoever waits on it, and the other side can send no more."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.cut()
        with self._turn:
            self._socket.close()

    def _fill(self, size: int, patience: float | None) -> None:
        while len(self._unread) < size:
            # Not the socket's own timeout, which would hold for a sender too.
            if patience is not None and not select.select([self._socket], [], [], patience)[0]:
                raise TimeoutError("it does not answer")
            if not (chunk := self._socket.recv(_CHUNK)):
                raise ConnectionError("it has ended")
            self._unread += chunk
