"""The resident's life. It listens before it imports the library, so that clients know it came."""

import contextlib
import gc
import json
import logging
import os
import signal
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from merkwerk import git
from merkwerk.resident.address import Address, code_stamp, key_of
from merkwerk.resident.link import READY, REFUSED, Link
from merkwerk.resident.listener import Listener
from merkwerk.version import __version__

if TYPE_CHECKING:
    from merkwerk.resident.host import Host

log = logging.getLogger(__name__)

IDLE_SECONDS = 600.0
_TICK_SECONDS = 0.5
_LOOK_AT_THE_CODE_SECONDS = 5
_WITHOUT_A_HOME_SECONDS = 3
_SPARE_SECONDS = 60
WINDOWS_END_SECONDS = 60
"""For a window to give its last answers, and then to write the graph file."""
LONGEST_END_SECONDS = 2 * WINDOWS_END_SECONDS


def main(home: str) -> None:
    try:
        Resident(home).run()  # all but one of many starts fail to get the address
    finally:
        os._exit(0)  # threads that wait for a client must not keep it


class Resident(logging.Handler):
    def __init__(self, home: str) -> None:
        super().__init__(logging.WARNING)
        self._home, self._stamp, self._key = home, code_stamp(), key_of(os.environ)
        self._listener = Listener(Address.of(os.environ, home, self._key))
        self._had_home = os.path.isdir(home)
        self._left_with: int | None = None
        self._host: Host | None = None
        self._loading, self._changed = threading.Lock(), threading.Condition()
        self._is_ending = False
        self._at_work: Counter[str] = Counter()
        self._last_client = self._last_look = time.monotonic()
        self._warnings: deque[str] = deque(maxlen=5)

    def run(self) -> None:
        gc.set_threshold(100_000, 5, 5)  # as for the commands
        logging.getLogger().addHandler(self)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._end())
        threading.Thread(target=self._accept, name="accept", daemon=True).start()
        try:
            while not (self._is_ending or self._is_due()):
                if self._host:
                    self._host.homes.close_spare(_SPARE_SECONDS)
                with self._changed:
                    self._changed.wait_for(lambda: self._is_ending, _TICK_SECONDS)
        finally:
            self._is_ending = True
            self._listener.withdraw()
        threading.Timer(LONGEST_END_SECONDS, os._exit, [1]).start()
        if self._host:
            self._host.end()
            with self._changed:
                self._changed.wait_for(lambda: not self._at_work.total(), WINDOWS_END_SECONDS)
            self._host.end_rounds()
            self._host.homes.close()

    def emit(self, record: logging.LogRecord) -> None:
        """The resident has no stderr, so a warning goes to its client or is kept for status."""
        if not (self._host and self._host.tell(record.getMessage())):
            self._warnings.append(record.getMessage())

    def _end(self) -> None:
        with self._changed:
            self._is_ending = True
            self._changed.notify_all()

    def _is_due(self) -> bool:
        now, has_home = time.monotonic(), os.path.isdir(self._home)
        self._had_home |= has_home
        if (self._had_home and not has_home) or not self._listener.is_findable():
            return True
        if now - self._last_look > _LOOK_AT_THE_CODE_SECONDS:
            self._last_look = now
            if code_stamp() != self._stamp:  # it would import parts of another version
                return True
        # Work in the background may have made a deleted home anew before this could see it gone.
        is_the_same = has_home and self._left_with in (None, self._birth())
        patience = IDLE_SECONDS if is_the_same else _WITHOUT_A_HOME_SECONDS
        return not self._at_work.total() and now - self._last_client > patience

    def _birth(self) -> int | None:
        """When the home's journal was first made."""
        try:
            return os.stat(os.path.join(self._home, ".has-merkwerk")).st_mtime_ns
        except OSError:
            return None

    def _accept(self) -> None:
        while True:
            try:
                connection = self._listener.accept()
            except OSError as error:
                log.warning("Cannot take a connection: %s", error)
                time.sleep(_TICK_SECONDS)
            else:
                threading.Thread(target=self._greet, args=[connection], daemon=True).start()

    def _greet(self, connection: socket.socket) -> None:
        try:
            with connection, contextlib.closing(self._listener.admit(connection)) as link:
                self._serve(link)
        except OSError:
            pass  # the client has gone
        except Exception as error:  # noqa: BLE001
            # Without the exception's text, which could quote a memory.
            log.error("Serving a client failed with %s.", type(error).__name__)

    def _serve(self, link: Link) -> None:
        hello = json.loads(link.receive()[1])
        command = hello["command"]
        if hello["home"] != self._home or hello.get("key", self._key) != self._key:
            link.send(REFUSED, b"another one has the same address")
        elif command in ("status", "stop"):
            link.send_json(READY, self._status())
            if command == "stop":
                self._end()
                link.receive()  # the end of the process ends the link, which tells the client
        else:
            with self._working(command) as is_taken:
                if is_taken:
                    link.send_json(READY, self._status())
                    self._load().serve(link, hello)

    @contextlib.contextmanager
    def _working(self, command: str) -> Iterator[bool]:
        with self._changed:
            self._at_work[command] += 1
            is_taken = not self._is_ending
        try:
            yield is_taken
        finally:
            with self._changed:
                self._at_work[command] -= 1
                self._last_client, self._left_with = time.monotonic(), self._birth()
                if self._is_ending:
                    self._changed.notify_all()

    def _load(self) -> "Host":
        with self._loading:
            if not self._host:
                from merkwerk.resident.host import Host

                self._host = Host()
                git.delegate(self._host.ask_git)
                gc.freeze()
            return self._host

    def _status(self) -> dict[str, object]:
        status = {"pid": os.getpid(), "version": __version__, "windows": self._at_work["stdio"]}
        return status | {"warnings": list(self._warnings)}
