"""Reading any graph file: its JSON values around any damage, and the records that they spell."""

import contextlib
import functools
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from merkwerk.storage.decoding import decode
from merkwerk.stores.graph.records import Entity, Relation
from merkwerk.text import LINE_END

_LINE = re.compile(r"[^\r\n]*(\r\n|\r|\n|\Z)")
# Between values: spaces, BOMs of joined files, array commas, and the zeros that a power cut leaves.
_FILLER = re.compile(r"[\s\ufeff,\0\x1a]*")
_RECORD_START = re.compile(r'\{\s*"(?:type"\s*:\s*"(?:entity|relation)|name|from)"')
# PowerShell's >> appends UTF-16 to whatever is there, and other programs append UTF-8 to that.
_UTF16_PART = re.compile(rb'(\xff\xfe.+?(?:\Z|[\n}]\0(?=\r?\n?(?:\xef\xbb\xbf)?\{")))', re.DOTALL)
_STRING_OR_SURPLUS_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[\]}])')
# A failed attempt costs time in proportion to the file, so a hopeless file gets only so many.
_MOST_FAILED_ATTEMPTS = 200


@dataclass(frozen=True)
class Damage:
    """Text that is not JSON."""

    text: str


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not JSON")
    return number


# Within one line a raw tab in a string is harmless. Across lines, strictness finds a cut-off one.
_decoder = functools.partial(json.JSONDecoder, parse_constant=_finite, parse_float=_finite)
_decode_in_line = _decoder(strict=False).raw_decode
_decode_across_lines = _decoder().raw_decode


def decode_joined(data: bytes) -> str:
    """The text of a file whose parts may differ in their encoding."""
    if data.startswith(b"\0" * 4):
        data = data.lstrip(b"\0")
    if data.startswith((b"\xfe\xff", b"\0")) or b"\xff\xfe" not in data:
        return decode(data)
    return "".join(map(decode, _UTF16_PART.split(data)))


def scan(text: str, known: re.Pattern[str] | None = None) -> Iterator[tuple[int, Any]]:
    """Each value or `Damage`, with the number of the line on which it starts.

    A line that `known` matches, with its end, is given as that match and not decoded.
    """
    position, number, failures = 0, 1, 0
    while position < len(text):
        if known and (found := known.match(text, position)):
            yield number, found
            position, number = found.end(), number + 1
            continue
        found = _LINE.match(text, position)
        assert found
        line = text[position : found.start(1)]
        start = _skip_filler(line, 0)
        while start < len(line):
            try:
                value, end = _decode_in_line(line, start)
            except (ValueError, RecursionError):
                break
            if not isinstance(value, dict | list):
                break
            yield number, value
            start = _skip_filler(line, end)
        if start < len(line) and line[start] in "{[" and failures < _MOST_FAILED_ATTEMPTS:
            try:
                value, end = _decode_across_lines(text, position + start)
            except (ValueError, RecursionError):
                failures += 1
            else:
                yield number, value
                number += len(LINE_END.findall(text, position, end))
                position = end
                continue
        if start < len(line):
            yield from ((number, value) for value in _salvage(line, start))
        position, number = found.end(), number + 1


def _skip_filler(line: str, start: int) -> int:
    filler = _FILLER.match(line, start)
    return filler.end() if filler else start


def _salvage(line: str, start: int) -> Iterator[Any]:
    """A record with a comma too many, or whole records appended to one that was cut off."""
    with contextlib.suppress(ValueError, RecursionError):
        mended = _STRING_OR_SURPLUS_COMMA.sub(r"\1", line[start:]) if len(line) < 100_000 else ""
        value, end = _decode_in_line(mended)
        if isinstance(value, dict) and _skip_filler(mended, end) == len(mended):
            yield value
            return
    failures = 0
    for found in _RECORD_START.finditer(line, start + 1):
        if found.start() < start or failures > _MOST_FAILED_ATTEMPTS:
            continue
        try:
            value, end = _decode_in_line(line, found.start())
        except (ValueError, RecursionError):
            failures += 1
            continue
        if start < found.start():
            yield Damage(line[start : found.start()])
        yield value
        start = _skip_filler(line, end)
    if start < len(line):
        yield Damage(line[start:])


