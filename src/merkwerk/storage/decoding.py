"""Bytes to text, for files that people save with all kinds of editors."""

import json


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
