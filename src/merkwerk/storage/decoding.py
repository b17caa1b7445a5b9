"""Bytes to text, for files that people save with all kinds of editors."""

import codecs
import json


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("merkwerk-cp1252", _as_cp1252)


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, without its BOM.

    Bytes that are not UTF-8 are read as cp1252 one by one, so that a line added with an old
    Windows editor does not garble the rest.
    """
    encoding = json.detect_encoding(data)
    return data.decode(encoding, "merkwerk-cp1252" if "utf-8" in encoding else "replace")