UNKNOWN_TYPE = "unknown"
_Extra = dict[str, Any]

# Compared without case, underscores and hyphens. The first that a record has counts.
_NAME = ("name", "entityname", "entity")
_ENTITY_TYPE = ("entitytype", "type", "kind", "category")
_OBSERVATIONS = ("observations", "observation", "facts", "contents")
_TEXT = ("content", "text", "observation", "contents", "observations", "value", "fact")
_SOURCE = ("from", "source", "fromentity", "sourceentity", "fromname", "subject", "src")
_TARGET = ("to", "target", "toentity", "targetentity", "toname", "object", "dst")
_RELATION_TYPE = (
    *("relationtype", "relationshiptype", "reltype", "relation", "relationship"),
    *("predicate", "type", "label"),
)
_ENTITIES = ("entities", "nodes")
_RELATIONS = ("relations", "relationships", "edges")
_KINDS = {
    **dict.fromkeys(("entity", "node"), "entity"),
    **dict.fromkeys(("relation", "relationship", "edge"), "relation"),
    "observation": "observation",
}
_MARKERS = ("meta", "metadata", "header", "version", "schema", "marker")


@dataclass(frozen=True)
class Unreadable:
    """A value that is no graph record."""

    value: object


@dataclass(frozen=True)
class Marker:
    """A line by which another program knows the file as its own."""

    value: dict[str, Any]


Record = Entity | Relation | Marker | Unreadable


class _Malformed(Exception):
    pass


def standard_record(value: Any) -> Entity | Relation | None:
    """The record, if the value is in the form that we write."""
    match value:
        case {
            "type": "entity",
            "name": str(name),
            "entityType": str(entity_type),
            "observations": list(texts),
            **extra,
        } if all(type(text) is str for text in texts) and not (extra and _has_nested(extra)):
            return Entity(name, entity_type, texts, cast(_Extra, extra))
        case {
            "type": "relation",
            "from": str(source),
            "to": str(target),
            "relationType": str(relation_type),
            **extra,
        }:
            return Relation(source, target, relation_type, cast(_Extra, extra))
    return None


def records_in(value: Any, kind: str | None = None) -> Iterator[Record]:
    """The records in a value of any form. An empty container has none."""
    if isinstance(value, list) and all(isinstance(element, dict) for element in value[:1]):
        for element in value:
            yield from records_in(element, kind)
    elif isinstance(value, dict):
        try:
            yield from list(_read(_Fields(value), kind))
        except _Malformed:
            yield Unreadable(value)
    else:
        yield Unreadable(value)


