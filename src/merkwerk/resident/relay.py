"""`merkwerk stdio` as a thin client. It passes lines on, and outlives the resident."""

import contextlib
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Sequence

from merkwerk.resident.address import home_of
from merkwerk.resident.link import BEGUN, DONE, END, HELLO, INPUT, OPEN, OUTPUT, Link
from merkwerk.resident.reaching import Request, do_errand
from merkwerk.streams import take_input

_TO_ANSWER_SECONDS = 5
_TO_START_SECONDS = 10
_TO_OPEN_SECONDS = 20
_SILENCE_SECONDS = 2
_MOST_RESENDS = 3
# Elsewhere a broken connection may drop frames that had arrived, and so a `BEGUN`.
_KEEPS_FRAMES = sys.platform == "linux"
_UNSURE = (
    "Merkwerk's background process ended during this call, so it was carried out whole or not at "
    "all. Look whether the change is there before you repeat it."
)


def relay_stdio(arguments: Sequence[str]) -> bool:
    """Relay until the input ends.

    Returns False, with nothing read, if this process must serve by itself or say what is wrong.
    """
    try:
        request = Request("stdio", arguments, home_of(os.environ))
        link = request.reach(_TO_ANSWER_SECONDS, _TO_START_SECONDS)
        if not link:
            return False
        _await_opening(link, _TO_OPEN_SECONDS)
    except OSError:
        return False
    _Relay(request).run(link)
    return True


def _await_opening(link: Link, patience: float | None) -> None:
    try:
        while do_errand(link, *(frame := link.receive(patience))):
            pass
        if frame[0] != OPEN:
            raise OSError(frame[1].decode())
    except OSError:
        link.close()
        raise


class _Session:
    """What another resident must be sent, to take over where the last one stood."""

    def __init__(self) -> None:
        self.unanswered: dict[bytes, tuple[str, bytes]] = {}
        """By id, the method and the line."""
        self.begun: set[bytes] = set()
        self._setup: dict[str, tuple[bytes | None, bytes]] = {}
        self._replayed: set[bytes] = set()

    def note(self, line: bytes) -> None:
        try:
            message = json.loads(line.decode(errors="replace"))
            method, params, key = message["method"], message.get("params") or {}, message.get("id")
            key = json.dumps(key).encode() if type(key) in (int, str) else None
            if key:
                self.unanswered[key] = method, line
            if method in ("initialize", "notifications/initialized"):
                self._setup[method] = key, line
            elif method == "resources/subscribe":
                self._setup[f" {params['uri']}"] = key, line
            elif method == "resources/unsubscribe":
                del self._setup[f" {params['uri']}"]
            elif method == "notifications/cancelled":
                del self.unanswered[json.dumps(params["requestId"]).encode()]
        except (ValueError, LookupError, TypeError, RecursionError):
            pass  # a reply, or for the resident to refuse

    def answered(self, key: bytes) -> bool:
        """Whether the client waits for this message."""
        if key in self._replayed:
            self._replayed.remove(key)
            return False
        self.unanswered.pop(key, None)
        self.begun.discard(key)
        return True

    def replay(self) -> list[bytes]:
        setup = {key for key, _ in self._setup.values() if key}
        self._replayed = setup.difference(self.unanswered)
        rest = (line for key, (_, line) in self.unanswered.items() if key not in setup)
        return [*(line for _, line in self._setup.values()), *rest]

    def waits(self) -> bool:
        return any(method != "subscriptions/listen" for method, _ in self.unanswered.values())

    def is_subscribed(self) -> bool:
        listens = (line for _, line in self.unanswered.values() if b"memory:" in line)
        return any(listens) or any(name.startswith(" ") for name in self._setup)


