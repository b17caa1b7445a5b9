"""The MCP server, the same for both transports. They differ only in who the caller is."""

import asyncio
import contextlib
import logging
import traceback
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar, cast

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.shared.exceptions import MCPError

from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError, NotFound
from merkwerk.mcp.catalog import RESOURCES, TOOLS, Resource, instructions
from merkwerk.mcp.tool import Tool, failure
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.memory.homes import Served
from merkwerk.text import quoted
from merkwerk.version import __version__

T = TypeVar("T")
log = logging.getLogger(__name__)

Context = ServerRequestContext[Any]
Borrow = Callable[[], contextlib.AbstractContextManager[Home]]
_RESOURCE_NOT_FOUND = -32002
_POLL_SECONDS = 1.0
# The SDK serves 1,024 in all.
MOST_STREAMS_EACH = 64


class Worker:
    """One thread, so that calls take effect in the order in which they arrived."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "worker")
        self.submit = self._executor.submit

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, work)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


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
    ) -> None:
        """`memory` is the view of the process itself; `identify` names each request's caller.

        Writes have a thread of their own, so that one that waits for another process holds up no
        read. With `in_order`, for a single client, all calls share one. With `borrow`, each call
        gets a home from there, which the lender embeds for and closes.
        """
        self.memory = memory
        self.worker = Worker()
        self.writer = self.worker if in_order else Worker()
        self.subscriptions = Subscriptions(partial(self._on_worker, memory.caller))
        self._identify, self._observe, self._before_call = identify, observe, before_call
        self._own = None if borrow else Served(memory.home, download)
        self._borrow = borrow or cast(Served, self._own).in_use
        self.server: Server[Any] = Server(
            "merkwerk",
            version=__version__,
            instructions=instructions(memory.caller.toolsets, memory.caller.stores),
            lifespan=lambda _: self.subscriptions.polling(),
            get_tool_input_schema=lambda n: TOOLS[n].listing.input_schema if n in TOOLS else None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_resource_templates,
            on_read_resource=self._read_resource,
            on_subscribe_resource=self._subscribe,
            on_unsubscribe_resource=self._unsubscribe,
            on_subscriptions_listen=lambda c, sent: self.subscriptions.listen(identify(c), c, sent),
            on_list_prompts=self._list_prompts,
        )
        self.server.middleware.clear()  # the SDK's tracing: nothing leaves the machine

    def close(self) -> None:
        self.writer.close()
        self.worker.close()
        if self._own:
            self._own.close()

    async def _list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        caller = self._identify(context)
        listings = [tool.listing for tool in TOOLS.values() if tool.is_open_to(caller)]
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
        worker = self.worker if tool.effect == "reads" else self.writer
        result = await worker.run(lambda: self.call_now(caller, tool, sent))
        if tool.effect != "reads":
            await self.subscriptions.announce_changes()
        return result

    def call_now(self, caller: Caller, tool: Tool, sent: dict[str, Any]) -> types.CallToolResult:
        """`call` for who is on the right thread already."""
        try:
            with self._borrow() as home:
                return tool.call(Memory.of(home, caller), sent)
        except Exception as error:  # noqa: BLE001
            # Without the exception's text, which could quote a memory.
            trace = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s failed with %s.\n%s", tool.name, type(error).__name__, trace)
            problem = f"{tool.name} failed ({type(error).__name__}). See the server's log."
            return failure(problem, MerkwerkError.code)

    async def _on_worker(self, caller: Caller, read: Callable[[Memory], T]) -> T:
        def work() -> T:
            with self._borrow() as home:
                return read(Memory.of(home, caller))

        return await self.worker.run(work)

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
            text = await self._on_worker(self._identify(context), resource.read)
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


class Subscriptions:
    """Tells subscribers of a change, whoever made it. It looks only while there are any."""

    def __init__(self, read: Callable[[Callable[[Memory], object]], Awaitable[object]]) -> None:
        self._read = read
        self._bus = InMemorySubscriptionBus()
        self._listen = ListenHandler(self._bus)
        self._watchers: Counter[str] = Counter()
        self._streams: Counter[str] = Counter()
        self._revisions: dict[str, object] = {}
        # 2025 clients: only stdio can reach them unasked, so there is at most one.
        self._direct: dict[str, Callable[[str], Awaitable[None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._watchers)

    async def subscribe(self, uri: str, notify: Callable[[str], Awaitable[None]]) -> None:
        if uri not in self._direct:
            await self._watch([uri])
        self._direct[uri] = notify

    def unsubscribe(self, uri: str) -> None:
        if self._direct.pop(uri, None):
            self._watchers -= Counter([uri])

    async def listen(
        self, caller: Caller, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        wanted, own = params.notifications, Counter([caller.identity])
        if self._streams[caller.identity] >= MOST_STREAMS_EACH:
            problem = f"This client has {MOST_STREAMS_EACH} streams open already. Close one first."
            raise MCPError(types.INTERNAL_ERROR, problem, {"code": "too-many"})
        asked = wanted.resource_subscriptions or ()
        uris = [uri for uri, r in RESOURCES.items() if uri in asked and r.is_open_to(caller)]
        if asked:
            wanted.resource_subscriptions = uris
        self._streams += own
        try:
            await self._watch(uris)
            return await self._listen(context, params)
        finally:
            self._streams -= own
            self._watchers -= Counter(uris)

    async def announce_changes(self) -> None:
        for uri in list(self._watchers):
            if await self._has_changed(uri):
                await self._bus.publish(ResourceUpdated(uri=uri))
                if notify := self._direct.get(uri):
                    await notify(uri)

    @contextlib.asynccontextmanager
    async def polling(self) -> AsyncIterator[None]:
        async def poll() -> None:
            while True:
                await anyio.sleep(_POLL_SECONDS)
                await self.announce_changes()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(poll)
            yield
            tasks.cancel_scope.cancel()

    def end_streams(self) -> None:
        self._listen.close()

    async def _watch(self, uris: list[str]) -> None:
        # Counted before anything is awaited, since a stream that is cancelled here is uncounted.
        new = [uri for uri in uris if uri not in self._watchers]
        self._watchers.update(uris)
        for uri in new:
            await self._has_changed(uri)

    async def _has_changed(self, uri: str) -> bool:
        try:
            revision = await self._read(RESOURCES[uri].revision)
        except MerkwerkError:
            return False  # whoever reads the resource gets the reason
        changed = revision != self._revisions.get(uri)
        self._revisions[uri] = revision
        return changed
