"""Telling subscribers that a resource has changed, whichever process or editor changed it."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from typing import Any

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated

from merkwerk.errors import MerkwerkError
from merkwerk.mcp.catalog import RESOURCES
from merkwerk.mcp.worker import Worker
from merkwerk.memory import Memory

_POLL_SECONDS = 1.0


class Subscriptions:
    """Looks at a resource only while someone is subscribed to it."""

    def __init__(self, memory: Memory, worker: Worker) -> None:
        self._memory = memory
        self._worker = worker
        self._bus = InMemorySubscriptionBus()
        self._listen = ListenHandler(self._bus)
        self._watchers: Counter[str] = Counter()
        self._revisions: dict[str, object] = {}
        # 2025 clients: only stdio can reach them unasked, so there is at most one.
        self._direct: dict[str, Callable[[str], Awaitable[None]]] = {}

    async def subscribe(self, uri: str, notify: Callable[[str], Awaitable[None]]) -> None:
        if uri not in self._direct:
            await self._watch([uri])
        self._direct[uri] = notify

    def unsubscribe(self, uri: str) -> None:
        if self._direct.pop(uri, None):
            self._watchers -= Counter([uri])

    async def listen(
        self, context: ServerRequestContext[Any], params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        uris = params.notifications.resource_subscriptions or []
        await self._watch(uris)
        try:
            return await self._listen(context, params)
        finally:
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

    async def _watch(self, uris: Iterable[str]) -> None:
        for uri in uris:
            if uri not in self._watchers:
                await self._has_changed(uri)
        self._watchers.update(uris)

    async def _has_changed(self, uri: str) -> bool:
        try:
            revision = await self._worker.run(partial(RESOURCES[uri].revision, self._memory))
        except MerkwerkError:
            return False  # whoever reads the resource gets the reason
        changed = revision != self._revisions.get(uri)
        self._revisions[uri] = revision
        return changed
