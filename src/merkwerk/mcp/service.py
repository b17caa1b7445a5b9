"""The MCP server, the same for both transports. They differ only in who the caller is."""

import contextlib
import logging
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError
from merkwerk.mcp.catalog import RESOURCES, TOOLS, Resource, instructions
from merkwerk.mcp.subscriptions import Subscriptions
from merkwerk.mcp.tool import Tool, failure
from merkwerk.mcp.worker import Worker
from merkwerk.memory import Memory
from merkwerk.search.backlog import Embedder
from merkwerk.text import quoted
from merkwerk.version import __version__

log = logging.getLogger(__name__)

Context = ServerRequestContext[Any]
_RESOURCE_NOT_FOUND = -32002


class Service:
    def __init__(
        self,
        memory: Memory,
        identify: Callable[[Context], Caller],
        download: bool = False,
        observe: Callable[[Context, str, bool], None] = lambda *_: None,
        before_call: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`memory` is the view of the process itself; `identify` names each request's caller."""
        self.memory = memory
        self.worker = Worker()
        self.subscriptions = Subscriptions(memory, self.worker)
        self._identify, self._observe, self._before_call = identify, observe, before_call
        self._embedder = Embedder(memory.home.index.vectors, download)
        self.server: Server[Any] = Server(
            "merkwerk",
            version=__version__,
            instructions=instructions(memory.caller.toolsets),
            lifespan=self._lifespan,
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

    def close(self) -> None:
        self.worker.close()
        self._embedder.close()
        self.memory.close()

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: Server[Any]) -> AsyncIterator[None]:
        async with self.subscriptions.polling():
            yield

    async def _list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        caller = self._identify(context)
        return types.ListToolsResult(
            tools=[tool.listing for tool in TOOLS.values() if tool.is_open_to(caller)]
        )

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if self._before_call:
            await self._before_call()
        caller, tool = self._identify(context), TOOLS.get(params.name)
        if not tool or tool.toolset not in caller.toolsets:
            names = ", ".join(tool.name for tool in TOOLS.values() if tool.is_open_to(caller))
            return failure(f"There is no tool {quoted(params.name)} here. There are: {names}.")
        result = await self.call(caller, tool, params.arguments or {})
        self._observe(context, tool.name, result.is_error)
        return result

    async def call(self, caller: Caller, tool: Tool, sent: dict[str, Any]) -> types.CallToolResult:
        """Run a tool from one of the caller's toolsets."""
        memory = Memory.of(self.memory.home, caller)
        try:
            with self._embedder.making_way():
                result = await self.worker.run(lambda: tool.call(memory, sent))
        except Exception as error:  # noqa: BLE001
            # Without the exception's text, which could quote a memory.
            trace = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s failed with %s.\n%s", tool.name, type(error).__name__, trace)
            result = failure(f"{tool.name} failed ({type(error).__name__}). See the server's log.")
        if tool.effect != "reads":
            await self.subscriptions.announce_changes()
        return result

    async def _list_resources(self, context: Context, _: object) -> types.ListResourcesResult:
        caller = self._identify(context)
        return types.ListResourcesResult(
            resources=[r.listing for r in RESOURCES.values() if r.is_open_to(caller)]
        )

    async def _list_resource_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def _list_prompts(self, *_: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[])

    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        resource = self._resource(context, params.uri)
        memory = Memory.of(self.memory.home, self._identify(context))
        try:
            text = await self.worker.run(lambda: resource.read(memory))
        except MerkwerkError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from error
        mime_type = resource.listing.mime_type
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=params.uri, mime_type=mime_type, text=text)]
        )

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

    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        caller, wanted = self._identify(context), params.notifications
        if uris := wanted.resource_subscriptions:
            wanted.resource_subscriptions = [
                uri for uri, r in RESOURCES.items() if uri in uris and r.is_open_to(caller)
            ]
        return await self.subscriptions.listen(context, params)

    def _resource(self, context: Context, uri: str) -> Resource:
        resource = RESOURCES.get(uri)
        if resource and resource.is_open_to(self._identify(context)):
            return resource
        # The 2026 revision gave up the code of its own.
        code = _RESOURCE_NOT_FOUND if context.protocol_version < "2026" else types.INVALID_PARAMS
        raise MCPError(code, f"There is no resource {quoted(uri)} here.", {"uri": uri})
