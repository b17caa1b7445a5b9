"""Editing JSON with comments in place: all text outside the edited member stays as it is."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Keys = Sequence[str | int]

_GAP = re.compile(r"(?:[ \t\r\n]+|//[^\r\n]*|/\*.*?\*/)*", re.DOTALL)
_SPACE = " \t\r\n"
_DECODER = json.JSONDecoder()


@dataclass
class _Node:
    """A value's span. `head` is where its key starts, `comma` where the one after it stands."""

    start: int
    end: int = 0
    value: Any = None
    key: str | int = 0
    head: int = 0
    comma: int | None = None
    members: list["_Node"] = field(default_factory=list)


def loads(text: str) -> Any:
    """A text with nothing but comments is an empty object. Raises `ValueError`."""
    return {} if _skip(text, 0) == len(text) else _find(text, ()).value


def put(text: str, keys: Keys, value: Any) -> str:
    """Set a member of an existing container. The index after an array's last one appends."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if _skip(text, 0) == len(text):
        text += (newline if text and not text.endswith("\n") else "") + "{}" + newline
    parent = _find(text, keys[:-1])
    found = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    step = found[1] if found else "  "
    outer, last = _indent(text, parent.start), parent.members[-1] if parent.members else None
    inline = last and "\n" not in text[parent.start : last.head]
    indent = _indent(text, last.head) if last else outer + step
    written = json.dumps(value, ensure_ascii=False, indent=None if inline else step)
    written = written.replace("\n", newline + indent)
    if old := _member(parent, keys[-1]):
        return text[: old.start] + written + text[old.end :]
    if isinstance(keys[-1], str):
        written = f"{json.dumps(keys[-1], ensure_ascii=False)}: {written}"
    if last and inline:
        return f"{text[: last.end]}, {written}{text[last.end :]}"
    # After any comment on the last member, so that the comment stays with it.
    at = len(text[: parent.end - 1].rstrip(_SPACE))
    written = newline + indent + written
    if not last:
        written += "" if "\n" in text[at : parent.end] else newline + outer
    elif last.comma is None:
        return f"{text[: last.end]},{text[last.end : at]}{written}{text[at:]}"
    else:
        written += ","
    return text[:at] + written + text[at:]


def drop(text: str, keys: Keys) -> str:
    """Remove a member and the comma and line that `put` added with it."""
    parent = _find(text, keys[:-1])
    node = _member(parent, keys[-1])
    if not node:
        return text
    before, after = text[: node.head], text[node.end :]
    if node.comma is not None:
        after = text[node.end : node.comma] + text[node.comma + 1 :]
    elif len(parent.members) > 1 and (comma := parent.members[-2].comma):
        before = before[:comma] + before[comma + 1 :]
    bare = before.rstrip(_SPACE)
    if len(bare) == parent.start + 1 and after.lstrip(_SPACE)[0] in "}]":
        return bare + after.lstrip(_SPACE)
    # Joining two lines could put what follows into a line comment.
    joins = "\n" in before[len(bare) :] and not after.lstrip(" \t").startswith(("\r", "\n"))
    text = (before if joins else bare) + after
    # Of a repeated key, the earlier one would now take effect.
    return drop(text, keys) if isinstance(keys[-1], str) else text


def _indent(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _member(parent: _Node, key: str | int) -> _Node | None:
    return next((node for node in reversed(parent.members) if node.key == key), None)


def _find(text: str, keys: Keys) -> _Node:
    node = _parse(text, _skip(text, 0))
    if (rest := _skip(text, node.end)) != len(text):
        raise json.JSONDecodeError("Extra data", text, rest)
    for key in keys:
        if not (member := _member(node, key)):
            raise KeyError(key)
        node = member
    return node


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _parse(text: str, at: int) -> _Node:
    node = _Node(at)
    closing = {"{": "}", "[": "]"}.get(text[at : at + 1])
    if not closing:
        node.value, node.end = _DECODER.raw_decode(text, at)
        return node
    at = _skip(text, at + 1)
    while not text.startswith(closing, at):
        head = at
        key: str | int = len(node.members)
        if closing == "}":
            if not text.startswith('"', at):
                raise json.JSONDecodeError("Expecting a key or '}'", text, at)
            key, at = _DECODER.raw_decode(text, at)
            if not text.startswith(":", at := _skip(text, at)):
                raise json.JSONDecodeError("Expecting ':'", text, at)
            at = _skip(text, at + 1)
        member = _parse(text, at)
        member.key, member.head = key, head
        node.members.append(member)
        if text.startswith(",", at := _skip(text, member.end)):
            member.comma, at = at, _skip(text, at + 1)
        elif not text.startswith(closing, at):
            raise json.JSONDecodeError(f"Expecting ',' or '{closing}'", text, at)
    node.end = at + 1
    values = {member.key: member.value for member in node.members}
    node.value = values if closing == "}" else list(values.values())
    return node
