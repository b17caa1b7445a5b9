"""Telling clients that a resource has changed."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.shared.exceptions import MCPError

from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError
from merkwerk.mcp.catalog import RESOURCES
from merkwerk.memory import Memory

# The SDK serves 1,024 in all.
MOST_STREAMS_EACH = 64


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

    def has_streams(self) -> bool:
        return bool(self._streams)

    async def subscribe(self, uri: str, notify: Callable[[str], Awaitable[None]]) -> None:
        if uri not in self._direct:
            await self._watch([uri])
        self._direct[uri] = notify

    def unsubscribe(self, uri: str) -> None:
        if self._direct.pop(uri, None):
            self._watchers -= Counter([uri])

    async def listen(
        self,
        caller: Caller,
        context: ServerRequestContext[Any],
        params: types.SubscriptionsListenRequestParams,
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
