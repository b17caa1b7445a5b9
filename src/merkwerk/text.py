"""What all formats do to text in the same way, and helpers for the sentences of replies."""

import hashlib
import json
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence

LINE_END = re.compile(r"\r\n|\r|\n")
"""Unlike `str.splitlines`, only what editors, Markdown and JSON count as one."""

compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


# No script stacks this many marks, and sorting a longer run takes quadratic time.
_PILE_OF_MARKS = re.compile(r"([^\w\s\0-\u02ff]{30})[^\w\s\0-\u02ff]+")


def fingerprint(*parts: str) -> str:
    """Ten hex digits that depend on the texts alone. Ids in users' files are made of them."""
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=5).hexdigest()


def composed(text: str) -> str:
    """The form in which texts are compared: `ö` as one character, however it was typed."""
    return text if text.isascii() else unicodedata.normalize("NFC", _PILE_OF_MARKS.sub(r"\1", text))


def caseless(text: str) -> str:
    return composed(text).casefold()


def spellings(text: str) -> list[str]:
    """The text itself, then its other Unicode forms. macOS writes file names decomposed."""
    if text.isascii() or _PILE_OF_MARKS.search(text):
        return [text]
    return list(dict.fromkeys([text, *(unicodedata.normalize(f, text) for f in ("NFC", "NFD"))]))


def common_ends(one: Sequence[object], other: Sequence[object]) -> tuple[int, int]:
    """How many elements at the start, and then at the end, two texts or lists share."""
    most = min(len(one), len(other))
    # Comparing slices runs in C, which beats one loop in Python.
    start = bisect_left(range(1, most + 1), True, key=lambda n: one[:n] != other[:n])
    end = bisect_left(range(1, most - start + 1), True, key=lambda n: one[-n:] != other[-n:])
    return start, end


def line_at(text: str, position: int) -> int:
    return len(LINE_END.findall(text, 0, position)) + 1


def utf16_length(text: str) -> int:
    """The length of a text as JavaScript counts it, and with it ecc-memory and Claude Code."""
    return len(text.encode("utf-16-le")) // 2


def utf16_start(text: str, length: int) -> str:
    """The start of a text, at most `length` UTF-16 units long and never ending in half an emoji."""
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


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun[:-1]}ies" if noun.endswith("ty") else f"{count:,} {noun}s"


def shortened(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def quoted(text: str, length: int = 80) -> str:
    """A user's text inside a message: short, on one line and clearly delimited."""
    return json.dumps(shortened(text, length), ensure_ascii=False)


def listed(parts: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(parts) - most:,} more" if len(parts) > most else ""
    return ", ".join(parts[:most]) + rest
