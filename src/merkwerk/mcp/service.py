"""The MCP server, the same for both transports. They differ only in who the caller is."""

import contextlib
import logging
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from merkwerk.caller import Caller
from merkwerk.errors import STALE, MerkwerkError, NotFound
from merkwerk.mcp.catalog import RESOURCES, TOOLS, Resource, instructions
from merkwerk.mcp.subscriptions import Subscriptions
from merkwerk.mcp.tool import CODE, Tool, failure
from merkwerk.mcp.workers import Lanes, Worker
from merkwerk.memory import Memory
from merkwerk.spaces.hosting import Hosting
from merkwerk.text import quoted
from merkwerk.version import __version__

T = TypeVar("T")
log = logging.getLogger(__name__)

Context = ServerRequestContext[Any]
Borrow = Callable[[Caller], contextlib.AbstractContextManager[Memory]]
_RESOURCE_NOT_FOUND = -32002
_POLL_SECONDS = 1.0
_TIDY_SECONDS = 30.0
_GATE_THREADS = 8
_TRIES = 3


class Service:
    def __init__(
        self,
        memory: Memory,
        identify: Callable[[Context], Caller],
        download: bool = False,
        observe: Callable[[Any, str, bool], None] = lambda *_: None,
        before_call: Callable[[], Awaitable[None]] | None = None,
        in_order: bool = False,
        borrow: Borrow | None = None,
        hosting: Hosting | None = None,
    ) -> None:
        """`memory` is the view of the process itself; `identify` names each request's caller.

        Writes have a thread of their own, so that one that waits for another process holds up no
        read. With `in_order`, for a single client, all calls share one. With `borrow`, each call
        gets its memory from there, which the lender embeds for and closes.
        """
        self.memory = memory
        self.worker = Worker()
        self.writer = self.worker if in_order else Worker()
        self.gate = Worker(_GATE_THREADS if memory.home.settings.database_url else 1)
        """For tokens and grants, which must not wait for anybody's memory."""
        self._lanes = Lanes()
        self.subscriptions = Subscriptions(partial(self.read, memory.caller))
        # Even that something has changed is told only to those who reach it.
        self._in_spaces: dict[Caller, Subscriptions] = {}
        self._identify, self._observe, self._before_call = identify, observe, before_call
        self._hosting = None if borrow else hosting or Hosting(memory.home, download)
        self._borrow = borrow or self.hosting.open
        self.server: Server[Any] = Server(
            "merkwerk",
            version=__version__,
            instructions=instructions(memory.caller.toolsets, memory.caller.stores),
            lifespan=lambda _: self._polling(),
            get_tool_input_schema=lambda n: TOOLS[n].listing.input_schema if n in TOOLS else None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_resource_templates,
            on_read_resource=self._read_resource,
            on_subscribe_resource=self._subscribe,
            on_unsubscribe_resource=self._unsubscribe,
            on_subscriptions_listen=self._listen,
            on_list_prompts=self._list_prompts,
        )
        self.server.middleware.clear()  # the SDK's tracing: nothing leaves the machine

    @property
    def hosting(self) -> Hosting:
        assert self._hosting, "a window of the resident has no spaces"
        return self._hosting

    async def run(self, caller: Caller, writes: bool, work: Callable[[], T]) -> T:
        """On the caller's thread. Whoever is slow in one space holds up nobody else."""
        if caller.is_at_home or self.writer is self.worker:
            return await (self.writer if writes else self.worker).run(work)
        return await self._lanes.run((caller.person, caller.space, writes), work)

    async def run_apart(self, key: Hashable, work: Callable[[], T]) -> T:
        """For long work, which must hold up no call."""
        return await self._lanes.run(key, work)

    def end_streams(self) -> None:
        for subscriptions in (self.subscriptions, *self._in_spaces.values()):
            subscriptions.end_streams()

    def close(self) -> None:
        for part in (self.writer, self.worker, self.gate, self._lanes, self._hosting):
            if part:
                part.close()

    async def _list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        caller = self._identify(context)
        listings = [t.listing_for(caller) for t in TOOLS.values() if t.is_open_to(caller)]
        return types.ListToolsResult(tools=listings)

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if self._before_call:
            await self._before_call()
        caller, tool = self._identify(context), TOOLS.get(params.name)
        if not tool or tool.toolset not in caller.toolsets:
            names = ", ".join(tool.name for tool in TOOLS.values() if tool.is_open_to(caller))
            problem = f"There is no tool {quoted(params.name)} here. There are: {names}."
            return failure(problem, NotFound.code)
        result = await self.call(caller, tool, params.arguments or {})
        self._observe(context.request, tool.name, result.is_error)
        return result

    async def call(self, caller: Caller, tool: Tool, sent: dict[str, Any]) -> types.CallToolResult:
        """Run a tool from one of the caller's toolsets."""
        writes = tool.effect != "reads"
        result = await self.run(caller, writes, lambda: self.call_now(caller, tool, sent))
        if writes and caller.is_at_home:
            await self.subscriptions.announce_changes()
        return result

    def call_now(self, caller: Caller, tool: Tool, sent: dict[str, Any]) -> types.CallToolResult:
        """`call` for who is on the right thread already."""
        for _ in range(_TRIES):
            result = self._try(caller, tool, sent)
            if not (result.is_error and (result.meta or {}).get(CODE) == STALE):
                break
        return result

    def _try(self, caller: Caller, tool: Tool, sent: dict[str, Any]) -> types.CallToolResult:
        try:
            with self._borrow(caller) as memory:
                return tool.as_for(caller).call(memory, sent)
        except MerkwerkError as error:
            return failure(str(error), error.code)
        except Exception as error:  # noqa: BLE001
            # Without the exception's text, which could quote a memory.
            trace = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s failed with %s.\n%s", tool.name, type(error).__name__, trace)
            problem = f"{tool.name} failed ({type(error).__name__}). See the server's log."
            return failure(problem, MerkwerkError.code)

    async def read(self, caller: Caller, read: Callable[[Memory], T]) -> T:
        def work() -> T:
            # A stream's caller is older than what it waits for.
            with self._borrow(replace(caller, heads=None)) as memory:
                return read(memory)

        return await self.run(caller, False, work)

    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        if (caller := self._identify(context)).is_at_home:
            return await self.subscriptions.listen(caller, context, params)
        own = self._in_spaces.setdefault(caller, Subscriptions(partial(self.read, caller)))
        try:
            return await own.listen(caller, context, params)
        finally:
            if not own.has_streams():
                self._in_spaces.pop(caller, None)

    @contextlib.asynccontextmanager
    async def _polling(self) -> AsyncIterator[None]:
        looking: set[Subscriptions] = set()

        async def look(subscriptions: Subscriptions) -> None:
            await subscriptions.announce_changes()
            looking.remove(subscriptions)

        async def poll() -> None:
            while True:
                await anyio.sleep(_POLL_SECONDS)
                for subscriptions in {self.subscriptions, *self._in_spaces.values()} - looking:
                    if subscriptions:
                        looking.add(subscriptions)
                        tasks.start_soon(look, subscriptions)

        async def tidy(hosting: Hosting) -> None:
            while True:
                await anyio.sleep(_TIDY_SECONDS)
                await self._lanes.run(hosting, hosting.close_idle)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(poll)
            if self._hosting:
                tasks.start_soon(tidy, self._hosting)
            yield
            tasks.cancel_scope.cancel()

    async def _list_resources(self, context: Context, _: object) -> types.ListResourcesResult:
        caller = self._identify(context)
        listings = [r.listing for r in RESOURCES.values() if r.is_open_to(caller)]
        return types.ListResourcesResult(resources=listings)

    async def _list_resource_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def _list_prompts(self, *_: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[])

    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        resource = self._resource(context, params.uri)
        try:
            text = await self.read(self._identify(context), resource.read)
        except MerkwerkError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error), {"code": error.code}) from error
        mime_type = resource.listing.mime_type
        content = types.TextResourceContents(uri=params.uri, mime_type=mime_type, text=text)
        return types.ReadResourceResult(contents=[content])

    async def _subscribe(
        self, context: Context, params: types.SubscribeRequestParams
    ) -> types.EmptyResult:
        self._resource(context, params.uri)
        if context.request is None:  # stateless HTTP has no way back to a 2025 client
            await self.subscriptions.subscribe(params.uri, context.session.send_resource_updated)
        return types.EmptyResult()

    async def _unsubscribe(
        self, _: Context, params: types.UnsubscribeRequestParams
    ) -> types.EmptyResult:
        self.subscriptions.unsubscribe(params.uri)
        return types.EmptyResult()

    def _resource(self, context: Context, uri: str) -> Resource:
        resource = RESOURCES.get(uri)
        if resource and resource.is_open_to(self._identify(context)):
            return resource
        # The 2026 revision gave up the code of its own.
        code = _RESOURCE_NOT_FOUND if context.protocol_version < "2026" else types.INVALID_PARAMS
        raise MCPError(code, f"There is no resource {quoted(uri)} here.", {"uri": uri})