class _Relay:
    def __init__(self, request: Request) -> None:
        self._request, self._session = request, _Session()
        self._changed = threading.Condition()
        self._link: Link | None = None
        self._is_ending = self._is_alone = self._has_written = False
        self._resends = 0

    def run(self, first: Link) -> None:
        link = self._link = first
        threading.Thread(target=self._read_input, args=[take_input()], daemon=True).start()
        for number in (signal.SIGTERM, signal.SIGINT, getattr(signal, "SIGHUP", signal.SIGTERM)):
            signal.signal(number, lambda *_: threading.Thread(target=self._end).start())
        while True:
            is_done = self._pass_output(link)
            link.close()
            self._settle(is_done)
            if not (again := self._take_up_again()):
                return
            link = again

    def _read_input(self, pipe: int) -> None:
        with contextlib.suppress(OSError), os.fdopen(pipe, "rb") as file:
            for line in file:
                with self._changed:
                    if self._is_ending:
                        break
                    self._session.note(line)
                    link = self._link
                    self._changed.notify()
                _send(link, INPUT, line)
        self._end()

    def _end(self) -> None:
        with self._changed:
            self._is_ending, link = True, self._link
            self._changed.notify()
        _send(link, END)

    def _pass_output(self, link: Link) -> bool:
        """Pass on replies until the link ends. Returns whether it ended in good order."""
        while True:
            try:
                tag, data = link.receive(_SILENCE_SECONDS)
                do_errand(link, tag, data)
            except TimeoutError:
                self._check_on(link)
                continue
            except OSError:
                return False
            if tag == OUTPUT:
                key, _, message = data.partition(b"\n")
                with self._changed:
                    is_awaited = self._session.answered(key)
                if is_awaited:
                    self._resends = 0
                    self._print(message)
            elif tag == BEGUN:
                self._session.begun.add(data)
                self._has_written = True
            elif tag == DONE:
                return True

    def _check_on(self, link: Link) -> None:
        with self._changed:
            waits = not self._is_alone and (self._is_ending or self._session.waits())
        if waits and not self._request.is_heard(_TO_ANSWER_SECONDS):
            self._request.back_off("the resident does not answer")
            self._is_alone = True
            link.cut()  # from here on it cannot say `BEGUN`, so it begins nothing

    def _settle(self, is_done: bool) -> None:
        """Fail each call that may have taken effect, so that it is not sent again."""
        with self._changed:
            self._link, session = None, self._session
            is_known = is_done or _KEEPS_FRAMES
            calls = (key for key, sent in session.unanswered.items() if sent[0] == "tools/call")
            unsure = [key for key in calls if key in session.begun or not is_known]
            for key in unsure:
                del session.unanswered[key]
            self._has_written = not is_done and (self._has_written or bool(unsure))
            self._resends += session.waits()
        result = {"content": [{"type": "text", "text": _UNSURE}], "isError": True}
        more = {"resultType": "complete", "_meta": {"merkwerk/code": "interrupted"}}
        for key in unsure:
            self._reply(key, "result", result | more)

    def _take_up_again(self) -> Link | None:
        """Connect again only when needed, so that a resident that was stopped stays away."""
        session = self._session
        while True:
            with self._changed:
                while not (self._is_ending or session.waits() or session.is_subscribed()):
                    self._changed.wait(_SILENCE_SECONDS)
                is_over = self._resends > _MOST_RESENDS or not session.waits()
                if self._is_ending and is_over and not self._has_written:
                    return None
            try:
                link = self._open()
            except OSError as error:
                if self._refuse_all(str(error)):
                    return None
                continue
            with self._changed:
                for line in session.replay():
                    _send(link, INPUT, line)
                if self._is_ending:
                    _send(link, END)
                self._link = link
            return link

    def _open(self) -> Link:
        # What is left to do at the end is not worth a new resident.
        if not (self._is_alone or self._is_ending or self._resends >= _MOST_RESENDS):
            with contextlib.suppress(OSError):
                if link := self._request.reach(_TO_ANSWER_SECONDS, _TO_START_SECONDS):
                    _await_opening(link, _TO_OPEN_SECONDS)
                    return link
        try:
            from merkwerk.resident.host import serve_alone
        except ImportError as error:
            raise OSError("Merkwerk was removed or replaced. Restart this client.") from error
        self._is_alone = True
        ours, theirs = map(Link, socket.socketpair())
        threading.Thread(target=serve_alone, args=[theirs], daemon=True).start()
        ours.send_json(HELLO, self._request.hello)
        _await_opening(ours, None)
        return ours

    def _refuse_all(self, reason: str) -> bool:
        """Fail all open requests, since no server can be started.

        Returns whether the input has ended.
        """
        with self._changed:
            keys, self._session.unanswered = list(self._session.unanswered), {}
            is_ending = self._is_ending
        for key in keys:
            self._reply(key, "error", {"code": -32603, "message": reason})
        with self._changed:
            self._changed.wait_for(lambda: self._is_ending or self._session.unanswered)
        return is_ending

    def _reply(self, key: bytes, kind: str, value: object) -> None:
        self._print(json.dumps({"jsonrpc": "2.0", "id": json.loads(key), kind: value}).encode())

    def _print(self, message: bytes) -> None:
        try:
            sys.stdout.buffer.write(message + b"\n")
            sys.stdout.buffer.flush()
        except OSError:  # the client is gone
            self._end()


def _send(link: Link | None, tag: bytes, data: bytes = b"") -> None:
    """Send a frame and ignore a failure, which the thread that receives will meet too."""
    if link:
        with contextlib.suppress(OSError):
            link.send(tag, data)
