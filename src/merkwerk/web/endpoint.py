"""`/mcp`: the SDK's stateless transport behind our own check of the token."""

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from merkwerk.caller import Caller
from merkwerk.mcp.catalog import TOOLS
from merkwerk.mcp.service import Context, Service
from merkwerk.mcp.wire import parseable
from merkwerk.web.credentials import Credentials
from merkwerk.web.direct import PlainCall
from merkwerk.web.gate import refusal
from merkwerk.web.monitoring import record_of

MOST_BODY_BYTES = 4 * 1024 * 1024
_CALLER = "merkwerk.caller"


def caller_of(context: Context) -> Caller:
    assert context.request is not None
    caller: Caller = context.request.scope[_CALLER]
    return caller


def note_call(context: Context, tool: str, failed: bool) -> None:
    assert context.request is not None
    _note(context.request.scope, tool, failed)


def _note(scope: Scope, tool: str, failed: bool) -> None:
    record = record_of(scope)
    record.tool, record.outcome = tool, "error" if failed else "ok"


class McpEndpoint:
    def __init__(self, service: Service, credentials: Credentials) -> None:
        self._service, self._credentials = service, credentials
        self.sessions = StreamableHTTPSessionManager(
            service.server,
            json_response=True,
            stateless=True,
            # `AddressCheck` does this for every route, by rules that suit a tunnel.
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
            max_request_body_size=3 * MOST_BODY_BYTES,  # `parseable` can make a body longer
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        caller = await self._credentials.caller_of(request)
        if not caller:
            return await self._credentials.unauthorized(request)(scope, receive, send)
        record_of(scope).caller = caller.name
        if slow_down := self._credentials.throttle(caller):
            return await slow_down(scope, receive, send)
        try:
            body = await read_body(request)
        except ClientDisconnect:
            return None
        if body is None:
            problem = "The request is larger than 4 MiB. Send it in several calls."
            return await refusal(413, problem)(scope, receive, send)
        text = parseable(body)
        call = PlainCall.of(request, text)
        if call and (tool := TOOLS.get(call.params.name)) and tool.toolset in caller.toolsets:
            result = await self._service.call(caller, tool, call.params.arguments)
            _note(scope, tool.name, result.is_error)
            return await call.response(result)(scope, receive, send)
        return await self._pass_to_sdk(request, caller, text, send)

    async def _pass_to_sdk(self, request: Request, caller: Caller, body: str, send: Send) -> None:
        unread = [{"type": "http.request", "body": body.encode()}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        ended = False

        async def send_while_allowed(message: Message) -> None:
            """A subscription's stream can outlast its token."""
            nonlocal ended
            if (
                not ended
                and message.get("more_body")
                and not await self._credentials.caller_of(request)
            ):
                ended = True
                await send({"type": "http.response.body"})
            if not ended:
                await send(message)

        return await self.sessions.handle_request(
            {**request.scope, _CALLER: caller}, replay, send_while_allowed
        )


async def read_body(request: Request) -> bytes | None:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BODY_BYTES:
            return None
    return bytes(body)
