"""What all formats do to text in the same way."""

import json
import re
from collections.abc import Iterator

LINE_END = re.compile(r"\r\n|\r|\n")
"""Unlike `str.splitlines`, only what editors, Markdown and JSON count as one."""

compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def utf16_length(text: str) -> int:
    """As JavaScript counts, and with it ecc-memory and Claude Code."""
    return len(text.encode("utf-16-le")) // 2


def utf16_start(text: str, length: int) -> str:
    """At most that long, and never half an emoji."""
    return text.encode("utf-16-le")[: 2 * length].decode("utf-16-le", "ignore")


def pieces(text: str, longest: int) -> Iterator[str]:
    """Cut at a paragraph's end if there is one, else a line's, a sentence's or a word's."""
    text, start = text.strip(), 0
    while len(text) - start > longest:
        earliest, latest = start + longest // 3, start + longest
        breaks = (text.rfind(mark, earliest, latest) for mark in ("\n\n", "\n", ". ", "。", " "))
        end = next((found + 1 for found in breaks if found > 0), latest)
        if piece := text[start:end].strip():
            yield piece
        start = end
    if piece := text[start:].strip():
        yield piece
