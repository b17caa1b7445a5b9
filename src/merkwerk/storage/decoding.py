"""Bytes to text, for files that people save with all kinds of editors."""

import json
import re

_LINE_END = re.compile(r"(\r\n|\r|\n)")


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, without its BOM.

    A line that is not UTF-8 is read as cp1252, so that one added with an old Windows editor does
    not garble the rest.
    """
    encoding = json.detect_encoding(data)
    if "utf-8" not in encoding:
        return data.decode(encoding, "replace")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return "".join(map(_decode_line, data.splitlines(keepends=True)))


def _decode_line(line: bytes) -> str:
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        cut_off = error.reason == "unexpected end of data" and not line[: error.start].isascii()
        return line.decode("utf-8" if cut_off else "cp1252", "replace")


def encode_like(original: bytes, text: str) -> bytes:
    """An edited text in the encoding of its file. Lines that were there keep their bytes."""
    encoding = json.detect_encoding(original)
    if encoding in ("utf-16", "utf-32"):  # these codecs would choose the byte order themselves
        order = "le" if original.startswith(b"\xff") else "be"
        return f"\ufeff{text}".encode(f"{encoding}-{order}")
    if "utf-8" not in encoding or decode(original).encode(encoding) == original:
        return text.encode(encoding)
    known = {_decode_line(line): line for line in original.splitlines()}
    parts = _LINE_END.split(text)
    return b"".join(known.get(part) or _encode_legacy(part) for part in parts)


def _encode_legacy(line: str) -> bytes:
    """In cp1252 if that reads back the same. An emoji needs a line of UTF-8."""
    legacy = line.encode("cp1252", "replace")
    return legacy if _decode_line(legacy) == line else line.encode()
