"""`/mcp`: the SDK's stateless transport behind our own check of the token."""

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from merkwerk.caller import Caller
from merkwerk.errors import NotFound
from merkwerk.mcp.arguments import parseable
from merkwerk.mcp.catalog import TOOLS
from merkwerk.mcp.plain import PLAIN_REVISIONS, PlainCall
from merkwerk.mcp.service import Context, Service
from merkwerk.spaces.refs import named
from merkwerk.web.credentials import Credentials, refusal
from merkwerk.web.monitoring import record_of

_USUAL_HEADERS = {
    "content-type": ["application/json"],
    "accept": ["application/json, text/event-stream", "text/event-stream, application/json"],
    "mcp-protocol-version": PLAIN_REVISIONS,
}
MOST_BODY_BYTES = 4 * 1024 * 1024
_CALLER = "merkwerk.caller"


def plain_call(request: Request, body: str) -> PlainCall | None:
    usual = all(request.headers.get(name) in known for name, known in _USUAL_HEADERS.items())
    return PlainCall.of(body) if usual and request.method == "POST" else None


def caller_of(context: Context) -> Caller:
    assert context.request is not None
    caller: Caller = context.request.scope[_CALLER]
    return caller


def note_call(request: Request, tool: str, failed: bool) -> None:
    record = record_of(request.scope)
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
        record_of(scope).note(caller)
        if slow_down := self._credentials.throttle(caller):
            return await slow_down(scope, receive, send)
        if (space := request.path_params.get("space")) is not None:
            try:
                caller = caller.bound_to(named(space, [caller.person, *caller.spaces]))
            except NotFound as error:
                return await refusal(404, str(error), code=error.code)(scope, receive, send)
        if (body := await read_body(request)) is None:
            problem = "The request is larger than 4 MiB. Send it in several calls."
            return await refusal(413, problem)(scope, receive, send)
        text = parseable(body)
        call = plain_call(request, text)
        if call and (tool := TOOLS.get(call.params.name)) and tool.toolset in caller.toolsets:
            result = await self._service.call(caller, tool, call.params.arguments)
            note_call(request, tool.name, result.is_error)
            response = Response(call.reply(result), media_type="application/json")
            return await response(scope, receive, send)
        return await self._pass_to_sdk(request, caller, text, send)

    async def _pass_to_sdk(self, request: Request, caller: Caller, body: str, send: Send) -> None:
        unread = [{"type": "http.request", "body": body.encode()}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        ended = False

        async def send_while_allowed(message: Message) -> None:
            """A subscription's stream can outlast its token, or a share."""
            nonlocal ended
            streaming = not ended and message.get("more_body")
            if streaming and not _still_reaches(await self._credentials.caller_of(request), caller):
                ended = True
                await send({"type": "http.response.body"})
            if not ended:
                await send(message)

        scope = {**request.scope, _CALLER: caller}
        await self.sessions.handle_request(scope, replay, send_while_allowed)


def _still_reaches(now: Caller | None, before: Caller) -> bool:
    return now is not None and set(before.spaces) <= set(now.spaces)


async def read_body(request: Request, most: int = MOST_BODY_BYTES) -> bytes | None:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            return None
    return bytes(body)
