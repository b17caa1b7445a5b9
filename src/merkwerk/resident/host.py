"""Doing a thin client's work: a window for as long as it is open, or one hook."""

import argparse
import contextlib
import contextvars
import json
import logging
import queue
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from merkwerk.caller import Caller
from merkwerk.errors import BadSetting, MerkwerkError
from merkwerk.hooks.answer import RaisingParser, answer
from merkwerk.mcp.launch import Flags, window_caller
from merkwerk.mcp.window import Key, Window
from merkwerk.memory import Memory
from merkwerk.memory.homes import Homes
from merkwerk.resident.link import BEGUN, DONE, GIT, INPUT, OPEN, OUTPUT, REFUSED, WARNING, Link
from merkwerk.settings import Settings
from merkwerk.spaces.hosting import on_a_device
from merkwerk.sync.background import Rounds

log = logging.getLogger(__name__)

_GIT_SECONDS = 25
_served: contextvars.ContextVar["_Client | None"] = contextvars.ContextVar("served", default=None)


class _Client:
    """The other end of a link."""

    def __init__(self, link: Link) -> None:
        self.link, self.is_there = link, True
        self.window: Window | None = None
        self._from_git, self._asking = queue.SimpleQueue[str | None](), threading.Lock()

    def send(self, message: bytes, answers: Key | None) -> None:
        self.link.send(OUTPUT, b"%b\n%b" % (json.dumps(answers).encode(), message))

    def begin(self, key: Key) -> None:
        self.link.send_json(BEGUN, key)

    def warn(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self.link.send(WARNING, text.encode(errors="backslashreplace"))

    def ask_git(self, arguments: Sequence[str]) -> str | None:
        with self._asking, contextlib.suppress(OSError):
            self.link.send_json(GIT, arguments)
            try:
                return self._from_git.get(timeout=_GIT_SECONDS)
            except queue.Empty:
                self.link.cut()  # or its answer would be taken for the next one
        return None

    def listen(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                tag, data = self.link.receive()
                if tag == GIT:
                    self._from_git.put(json.loads(data))
                elif self.window and tag == INPUT:
                    self.window.receive(data)
                elif self.window:
                    self.window.end()
        self.is_there = False
        self._from_git.put(None)
        if self.window:
            self.window.end()


class Host:
    def __init__(self) -> None:
        self.homes = Homes(reads_ahead=True)
        self._clients: list[_Client] = []
        self._is_ending = False
        self._rounds: Rounds | None = None
        self._starting = threading.Lock()
        # A checkpoint computes on its own thread; by default a call would wait 5 ms for each turn.
        sys.setswitchinterval(0.0005)

    def serve(self, link: Link, hello: dict[str, Any]) -> None:
        client = _Client(link)
        _served.set(client)
        self._clients.append(client)
        serve = self._serve_window if hello["command"] == "stdio" else self._serve_hook
        try:
            serve(client, hello["arguments"], hello["env"], Path(hello["cwd"]))
        finally:
            self._clients.remove(client)

    def end(self) -> None:
        """Windows finish what they have been asked, and then leave."""
        self._is_ending = True
        for client in list(self._clients):
            if client.window:
                client.window.end()

    def end_rounds(self) -> None:
        if self._rounds:
            self._rounds.close()

    def _begin_session(self, settings: Settings) -> None:
        with self._starting:
            self._rounds = self._rounds or Rounds(settings)
        self._rounds.hasten()

    def ask_git(self, arguments: Sequence[str]) -> str:
        """For a thread that serves nobody in particular, any client will do."""
        for client in (_served.get(), *self._clients):
            if client and client.is_there and (said := client.ask_git(arguments)) is not None:
                return said
        raise MerkwerkError("Git could not be asked, since the client has gone.")

    def tell(self, warning: str) -> bool:
        """Pass a warning to the client that this thread serves. Returns whether there is one."""
        if client := _served.get():
            client.warn(f"merkwerk: {warning}")
        return bool(client)

    def _serve_window(
        self, client: _Client, arguments: list[str], env: dict[str, str], cwd: Path
    ) -> None:
        try:
            flags = Flags(**vars(_flags().parse_args(arguments)))
            settings = Settings.load(env, project=flags.project, cwd=cwd)
            if settings.project and not settings.project.is_dir():
                raise BadSetting(f"--project: there is no folder {settings.project}.")
            caller, named = window_caller(flags, settings, client.warn, env, cwd)
        except MerkwerkError as error:
            return client.link.send(REFUSED, str(error).encode(errors="backslashreplace"))

        @contextlib.contextmanager
        def borrow(caller: Caller) -> Iterator[Memory]:
            _served.set(client)
            with (
                self.homes.borrowed(settings) as home,
                on_a_device(home, caller, self.homes) as memory,
            ):
                yield memory

        self._begin_session(settings)
        home = self.homes.first(settings)
        home.renew()
        window = client.window = Window(Memory.of(home, caller), named, client, borrow)
        threading.Thread(target=client.listen, name="link", daemon=True).start()
        with contextlib.suppress(OSError):  # the listener ends the window
            client.link.send(OPEN)
        if self._is_ending:
            window.end()
        window.serve()
        with borrow(caller) as memory:
            memory.home.flush()
        return client.link.send(DONE)

    def _serve_hook(
        self, client: _Client, arguments: list[str], env: dict[str, str], cwd: Path
    ) -> None:
        _, sent = client.link.receive()
        threading.Thread(target=client.listen, name="link", daemon=True).start()
        try:
            answered = answer(arguments, sent, env, cwd, self.homes)
        except Exception as error:  # noqa: BLE001 - a hook says what went wrong, and succeeds
            client.warn(f"merkwerk hook: {error}")
            return client.link.send(DONE)
        client.is_there = False
        _served.set(None)
        if answered.begins:
            self._begin_session(answered.begins)
        with contextlib.suppress(OSError):
            client.link.send(DONE, answered.output.encode())
        try:
            return answered.later() if answered.later else None
        except (MerkwerkError, OSError) as error:
            return log.warning("A hook's work in the background failed: %s", error)


def serve_alone(link: Link) -> None:
    """Be the resident of one window, in that window's own process."""
    logging.basicConfig(format="merkwerk: %(message)s", level=logging.WARNING)
    with contextlib.closing(link), contextlib.suppress(OSError):
        (host := Host()).serve(link, json.loads(link.receive()[1]))
        host.end_rounds()


def _flags() -> argparse.ArgumentParser:
    """Returns a parser for `stdio`.

    What it refuses, `--help` too, goes to the real command line.
    """
    parser = RaisingParser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for name in ("--client", "--tools", "--audience", "--stores"):
        parser.add_argument(name)
    parser.add_argument("--project", type=Path)
    parser.add_argument("--read-only", action="store_true")
    return parser
