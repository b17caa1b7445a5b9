"""`/mcp`: the SDK's stateless transport behind our own check of the token."""

from typing import Any, Literal

import mcp_types as types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from merkwerk.caller import Caller
from merkwerk.mcp.arguments import parseable
from merkwerk.mcp.catalog import TOOLS
from merkwerk.mcp.service import Context, Service
from merkwerk.web.credentials import Credentials, refusal
from merkwerk.web.monitoring import record_of

_USUAL_HEADERS = {
    "content-type": ["application/json"],
    "accept": ["application/json, text/event-stream", "text/event-stream, application/json"],
    "mcp-protocol-version": ["2025-03-26", "2025-06-18", "2025-11-25"],
}
MOST_BODY_BYTES = 4 * 1024 * 1024
_CALLER = "merkwerk.caller"


class _Exact(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _Meta(_Exact):
    progress_token: int | str = Field(0, alias="progressToken")
    tool_use: str = Field("", alias="claudecode/toolUseId")


class _Params(_Exact):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    meta: _Meta = Field(_Meta.model_construct(), alias="_meta")


class PlainCall(_Exact):
    """A plain `tools/call` of a 2025 client, which is answered without the SDK's transport.

    That builds a session with several tasks for each request, which costs more than most tools.
    Whatever is unusual or invalid is still left to it.
    """

    jsonrpc: Literal["2.0"]
    id: int | str
    method: Literal["tools/call"]
    params: _Params

    @classmethod
    def of(cls, request: Request, body: str) -> "PlainCall | None":
        usual = all(request.headers.get(name) in known for name, known in _USUAL_HEADERS.items())
        try:
            return cls.model_validate_json(body) if usual and request.method == "POST" else None
        except ValidationError:
            return None

    def response(self, result: types.CallToolResult) -> Response:
        fields = {"content", "structured_content", "is_error", "meta"}
        dumped = result.model_dump(include=fields, by_alias=True, exclude_none=True)
        reply = {"jsonrpc": "2.0", "id": self.id, "result": dumped}
        return Response(to_json(reply), media_type="application/json")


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
            note_call(request, tool.name, result.is_error)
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
            streaming = not ended and message.get("more_body")
            if streaming and not await self._credentials.caller_of(request):
                ended = True
                await send({"type": "http.response.body"})
            if not ended:
                await send(message)

        scope = {**request.scope, _CALLER: caller}
        await self.sessions.handle_request(scope, replay, send_while_allowed)


async def read_body(request: Request) -> bytes | None:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BODY_BYTES:
            return None
    return bytes(body)
