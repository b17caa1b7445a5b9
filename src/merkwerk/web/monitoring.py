"""One log line and a few numbers for each request. Never a token, a query or a memory's text."""

import logging
import time
from dataclasses import dataclass
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from merkwerk.access.tokens import key_of
from merkwerk.caller import OWNER, Caller
from merkwerk.spaces.folders import handle_of

log = logging.getLogger("merkwerk.requests")

_RECORD = "merkwerk.record"
_OTHER_PEOPLE = "(other people)"
_METHODS = ("GET", "POST", "HEAD", "PUT", "DELETE", "OPTIONS")
_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


@dataclass
class Record:
    """What is logged of a request. Its handler fills it in, and never with text that was sent."""

    caller: str = "-"
    tool: str = "-"
    outcome: str = "-"
    person: str = OWNER
    is_routine: bool = False
    """Such a request comes every few seconds, and would drown the log."""

    def note(self, caller: Caller) -> None:
        self.caller, self.person = caller.name, caller.person


def record_of(scope: Scope) -> Record:
    record: Record = scope.get(_RECORD) or Record()
    return record


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter = partial(Counter, registry=registry)
        histogram = partial(Histogram, registry=registry, buckets=_BUCKETS_SECONDS)
        self.requests = counter("merkwerk_requests", "HTTP requests", ["route", "status"])
        self.calls = counter("merkwerk_tool_calls", "Tool calls", ["caller", "tool", "outcome"])
        self.seconds = histogram("merkwerk_tool_seconds", "Time for a tool call", ["tool"])


class Monitoring:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500
        scope[_RECORD] = record = Record()

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, watch)
        finally:
            self._note(scope, record, status, time.perf_counter() - started)

    def _note(self, scope: Scope, record: Record, status: int, seconds: float) -> None:
        # The route's pattern, since a path could hold anything.
        route = getattr(scope.get("route"), "path", "-")
        self._metrics.requests.labels(route, status).inc()
        if record.tool != "-":
            # The owner reads the metrics, and must not learn what any one person does.
            caller = record.caller if record.person == OWNER else _OTHER_PEOPLE
            self._metrics.calls.labels(caller, record.tool, record.outcome).inc()
            self._metrics.seconds.labels(record.tool).observe(seconds)
        log.log(
            logging.DEBUG
            if record.is_routine or (route, status) == ("/healthz", 200)
            else logging.INFO,
            "%s %s status=%d caller=%s tool=%s outcome=%s ms=%.1f",
            *(scope["method"] if scope["method"] in _METHODS else "-", route, status),
            *(key_of(handle_of(record.person), record.caller), record.tool),
            *(record.outcome, seconds * 1000),
        )
