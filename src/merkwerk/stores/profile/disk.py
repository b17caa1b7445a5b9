"""One profile file as it was read, and writing it back."""

import contextlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from merkwerk.errors import Conflict, StorageError
from merkwerk.storage import files
from merkwerk.storage.decoding import decode, encode_like


@dataclass(frozen=True)
class Reading:
    path: Path
    data: bytes | None
    """None for a missing file."""

    @classmethod
    def of(cls, path: Path) -> "Reading":
        try:
            return cls(path, path.read_bytes())
        except FileNotFoundError:
            return cls(path, None)

    @cached_property
    def text(self) -> str:
        return decode(self.data or b"")

    @cached_property
    def digest(self) -> str:
        return files.digest(self.data or b"")

    @cached_property
    def _is_utf8(self) -> bool:
        return "utf-8" in json.detect_encoding(self.data or b"")

    @cached_property
    def _is_legacy(self) -> bool:
        return self._is_utf8 and not (self.data or b"").endswith(self.text.encode())

    def encoding_of(self, raw: str) -> str | None:
        """How a block is encoded, in a file where that can differ from line to line."""
        if raw.isascii() or not self._is_legacy:
            return None
        return "utf-8" if raw.encode() in (self.data or b"") else "cp1252"

    def encode(self, text: str, restored: list[bytes]) -> bytes:
        """`restored` holds lines that come back, in the bytes that they had."""
        model = [self.data or b"", *(restored if self._is_utf8 else [])]
        return encode_like(b"\n".join(model), text)

    def write(self, data: bytes | None, rollback: contextlib.ExitStack) -> None:
        """Replace the file, or delete it for None, unless it has changed since it was read."""
        real = self.path.resolve()
        if self.data is not None and real.exists() and not files.is_writable(real):
            raise StorageError(f"{self.path} is read-only, so nothing was changed.")
        files.make_folder(real.parent)
        # Under the write lock, any such file is left over from a crash, and may hold erased text.
        for stale in files.temporaries(real):
            stale.unlink(missing_ok=True)
        rollback.enter_context(files.restoring(real, self.data, data))
        if not _swap(real, self.data, data):
            raise Conflict(f"{self.path.name} was edited just now, so nothing changed. Try again.")


def _swap(path: Path, old: bytes | None, new: bytes | None) -> bool:
    temporary = None if new is None else files.write_temporary(path, new)
    try:
        # Editors take no lock, so look as late as possible: after the slow sync.
        if Reading.of(path).data != old:
            return False
        if temporary:
            files.rename(temporary, path)
        else:
            path.unlink(missing_ok=True)
            files.sync_folder(path.parent)
        return True
    finally:
        if temporary:
            files.discard(temporary)
