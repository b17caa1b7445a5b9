"""Finding the JSON values in a graph file's text, around whatever damage it has."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from merkwerk.storage.decoding import decode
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
_decode_in_line = json.JSONDecoder(
    strict=False, parse_constant=_finite, parse_float=_finite
).raw_decode
_decode_across_lines = json.JSONDecoder(parse_constant=_finite, parse_float=_finite).raw_decode


def decode_joined(data: bytes) -> str:
    """The text of a file whose parts may differ in their encoding."""
    if data.startswith(b"\0" * 4):
        data = data.lstrip(b"\0")
    if data.startswith((b"\xfe\xff", b"\0")) or b"\xff\xfe" not in data:
        return decode(data)
    return "".join(map(decode, _UTF16_PART.split(data)))


def scan(text: str) -> Iterator[tuple[int, Any]]:
    """Each value or `Damage`, with the number of the line on which it starts."""
    position, number, failures = 0, 1, 0
    while position < len(text):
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
