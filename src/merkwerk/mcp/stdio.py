"""Serving one client over standard input and output."""

import asyncio
import contextlib
import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

import anyio
import mcp_types as types
from mcp.os.win32.utilities import rebind_std_handle_to_fd
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from merkwerk.caller import Caller
from merkwerk.guard import without_hidden
from merkwerk.mcp.arguments import parseable
from merkwerk.mcp.service import Context, Service
from merkwerk.memory import Memory
from merkwerk.projects import first_project
from merkwerk.settings import Settings
from merkwerk.text import shortened

_ROOTS_PATIENCE_SECONDS = 1
_ROOTS_CUES = ("notifications/initialized", "notifications/roots/list_changed")
_DRAIN_SECONDS = 25


class Roots:
    """Asks a client for its roots, which is how VS Code tells where the project is.

    An answer counts however late it comes. A client of the 2026 revision is not asked: there the
    question would take the place of a call's result, so one that does not answer would lose it.
    """

    def __init__(self, settings: Settings) -> None:
        self.project: Path | None = None
        self._settings = settings
        self._declared = False
        self._keys = (f"roots-{number}" for number in itertools.count())
        self._asked: str | None = None
        self._deadline = 0.0
        self._answered = asyncio.Event()
        self._turn = asyncio.Lock()

    def follow(self, message: object) -> types.JSONRPCRequest | None:
        """Returns the question to send, if this message calls for one."""
        match message:
            case types.JSONRPCRequest(method="initialize", params={"capabilities": {"roots": {}}}):
                self._declared = True
            case types.JSONRPCNotification(method=cue) if self._declared and cue in _ROOTS_CUES:
                self._asked = next(self._keys)
                self._deadline = time.monotonic() + _ROOTS_PATIENCE_SECONDS
                self._answered.clear()
                return types.JSONRPCRequest(jsonrpc="2.0", id=self._asked, method="roots/list")
            case types.JSONRPCResponse(id=self._asked, result={"roots": list(roots)}):
                self.project = first_project(_folders(roots), self._settings)
                self._answered.set()
            case types.JSONRPCResponse(id=self._asked) | types.JSONRPCError(id=self._asked):
                self._answered.set()
        return None

    async def settled(self) -> None:
        """Wait for an answer that is due. The lock keeps the waiting calls in their order."""
        async with self._turn:
            if (left := self._deadline - time.monotonic()) > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await self._answered.wait()


def _folders(roots: list[Any]) -> Iterator[str]:
    """Those on this computer. One odd root does not spoil the others."""
    for root in roots:
        match root:
            case {"uri": str(uri)}:
                with contextlib.suppress(ValueError, OSError):
                    parts = urlsplit(uri)
                    if parts.scheme == "file" and parts.netloc in ("", "localhost"):
                        yield url2pathname(parts.path)


def serve_stdio(memory: Memory, named: bool) -> None:
    """Serve until the input ends or a signal comes. An unnamed client may name itself."""
    # First of all, since the service starts a thread that imports numpy.
    pipe = _take_input()
    roots = None if memory.caller.project else Roots(memory.home.settings)

    def identify(context: Context) -> Caller:
        caller = replace(memory.caller, project=roots.project) if roots else memory.caller
        client = context.session.client_params
        if named or not client or not client.client_info.name:
            return caller
        name = shortened(" ".join(without_hidden(client.client_info.name).split()), 64)
        return replace(caller, name=name)

    service = Service(memory, identify, before_call=roots.settled if roots else None, in_order=True)
    with contextlib.closing(service):
        try:
            asyncio.run(_serve(service, pipe, roots))
        except* (BrokenPipeError, anyio.BrokenResourceError):
            # The client is gone. Without this, Python fails once more when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _take_input() -> int:
    """Move the input off descriptor 0. While that is being read, Windows cannot load numpy."""
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    rebind_std_handle_to_fd(0)
    return pipe


async def _input_lines(pipe: int) -> AsyncIterator[str]:
    """Read on a daemon thread, since a blocked read would keep a signal from ending the process."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended
            with contextlib.suppress(OSError), os.fdopen(pipe, "rb") as file:
                for line in file:
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            end()

    def end(*_: object) -> None:
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    for number in (signal.SIGTERM, signal.SIGINT, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(number, end)
    threading.Thread(target=read, name="stdin", daemon=True).start()
    while line := await lines.get():
        if not line.isspace():
            yield parseable(line)


async def _serve(service: Service, pipe: int, roots: Roots | None) -> None:
    """The SDK drops open requests when its input ends, so the end is held back until they are."""
    unanswered: set[object] = set()
    to_server, requests = anyio.create_memory_object_stream[SessionMessage | Exception]()
    replies, from_server = anyio.create_memory_object_stream[SessionMessage]()

    async def pass_requests() -> None:
        async with to_server:
            async for received in incoming:
                message = getattr(received, "message", None)
                if roots and (question := roots.follow(message)):
                    await outgoing.send(SessionMessage(question))
                match message:
                    case types.JSONRPCRequest(method=method, id=key):
                        if method != "subscriptions/listen":
                            unanswered.add(key)
                    case types.JSONRPCNotification(
                        method="notifications/cancelled", params={"requestId": int() | str() as key}
                    ):
                        unanswered.discard(key)
                await to_server.send(received)
            with anyio.move_on_after(_DRAIN_SECONDS):
                while unanswered:
                    await anyio.sleep(0.005)

    async def pass_replies() -> None:
        async with outgoing:
            async for sent in from_server:
                await outgoing.send(sent)
                if isinstance(sent.message, types.JSONRPCResponse | types.JSONRPCError):
                    unanswered.discard(sent.message.id)

    async with (
        stdio_server(stdin=cast(Any, _input_lines(pipe))) as (incoming, outgoing),
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(pass_requests)
        tasks.start_soon(pass_replies)
        async with replies:
            server = service.server
            await server.run(requests, replies, server.create_initialization_options())
