"""A plain `tools/call` of a 2025 client, which is answered without the SDK's session.

That runs several tasks for each request, which costs more than most tools. Whatever is unusual or
invalid is still left to it.
"""

from typing import Any, Literal

import mcp_types as types
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

PLAIN_REVISIONS = ("2025-03-26", "2025-06-18", "2025-11-25")


class _Exact(BaseModel):
    # pydantic would copy a default that is not frozen, for every call.
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)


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
    def of(cls, message: str) -> "PlainCall | None":
        try:
            return cls.model_validate_json(message)
        except ValidationError:
            return None

    def reply(self, result: types.CallToolResult) -> bytes:
        fields = {"content", "structured_content", "is_error", "meta"}
        dumped = to_json(result, include=fields, by_alias=True, exclude_none=True)
        return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (to_json(self.id), dumped)
