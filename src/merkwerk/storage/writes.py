"""The file writes of one change: all of them or none, also if the process is killed.

An intent file lists them before the first begins, and a second name keeps each old file, since a
full disk has no room to write it again. The last write decides: with it the change is whole.
"""

import errno
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from merkwerk.errors import Conflict, StorageError
from merkwerk.storage import files

_NO_HARD_LINKS = (errno.EPERM, errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP)  # macOS has all four


@dataclass(frozen=True)
class Replacement:
    """A file's new content, if it still has the old one. None is no file."""

    path: Path
    old: bytes | None
    new: bytes | None


@dataclass(frozen=True)
class Append:
    """A line that names its own change, so that alone it needs no intent."""

    path: Path
    line: bytes
    like: Path


Write = Replacement | Append


class _Step(NamedTuple):
    """What is needed to recognise one write and to take it back."""

    path: str
    digest: str | None
    kept: str | None
    size: int | None
    """For an append, the size that the file had."""


class Intent:
    """The file `.change`, which lists a change's writes. Its user must hold the home's lock."""

    def __init__(self, home: Path) -> None:
        self._home, self.path = home, home / ".change"
        self._steps: list[_Step] = []

    def exists(self) -> bool:
        return files.Signature.of(self.path).exists

    def carry_out(self, writes: list[Write], label: dict[str, Any]) -> None:
        """Make the writes durable. `take_back` or `clear` must follow, also after a failure."""
        writes = sorted(writes, key=lambda write: isinstance(write, Append))
        self._steps = [self._plan(write) for write in writes]
        if len(writes) > 1:
            files.replace(self.path, self._record(label))
        elif writes and isinstance(writes[0], Replacement):
            self.path.write_bytes(self._record(label))  # a power cut could only cost the author
        for write, step in zip(writes, self._steps, strict=True):
            if isinstance(write, Append):
                files.append_lines(write.path, write.line, write.like)
            else:
                _replace(write, step.kept)

    def load(self) -> dict[str, Any] | None:
        """The label that a killed process left. If the file is cut off, no write had begun."""
        try:
            label, steps = json.loads(self.path.read_bytes())
        except (FileNotFoundError, ValueError):
            label, steps = None, []
        self._steps = [_Step(*step) for step in steps]
        return dict(label) if label else None

    def is_whole(self) -> bool:
        return self._is_done(self._steps[-1])

    def take_back(self) -> None:
        """Undo the writes that were made, except in a file that someone has edited since."""
        for step in reversed(self._steps):
            path = self._home / step.path
            if not self._is_done(step):
                continue
            if step.size is not None:
                files.truncate(path, step.size)
            elif not step.kept:
                path.unlink(missing_ok=True)
                files.sync_folder(path.parent)
            elif path.with_name(step.kept).exists():
                files.rename(path.with_name(step.kept), path)
        self.clear()

    def clear(self) -> None:
        files.discard(self.path)
        if len(self._steps) > 1:  # after a power cut it must not be there to be taken back
            files.sync_folder(self._home)
        for step in self._steps:
            if step.kept:
                files.discard((self._home / step.path).with_name(step.kept))
        self._steps = []

    def _record(self, label: dict[str, Any]) -> bytes:
        return json.dumps([label, self._steps]).encode()

    def _plan(self, write: Write) -> _Step:
        # Relative, so that a copy of the home never touches the original.
        path = write.path
        name = str(path).removeprefix(f"{self._home}{os.sep}")
        if isinstance(write, Append):
            digest = files.digest(write.line.strip())
            return _Step(name, digest, None, files.Signature.of(path).size)
        if write.old is not None and path.exists() and not files.is_writable(path):
            raise StorageError(f"{path.name} is read-only, so nothing was changed.")
        kept = None if write.old is None else files.temporary_name(path).name
        return _Step(name, None if write.new is None else files.digest(write.new), kept, None)

    def _is_done(self, step: _Step) -> bool:
        data = files.content(self._home / step.path)
        if step.size is not None:
            return step.digest in [*map(files.digest, (data or b"").splitlines())]
        return step.digest == (None if data is None else files.digest(data))


def _replace(write: Replacement, kept: str | None) -> None:
    path = write.path
    files.make_folder(path.parent)
    temporary = None if write.new is None else files.write_temporary(path, write.new)
    try:
        if kept and path.exists() and not _link(path, path.with_name(kept)):
            files.replace(path.with_name(kept), write.old or b"", like=path)
        # Editors take no lock, so look as late as possible: after the slow sync.
        if files.content(path) != write.old:
            raise Conflict(f"{path.name} was edited just now, so nothing changed. Try again.")
        if not temporary:
            path.unlink()
        elif kept or not _link(temporary, path):  # a new file never goes over another
            files.rename(temporary, path)
            return
        files.sync_folder(path.parent)
    finally:
        if temporary:
            files.discard(temporary)


def _link(path: Path, name: Path) -> bool:
    """False where there are no hard links, as on FAT and some network drives."""
    try:
        os.link(path, name)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        return False
    return True
