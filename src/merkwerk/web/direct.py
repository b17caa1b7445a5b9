"""Answering a plain `tools/call` of a 2025 client without the SDK's transport.

That builds a session with several tasks for each such request, which costs more than most tools.
Whatever is unusual or invalid is still left to it.
"""

from typing import Any, Literal

import mcp_types as types
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

_USUAL_HEADERS = {
    "content-type": ["application/json"],
    "accept": ["application/json, text/event-stream", "text/event-stream, application/json"],
    "mcp-protocol-version": ["2025-03-26", "2025-06-18", "2025-11-25"],
}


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
        fields = {"content", "structured_content", "is_error"}
        shown = result.model_dump(include=fields, by_alias=True, exclude_none=True)
        reply = {"jsonrpc": "2.0", "id": self.id, "result": shown}
        return Response(to_json(reply), media_type="application/json")
