"""Recognising the text of a purge, however it is spelled, and what a purge reports."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from merkwerk.errors import BadInput
from merkwerk.guard import redact, without_hidden
from merkwerk.storage import files
from merkwerk.storage.decoding import decode
from merkwerk.text import shortened

OUT_OF_REACH = (
    "backups and exports",
    "git history and other clones",
    "notes of projects that this home has not opened since it began or lost merkwerk.db",
    "the files that you imported from",
    "your clients' transcripts",
    "your shell's history",
    "file system snapshots and freed disk blocks",
)


@dataclass(frozen=True)
class Finding:
    place: str
    kind: str
    excerpt: str = ""


@dataclass
class Report:
    """What a purge has found and erased. No field of it holds the purged text."""

    found: list[Finding]
    change: str | None = None
    left: list[str] = field(default_factory=list)
    """What still holds the text, or could not be checked."""
    backups: list[str] = field(default_factory=list)
    """The archives that Merkwerk itself has made in the home. A purge leaves them as they are."""

    def as_json(self) -> dict[str, Any]:
        return {"erased": bool(self.change), **asdict(self), "outOfReach": OUT_OF_REACH}


@dataclass(frozen=True)
class Step:
    """One part of a purge. It may fail without stopping the others."""

    paths: list[Path]
    """The files and folders to scan afterwards."""
    find: Callable[[], Iterable[Finding]]
    erase: Callable[[], None]


_SHORTEST = 4
_MASK = "[…]"
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
# A damaged line quoted in another JSON string is escaped twice.
_MOST_ESCAPINGS = 2


def _fold(text: str) -> str:
    if not text.isascii():
        # Hidden characters never reach the index, so there the text would stand whole.
        text = unicodedata.normalize("NFC", without_hidden(text).casefold())
    return " ".join(text.lower().split())


class Needle:
    """The text that a purge looks for. Letter case, white space and JSON escapes do not matter."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.folded = _fold(text)
        if len(self.folded) < _SHORTEST:
            raise BadInput(f"Give at least {_SHORTEST} characters: less would match too much.")
        self._pattern = re.compile(r"\s+".join(map(re.escape, text.split())), re.IGNORECASE)

    def in_text(self, text: str) -> bool:
        for _ in range(_MOST_ESCAPINGS + 1):
            if self._is_in(_fold(text)):
                return True
            if "\\" not in text:
                break
            text = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
        return False

    def _is_in(self, folded: str) -> bool:
        return self.folded in folded

    def in_value(self, value: object) -> bool:
        """Whether the text is in a JSON value, keys included, or in a database cell."""
        if isinstance(value, dict):
            return any(map(self.in_value, value.items()))
        if isinstance(value, list | tuple):
            return any(map(self.in_value, value))
        if isinstance(value, bytes):
            return self.in_bytes(value)
        return value is not None and self.in_text(str(value))

    def in_bytes(self, data: bytes) -> bool:
        if self.in_text(data.decode(errors="replace")):
            return True
        readings = [] if data.isascii() else [("cp1252", 0)]
        if b"\0" in data:
            # UTF-16 that was appended to other text may start at an odd byte.
            readings += [(f"utf-16-{order}", start) for order in ("le", "be") for start in (0, 1)]
        if any(self.in_text(data[start:].decode(name, "replace")) for name, start in readings):
            return True
        return bool(readings) and self.in_text(decode(data))

    def masked(self, text: str) -> str:
        """A text that is fit to print, with the purged text and any secret masked."""
        text = self._pattern.sub(_MASK, redact(text))
        return _MASK if self.in_text(text) else text

    def finding(self, place: object, kind: str, text: str = "") -> Finding:
        excerpt = " ".join(self.masked(text).split())
        if (start := excerpt.find(_MASK) - 50) > 0:
            excerpt = "…" + excerpt[start:]
        return Finding(self.masked(str(place)), kind, shortened(excerpt, 120))

    def in_temporaries(self, paths: Iterable[Path]) -> Step:
        """The step that deletes those of the temporary files that hold the text."""

        def holding() -> list[Path]:
            return [path for path in listed if self.in_bytes(files.read_bytes(path))]

        listed = list(paths)
        return deleting(listed, holding, lambda path: self.finding(path, "temporary file"))


def deleting(
    scanned: list[Path], paths: Callable[[], Iterable[Path]], finding: Callable[[Path], Finding]
) -> Step:
    def erase() -> None:
        for path in paths():
            with contextlib.suppress(OSError):  # the scan at the end names it
                path.unlink()
                files.sync_folder(path.parent)

    return Step(scanned, lambda: map(finding, paths()), erase)