@functools.lru_cache(maxsize=1024)
def _plain(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")


class _Fields:
    """A record's keys under their plain spelling. What is never taken is extra."""

    def __init__(self, value: dict[str, Any]) -> None:
        self.rest = dict(value)
        self._keys = {_plain(key): key for key in reversed(value)}

    def has(self, names: tuple[str, ...]) -> bool:
        return any(self._keys.get(name) in self.rest for name in names)

    def peek(self, names: tuple[str, ...]) -> Any:
        return self.rest.get(self._key(names))

    def take(self, names: tuple[str, ...]) -> Any:
        return self.rest.pop(self._key(names), None)

    def take_text(self, names: tuple[str, ...], default: str | None = None) -> str:
        value = self.take(names)
        return default if value is None and default is not None else _text(value)

    def _key(self, names: tuple[str, ...]) -> str:
        keys = [key for name in names if (key := self._keys.get(name, "\0")) in self.rest]
        return next((key for key in keys if self.rest[key] is not None), keys[0] if keys else "\0")


def _read(fields: _Fields, kind: str | None) -> Iterator[Record]:
    label = str(fields.peek(("type",))).lower()
    # In a list of entities, "relationship" or "node" is an entity's own type.
    if label in _KINDS and (kind != "entity" or label == kind or not fields.has(_NAME)):
        kind = _KINDS[label]
        fields.take(("type",))
        if isinstance(fields.peek(("data",)), dict) and not fields.has(_NAME + _SOURCE):
            fields = _Fields({**fields.take(("data",)), **fields.rest})
    kind = kind or _guess_kind(fields)
    if kind == "entity":
        yield from _entity(fields)
    elif kind == "relation":
        yield _relation(fields)
    elif kind == "observation":
        name = fields.take_text(("entityname", "entity", "name"))
        if not fields.has(_TEXT):
            raise _Malformed
        yield Entity(name, UNKNOWN_TYPE, _observations(fields.take(_TEXT)))
    elif _is_container(fields):
        yield from _members(fields.take(_ENTITIES), "entity")
        yield from _members(fields.take(_RELATIONS), "relation")
        yield from _members(fields.take(("observations",)), "observation")
    elif _is_marker(fields, label):
        yield Marker(fields.rest)
    elif fields.rest:
        raise _Malformed


def _guess_kind(fields: _Fields) -> str | None:
    if fields.has(_NAME) and fields.has(("entitytype", "observations", "facts")):
        return "entity"
    if fields.has(_SOURCE) and fields.has(_TARGET) and fields.has(_RELATION_TYPE):
        return "relation"
    if fields.has(("entityname", "entity")) and fields.has(_TEXT):
        return "observation"
    return "entity" if fields.rest.keys() == {"name", "type"} else None


def _is_container(fields: _Fields) -> bool:
    """Other programs' settings have keys like `nodes` too, but among keys of their own."""
    members = _ENTITIES + _RELATIONS
    if not fields.has(members):
        return False
    alone = all(_plain(key) in (*members, *_MARKERS, "observations") for key in fields.rest)
    has_both = fields.has(_ENTITIES) and fields.has(_RELATIONS)
    return alone or bool(fields.peek(("entities",))) or has_both


def _is_marker(fields: _Fields, label: str) -> bool:
    one_private_key = [key[:1] for key in fields.rest] == ["_"]
    return label.startswith("_") or label in _MARKERS or one_private_key


def _members(members: Any, kind: str) -> Iterator[Record]:
    if isinstance(members, dict):  # keyed by name
        members = [{"name": k, **v} if isinstance(v, dict) else {k: v} for k, v in members.items()]
    if members is not None:
        yield from records_in(members, kind)


def _entity(fields: _Fields) -> Iterator[Record]:
    name = fields.take_text((*_NAME, "id"))
    entity_type = fields.take_text(_ENTITY_TYPE, UNKNOWN_TYPE)
    texts = _observations(fields.take(_OBSERVATIONS))
    nested = fields.take(_RELATIONS) if _has_nested(fields.rest) else []
    yield Entity(name, entity_type, texts, _extra(fields, "name", "entityType", "observations"))
    for relation in nested:
        yield _relation(_Fields(relation), owner=name)


def _has_nested(extra: dict[Any, Any]) -> bool:
    nested = _Fields(extra).peek(_RELATIONS)
    return isinstance(nested, list) and bool(nested) and all(map(_is_nested_relation, nested))


def _is_nested_relation(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    fields = _Fields(value)
    return fields.has(_SOURCE + _TARGET) and fields.has(_RELATION_TYPE)


def _relation(fields: _Fields, owner: str | None = None) -> Relation:
    source, target = fields.take_text(_SOURCE, owner), fields.take_text(_TARGET, owner)
    relation_type = fields.take_text(_RELATION_TYPE)
    return Relation(source, target, relation_type, _extra(fields, "from", "to", "relationType"))


def _extra(fields: _Fields, *own_keys: str) -> dict[str, Any]:
    return {key: value for key, value in fields.rest.items() if key not in ("type", *own_keys)}


def _observations(value: Any) -> list[str]:
    elements = value if isinstance(value, list) else [value]
    return [
        _Fields(element).take_text(_TEXT) if isinstance(element, dict) else _text(element)
        for element in elements
        if element is not None
    ]


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float):  # typed without quotes
        return str(value).lower()
    raise _Malformed
