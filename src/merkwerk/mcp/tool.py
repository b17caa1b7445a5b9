"""What a tool is: declared once, as a function from checked arguments to a reply."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self, TypeVar

import mcp_types as types
from pydantic import Field, create_model
from pydantic_core import to_json

from merkwerk.caller import STORES, Caller, Right
from merkwerk.errors import MerkwerkError
from merkwerk.mcp.arguments import Arguments
from merkwerk.memory import Memory
from merkwerk.text import listed, quoted

Effect = Literal["reads", "adds", "removes"]
CODE = "merkwerk/code"
A = TypeVar("A", bound=Arguments)


class _Result(Protocol):
    @property
    def notices(self) -> Sequence[str]: ...

    def as_json(self) -> dict[str, Any]: ...


@dataclass
class Reply:
    data: dict[str, Any]
    notices: Sequence[str] = ()
    text: str | None = None
    """Where the text form is something other than the data as JSON."""

    @classmethod
    def of(cls, result: _Result) -> Self:
        return cls(result.as_json(), result.notices)


def as_text(data: object) -> str:
    # Indented, because one client drops a long line whole.
    return to_json(data, indent=2).decode()


def _as_rows(data: dict[str, Any]) -> str:
    """JSON with each key and each record of a list on one line: a third smaller than indented."""
    parts = []
    for key, value in data.items():
        text = to_json(value).decode()
        if isinstance(value, list) and value:
            text = "[\n" + ",\n".join(to_json(record).decode() for record in value) + "\n]"
        parts.append(f'"{key}":{text}')
    return "{" + ",\n".join(parts) + "}"


def failure(text: str, code: str) -> types.CallToolResult:
    """The text is for the model, and the code in `_meta` for programs."""
    content: list[types.ContentBlock] = [types.TextContent(text=text)]
    return types.CallToolResult(content=content, is_error=True, _meta={CODE: code})


@dataclass(frozen=True)
class Tool:
    toolset: str
    effect: Effect
    arguments: type[Arguments]
    function: Callable[[Memory, Any], Reply]
    error_code: str | None = None
    """ecc-memory's tools report a failure as JSON with a code."""
    right: Right | None = None
    """A caller without this right is not even offered the tool."""
    takes_space: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def rights(self) -> list[Right]:
        """A toolset that is named after a store is of no use without that store."""
        store = self.toolset if self.toolset in STORES else None
        return [right for right in (store, self.right) if right]

    @functools.cached_property
    def listing(self) -> types.Tool:
        return types.Tool(
            name=self.name,
            description=" ".join((self.function.__doc__ or "").split()),
            input_schema=self.arguments.input_schema(),
            annotations=types.ToolAnnotations(
                title=self.name.replace("_", " ").capitalize(),
                read_only_hint=self.effect == "reads",
                destructive_hint=self.effect == "removes",
                open_world_hint=False,
            ),
        )

    def listing_for(self, caller: Caller) -> types.Tool:
        if (tool := self.as_for(caller)) is self:
            return self.listing
        if caller.space is not None:
            warning = "Every member of this shared space reads it."
            return self.listing.model_copy(
                update={"description": f"{self.listing.description} {warning}"}
            )
        listing = tool.listing.model_copy(deep=True)
        names = listed([quoted(name, 300) for name in caller.spaces], 50)
        listing.input_schema["properties"]["space"]["description"] += f": {names}"
        return listing

    def as_for(self, caller: Caller) -> "Tool":
        """Only a caller who has a shared space hears of spaces."""
        has_any = caller.shares or not caller.reaches_private
        return self._with_space if self.takes_space and has_any else self

    @functools.cached_property
    def _with_space(self) -> "Tool":
        space = Field(None, description="Only if the user wants others to see it, a shared space")
        arguments = create_model("InSpaces", __base__=self.arguments, space=(str | None, space))
        return replace(self, arguments=arguments, takes_space=False)

    def is_open_to(self, caller: Caller) -> bool:
        if not all(map(caller.may, self.rights)):
            return False
        return self.toolset in caller.toolsets and (self.effect == "reads" or caller.may("write"))

    def call(self, memory: Memory, sent: dict[str, Any]) -> types.CallToolResult:
        """Clients show the model either the text or the structured part, so both are complete."""
        try:
            memory.caller.require(*self.rights)
            reply = self.function(memory, self.arguments.parse(sent))
        except MerkwerkError as error:
            return self._failure(error)
        notices = list(reply.notices)
        if unknown := self.arguments.unknown(sent):
            notices.append(f"Ignored the unknown argument {listed([quoted(k) for k in unknown])}.")
        notice = " ".join(notices)
        # First, because the start is all that every client keeps of a long reply.
        data = {"notice": notice} | reply.data if notice else reply.data
        render = as_text if self.toolset == "graph" else _as_rows
        texts = [render(data)] if reply.text is None else [reply.text, notice]
        content: list[types.ContentBlock] = [types.TextContent(text=text) for text in texts if text]
        return types.CallToolResult(content=content, structured_content=data)

    def _failure(self, error: MerkwerkError) -> types.CallToolResult:
        if not self.error_code:
            return failure(str(error), error.code)
        cause = error.__cause__  # its own text holds no path
        message = f"{cause.strerror}." if isinstance(cause, OSError) else str(error)
        report = {"error": {"code": self.error_code, "message": message}}
        return failure(as_text(report), error.code)


class Toolset:
    def __init__(self, name: str) -> None:
        self.name = name
        self.tools: list[Tool] = []

    def tool(
        self,
        effect: Effect,
        error_code: str | None = None,
        right: Right | None = None,
        takes_space: bool = False,
    ) -> Callable[[Callable[[Memory, A], Reply]], Tool]:
        """Declare a tool. The function's name and docstring are what the model reads."""

        def declare(function: Callable[[Memory, A], Reply]) -> Tool:
            arguments = inspect.get_annotations(function)["sent"]
            tool = Tool(self.name, effect, arguments, function, error_code, right, takes_space)
            self.tools.append(tool)
            return tool

        return declare
