"""USER.md and MEMORY.md. Comments, blocks and headings go whole; every other byte stays."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from merkwerk.errors import StorageError
from merkwerk.markdown import lines_of, outline
from merkwerk.memory.home import Home
from merkwerk.purge.needle import Needle
from merkwerk.purge.report import Finding
from merkwerk.purge.step import Step
from merkwerk.storage import files
from merkwerk.storage.decoding import decode, encode_like
from merkwerk.stores.profile.mirror import PLACES
from merkwerk.stores.profile.store import ProfileStore

_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


def steps(home: Home, needle: Needle) -> Iterator[Step]:
    for target in PLACES:
        path = home.profile.path(target).resolve()
        find = functools.partial(_find, path, needle)
        yield Step([path], find, functools.partial(_erase, home.profile, path, needle))


def _without(text: str, needle: Needle) -> tuple[str, list[tuple[str, str]]]:
    """What is left, and the kind and text of each part that went."""
    gone = [("comment", c) for c in _COMMENT.findall(text) if needle.in_text(c)]
    text = _COMMENT.sub(lambda found: "" if needle.in_text(found[0]) else found[0], text)
    while needle.in_text(text):
        lines = lines_of(text)
        end = next(n for n in range(1, len(lines) + 1) if needle.in_text("".join(lines[:n])))
        start = next(n for n in reversed(range(end)) if needle.in_text("".join(lines[n:end])))
        blocks, headings = outline(text)
        parts = [("block", b.start, b.end) for b in blocks]
        parts += [("heading", h.start, h.end) for h in headings]
        kind = "line"
        for name, first, last in parts:
            if first < end and start < last:
                kind, start, end = name, min(start, first), max(end, last)
        gone.append((kind, "".join(lines[start:end])))
        text = "".join(lines[:start] + lines[end:])
    return text, gone


def _temporaries(path: Path, needle: Needle) -> list[Path]:
    return [p for p in files.temporaries(path) if needle.in_bytes(files.read_bytes(p))]


def _find(path: Path, needle: Needle) -> Iterator[Finding]:
    for kind, text in _without(decode(files.read_bytes(path)), needle)[1]:
        yield needle.finding(path, kind, text)
    for temporary in _temporaries(path, needle):
        yield needle.finding(temporary, "temporary file")


def _erase(store: ProfileStore, path: Path, needle: Needle) -> None:
    with store.database.writing():  # keeps other writers waiting
        store.refresh()  # so that earlier hand edits keep their place in history
        for temporary in _temporaries(path, needle):
            temporary.unlink(missing_ok=True)
        data = files.read_bytes(path)
        text, gone = _without(decode(data), needle)
        if gone:
            if not files.is_writable(path):
                raise StorageError(f"{path} is read-only.")
            files.replace(path, encode_like(data, text))
            store.refresh()
