"""One client that speaks MCP line by line, whether over stdio or through the resident."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import Any, Protocol

import anyio
import mcp_types as types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from merkwerk.access.link import with_shares
from merkwerk.caller import Caller
from merkwerk.guard import without_hidden
from merkwerk.mcp.arguments import parseable
from merkwerk.mcp.catalog import TOOLS
from merkwerk.mcp.plain import PLAIN_REVISIONS, PlainCall
from merkwerk.mcp.roots import Roots
from merkwerk.mcp.service import Borrow, Context, Service
from merkwerk.mcp.tool import Tool
from merkwerk.memory import Memory
from merkwerk.stores.background import SERVER_PATIENCE_SECONDS
from merkwerk.text import shortened

Key = int | str
# A client that has closed its input still gets the answer that waits for an indexing.
DRAIN_SECONDS = SERVER_PATIENCE_SECONDS + 5


class Output(Protocol):
    """Any thread may call these. They raise OSError once the client is gone."""

    def send(self, message: bytes, answers: Key | None) -> None: ...

    def begin(self, key: Key) -> None:
        """This request is about to change something."""


class Window:
    def __init__(
        self, memory: Memory, named: bool, output: Output, borrow: Borrow | None = None
    ) -> None:
        """An unnamed client may name itself."""
        self._caller, self._named, self._output = memory.caller, named, output
        self._roots = roots = None if memory.caller.project else Roots(memory.home.settings)
        settled = roots.settled if roots else None
        self._service = Service(
            memory, self._identify, before_call=settled, in_order=True, borrow=borrow
        )
        self._loop, self._lines = asyncio.new_event_loop(), asyncio.Queue[str]()
        self._is_ended = self._is_drained = self._is_plain = False
        # What the SDK has been handed, has looked at, and has yet to answer.
        self._handed = self._seen = 0
        self._unanswered: set[Key] = set()
        self._direct: set[Key] = set()

    def receive(self, line: bytes) -> None:
        """From one thread. It never waits, since a client may write much before it reads."""
        if self._is_ended or not line.strip():
            return
        text = parseable(line)
        call = PlainCall.of(text) if self._may_skip_the_sdk() else None
        tool = call and TOOLS.get(call.params.name)
        with contextlib.suppress(RuntimeError):  # it has ended just now
            if call and tool and tool.toolset in self._caller.toolsets:
                self._direct.add(call.id)
                self._service.worker.submit(self._answer, self._current_caller(), tool, call)
            else:
                self._handed += 1
                self._loop.call_soon_threadsafe(self._lines.put_nowait, text)

    def end(self) -> None:
        """Take no more requests. Those that have come are still answered."""
        self._is_ended = True
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._lines.put_nowait, "")

    def serve(self) -> None:
        """Returns after `end`, or when the client is gone."""
        runner = asyncio.Runner(loop_factory=lambda: self._loop)
        with contextlib.closing(self._service), runner:
            runner.run(self._serve())

    def _may_skip_the_sdk(self) -> bool:
        """Not while it has work, which a call must not overtake, or subscribers to tell."""
        if not self._is_plain or self._handed != self._seen or self._unanswered:
            return False
        return not self._service.subscriptions and (not self._roots or self._roots.is_settled())

    def _answer(self, caller: Caller, tool: Tool, call: PlainCall) -> None:
        if call.id in self._direct and (tool.effect == "reads" or self._begin(call.id)):
            result = self._service.call_now(caller, tool, call.params.arguments)
            if call.id in self._direct:  # or it was cancelled
                # The client may use the id again as soon as it has the reply.
                self._direct.discard(call.id)
                self._send(call.reply(result), call.id)

    def _begin(self, key: Key) -> bool:
        try:
            self._output.begin(key)
        except OSError:
            self._give_up()
            return False
        return True

    def _send(self, message: bytes, answers: Key | None) -> None:
        try:
            self._output.send(message, answers)
        except OSError:
            self._give_up()

    def _give_up(self) -> None:
        self._is_drained = True
        self._direct.clear()
        self.end()

    def _current_caller(self) -> Caller:
        caller = replace(self._caller, project=self._roots.project) if self._roots else self._caller
        return with_shares(caller, self._service.memory.home.settings.home)

    def _identify(self, context: Context) -> Caller:
        client, caller = context.session.client_params, self._current_caller()
        if not self._named and client and client.client_info.name:
            name = shortened(" ".join(without_hidden(client.client_info.name).split()), 64)
            caller = replace(caller, name=name)
        if client and context.protocol_version in PLAIN_REVISIONS:  # it stays who it said it is
            self._caller, self._is_plain = replace(self._caller, name=caller.name), True
        return caller

    def _admits(self, message: object) -> bool:
        if self._roots and (question := self._roots.follow(message)):
            self._pass_on(question)
        match message:
            case types.JSONRPCRequest(method=method, id=key, params=params):
                tool = method == "tools/call" and TOOLS.get(str((params or {}).get("name")))
                if tool and tool.effect != "reads" and not self._begin(key):
                    return False
                if method != "subscriptions/listen":
                    self._unanswered.add(key)
            case types.JSONRPCNotification(
                method="notifications/cancelled", params={"requestId": int() | str() as key}
            ):
                self._unanswered.discard(key)
                self._direct.discard(key)
        return True

    def _pass_on(self, message: types.JSONRPCMessage) -> None:
        is_reply = isinstance(message, types.JSONRPCResponse | types.JSONRPCError)
        if (key := getattr(message, "id", None) if is_reply else None) is not None:
            self._unanswered.discard(key)
        if not self._is_drained:  # what the SDK says as it closes would end a client's streams
            self._send(message.model_dump_json(by_alias=True, exclude_unset=True).encode(), key)

    async def _serve(self) -> None:
        """The SDK drops open requests when its input ends, so the end waits until they are not."""
        to_server, requests = anyio.create_memory_object_stream[SessionMessage | Exception]()
        replies, from_server = anyio.create_memory_object_stream[SessionMessage]()

        async def lines() -> AsyncIterator[str]:
            while line := await self._lines.get():
                yield line

        async def pass_requests() -> None:
            async with to_server:
                async for received in incoming:
                    if self._admits(getattr(received, "message", None)):
                        await to_server.send(received)
                    self._seen += 1
                with anyio.move_on_after(DRAIN_SECONDS):
                    while (self._unanswered or self._direct) and not self._is_drained:
                        await anyio.sleep(0.002)
                self._is_drained = True

        async def pass_replies() -> None:
            async with outgoing:
                async for sent in from_server:
                    self._pass_on(sent.message)

        files: Any = lines(), _Rejections(self._send)
        async with stdio_server(*files) as (incoming, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(pass_requests)
            tasks.start_soon(pass_replies)
            async with replies:
                server = self._service.server
                await server.run(requests, replies, server.create_initialization_options())


class _Rejections:
    """Stands for standard output, where the SDK's parser answers a malformed request."""

    def __init__(self, send: Callable[[bytes, Key | None], None]) -> None:
        self._send = send

    async def write(self, text: str) -> None:
        self._send(text.rstrip().encode(), json.loads(text).get("id"))

    async def flush(self) -> None:
        pass
