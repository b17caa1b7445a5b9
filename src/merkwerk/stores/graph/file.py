"""The graph file on disk, its pending file, and the others that stand beside it."""

import contextlib
import glob
import json
import logging
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from merkwerk.errors import StorageError
from merkwerk.journal.changes import Change, Edit
from merkwerk.storage import files
from merkwerk.storage.courtesy import politely
from merkwerk.stores.graph.document import Findings
from merkwerk.stores.graph.records import ENTITY, OBSERVATION, RELATION
from merkwerk.text import compact_json

log = logging.getLogger(__name__)

FORMAT = 1
_NEEDED_DETAIL = {ENTITY: (), OBSERVATION: ("type",), RELATION: ("to",)}


@dataclass(frozen=True)
class PendingChange:
    change: Change
    edits: list[Edit]

    def as_line(self) -> bytes:
        fields = self.change.as_dict()
        head = _line(change=fields.pop("id"), at=fields.pop("at"), **fields)
        # One by one, since encoding a large change at once would stop every other thread.
        edits = ([e.kind, e.about, e.before, e.after, e.detail] for e in politely(self.edits))
        return b'%b,"edits":[%b]}\n' % (head[:-2], ",".join(map(compact_json, edits)).encode())


@dataclass(frozen=True)
class Mark:
    """Written just before the graph file is replaced: what the new file will be and hold."""

    digest: str
    through: str
    copy: str | None = None
    """The name of the synced copy, if the file is about to be rewritten in place."""

    def as_line(self) -> bytes:
        return _line(checkpoint=self.digest, through=self.through, copy=self.copy)


@dataclass
class Pending:
    """Changes that are acknowledged but not yet in the graph file, one a line."""

    entries: list[PendingChange] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    unreadable: list[bytes] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Pending":
        pending = cls()
        for line in filter(bytes.strip, files.read_bytes(path).split(b"\n")):
            try:
                pending._add(json.loads(line), path)
            except (ValueError, KeyError, TypeError, RecursionError):
                pending.unreadable.append(line)
        return pending

    def after(self, change_id: str) -> list[PendingChange] | None:
        """The entries that follow this change, or None if it is not here."""
        for number, entry in enumerate(self.entries):
            if entry.change.id == change_id:
                return self.entries[number + 1 :]
        return None

    def missing_from(self, digest: str) -> list[PendingChange]:
        """The entries that the file with this digest lacks: all, unless a checkpoint made it."""
        for mark in reversed(self.marks):
            if mark.digest == digest and (rest := self.after(mark.through)) is not None:
                return rest
        return self.entries

    def _add(self, record: dict[str, Any], path: Path) -> None:
        if record["v"] > FORMAT:
            raise StorageError(f"{path} was written by a newer Merkwerk. Upgrade this one.")
        if "checkpoint" in record:
            self.marks.append(Mark(record["checkpoint"], record["through"], record.get("copy")))
            return
        author = record["by"], record["action"], record.get("undoes")
        origin = record["at"], record.get("identity"), record.get("project")
        change = Change(*author, record["change"], *origin)
        self.entries.append(
            PendingChange(change, [_edit(fields) for fields in politely(record["edits"])])
        )


def _edit(fields: object) -> Edit:
    match fields:
        case [str(kind), str(about), str() | None as old, str() | None as new, dict(detail)]:
            if all(isinstance(detail[key], str) for key in _NEEDED_DETAIL[kind]):
                return Edit(kind, about, old, new, detail)
    raise ValueError("not an edit")


def _line(**fields: object) -> bytes:
    record = {"v": FORMAT} | {key: value for key, value in fields.items() if value is not None}
    return compact_json(record).encode() + b"\n"


class GraphFile:
    def __init__(self, path: Path) -> None:
        """`path` is the real one, so that a rewrite keeps a link and all names share one lock."""
        self.path = path
        self.pending = self._beside("pending")
        self.rejected = self._beside("rejected")
        self.lock = self._beside("lock")
        self._signed = self.path.with_name(f".{self.path.name}.signed")
        self.in_place = _is_mount_point(self.path)
        """A single-file bind mount cannot be renamed over."""

    def folder_is_writable(self) -> bool:
        if os.access(self.path.parent, os.W_OK):
            return True
        folder = next(parent for parent in self.path.parents if parent.exists())
        return os.access(folder, os.W_OK)

    def require_writable(self) -> None:
        if not self.folder_is_writable():
            raise StorageError(
                f"The folder {self.path.parent} is read-only, so nothing was stored. Make it "
                "writable; in a container, mount the folder rather than the file."
            )
        if self.path.exists() and not files.is_writable(self.path):
            raise StorageError(f"{self.path} is read-only, so nothing was stored.")

    def legacy_file(self) -> Path | None:
        """Early versions of the reference server kept the same lines in `memory.json`."""
        if self.path.suffix != ".jsonl" or self.path.exists():
            return None
        return legacy if (legacy := self.path.with_suffix(".json")).is_file() else None

    def take_over_legacy_file(self) -> None:
        if legacy := self.legacy_file():
            files.replace(self.path, legacy.read_bytes(), like=legacy)
            log.warning("Took over %s as %s.", legacy, self.path.name)

    def sign(self, digest: str) -> None:
        """Let other homes tell our rewrite from an accident. Losing this costs only a notice."""
        with contextlib.suppress(OSError):
            self._signed.write_text(digest)

    def is_signed(self, digest: str) -> bool:
        with contextlib.suppress(OSError):
            return self._signed.read_bytes() == digest.encode()
        return False

    def finish_rewrite_in_place(self, pending: Pending) -> None:
        """Complete a rewrite that a crash cut short. The copy exists only until it is complete."""
        if not (pending.marks and (mark := pending.marks[-1]).copy):
            return
        data = files.content(copy := self.path.with_name(mark.copy))
        if data is not None and files.digest(data) == mark.digest:
            if (current := self.path.read_bytes()) != data:
                self._back_up(current)  # someone may have mended it by hand since
                files.overwrite(self.path, data)
            copy.unlink()

    def keep_what_a_rewrite_drops(self, data: bytes, findings: Findings) -> None:
        if findings.foreign or not (findings.tidy or self.backups()):
            self._back_up(data)
        self.keep_unreadable([t.encode(errors="backslashreplace") for _, t in findings.unreadable])

    def keep_unreadable(self, lines: list[bytes]) -> None:
        if lines:
            block = b"\n".join([*lines, b""])
            if not files.read_bytes(self.rejected).endswith(block):  # a checkpoint may be retried
                files.append_lines(self.rejected, block, like=self.path)

    def backups(self) -> list[Path]:
        return sorted(self.path.parent.glob(f"{glob.escape(self.path.name)}.*.bak"))

    def _back_up(self, data: bytes) -> None:
        backup = self._beside(f"{time.strftime('%Y%m%d')}-{files.digest(data)[:8]}.bak")
        if not backup.exists():
            files.replace(backup, data, like=self.path)

    def _beside(self, suffix: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{suffix}")


def _is_mount_point(path: Path) -> bool:
    with contextlib.suppress(OSError):
        escaped = os.fsencode(path).replace(b"\\", rb"\134").replace(b" ", rb"\040")
        mounts = Path("/proc/self/mountinfo").read_bytes().splitlines()
        return any(mount.split(b" ")[4] == escaped for mount in mounts)
    return False
