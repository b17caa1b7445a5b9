"""A tool's arguments: their schema for the client, and their check with messages for a model."""

import contextlib
import functools
import json
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from merkwerk.errors import BadInput
from merkwerk.guard import NOT_UNICODE
from merkwerk.text import listed, quoted

# Gemini CLI adds this to every tool and passes it on.
_ADDED_BY_CLIENTS = frozenset({"wait_for_previous"})
_EXPECTED = {
    "string_type": "a string",
    "list_type": "an array",
    **dict.fromkeys(("model_type", "dict_type"), "an object"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
}
_JSON_TYPES = {
    str: "a string",
    list: "an array",
    dict: "an object",
    bool: "a boolean",
    int: "a number",
    float: "a number",
}
_COMMA = re.compile("[,\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}]")

COMMA_LIST = object()
"""Marks a list whose entries never hold a comma, so that it may come comma-separated."""
EMPTY_MEANS_NONE = object()
"""Marks a filter for which ecc-memory defines `[]` as matching nothing."""
_ANY_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"  # a whole pair
    r"|(?P<lone>\\u[dD][89a-fA-F][0-9a-fA-F]{2})"
    r"|\\."
)
_UNDECODED = re.compile("[\udc80-\udcff]+")


class Record(BaseModel):
    """An object among the arguments."""

    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _mend(cls, value: Any) -> Any:
        """Models send arrays as JSON strings, and a blank for what they mean to leave out."""
        if not isinstance(value, dict):
            return value
        mended = dict(value)
        for key, field in _fields(cls).items():
            if key not in value:
                continue
            sent = value[key]
            if isinstance(sent, str) and _is_array(field):
                with contextlib.suppress(ValueError, RecursionError):
                    sent = decoded if isinstance(decoded := json.loads(sent), list) else sent
            elif isinstance(sent, bool) and field.annotation in (int, int | None):
                sent = [sent]  # or pydantic would take it for 0 or 1
            mended[key] = _split(sent) if COMMA_LIST in field.metadata else sent
            meant = field.is_required() or (sent == [] and EMPTY_MEANS_NONE in field.metadata)
            if _is_blank(mended[key]) and not meant:
                del mended[key]
        return mended


class Arguments(Record):
    refuses_unknown: ClassVar[bool] = True

    @classmethod
    def unknown(cls, sent: dict[str, Any]) -> list[str]:
        return [key for key in sent if key not in _fields(cls) and key not in _ADDED_BY_CLIENTS]

    @classmethod
    def parse(cls, sent: dict[str, Any]) -> Self:
        if cls.refuses_unknown and (unknown := cls.unknown(sent)):
            raise BadInput(
                f"Unknown argument {listed([quoted(key) for key in unknown])}. "
                f"This tool takes: {', '.join(_fields(cls))}."
            )
        try:
            return cls.model_validate(sent)
        except ValidationError as error:
            problems = [_describe(problem, sent) for problem in error.errors()]
            raise BadInput(f"Invalid arguments: {listed(problems, 3)}.") from error

    @classmethod
    def input_schema(cls) -> dict[str, Any]:
        """Without `$ref` and unions, which some clients drop or mangle."""
        schema = cls.model_json_schema()
        schema.pop("description", None)
        closed = {"additionalProperties": False} if cls.refuses_unknown else {}
        return _flatten(schema, schema.pop("$defs", {})) | closed


@functools.cache
def _fields(record: type[Record]) -> dict[str, FieldInfo]:
    """By the name under which each is sent."""
    return {field.alias or name: field for name, field in record.model_fields.items()}


def choices(allowed: Sequence[str]) -> Any:
    """For the schema only. The library checks the values, for the commands too."""
    return Field(json_schema_extra={"enum": list(allowed)})


def _is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def _split(value: object) -> object:
    if not isinstance(value, str | list):
        return value
    entries: list[object] = []
    for entry in [value] if isinstance(value, str) else value:
        entries += map(str.strip, _COMMA.split(entry)) if isinstance(entry, str) else [entry]
    return [entry for entry in entries if not _is_blank(entry)]


@functools.cache
def _is_array(field: FieldInfo) -> bool:
    return any(
        get_origin(option) is list for option in (field.annotation, *get_args(field.annotation))
    )


def _flatten(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    flat = {k: v for k, v in schema.items() if k not in ("title", "default", "$ref", "anyOf")}
    if "$ref" in schema:
        return _flatten(definitions[schema["$ref"].rpartition("/")[2]], definitions) | flat
    if "anyOf" in schema:
        (only,) = (option for option in schema["anyOf"] if option.get("type") != "null")
        return _flatten(only, definitions) | flat
    if "items" in flat:
        flat["items"] = _flatten(flat["items"], definitions)
    if "properties" in flat:
        flat["properties"] = {k: _flatten(v, definitions) for k, v in flat["properties"].items()}
    return flat


def _describe(problem: ErrorDetails, sent: dict[str, Any]) -> str:
    steps = problem["loc"]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)[1:]
    if problem["type"] == "missing":
        return f"{path} is missing"
    if expected := _EXPECTED.get(problem["type"]):
        value = sent[str(steps[0])] if len(steps) == 1 else problem["input"]
        return f"{path} must be {expected}, not {_JSON_TYPES.get(type(value), 'null')}"
    return f"{path}: {problem['msg']}"


def parseable(message: bytes) -> str:
    """Mark what is not Unicode, so that the tool's error can name its place.

    The SDK's parser would reject the whole message, often without saying which request it was.
    """
    try:
        text = message.decode()
    except UnicodeDecodeError:
        text = _UNDECODED.sub(NOT_UNICODE, message.decode(errors="surrogateescape"))
    if _ANY_SURROGATE.search(text):
        text = _ESCAPE.sub(lambda found: NOT_UNICODE if found["lone"] else found[0], text)
    return text
