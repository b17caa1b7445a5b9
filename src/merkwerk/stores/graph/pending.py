"""The pending file: changes that are acknowledged but not yet in the graph file, one a line."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from merkwerk.errors import StorageError
from merkwerk.journal.changes import Change, Edit
from merkwerk.storage import files
from merkwerk.stores.graph.records import ENTITY, OBSERVATION, RELATION

FORMAT = 1
_NEEDED_DETAIL = {ENTITY: (), OBSERVATION: ("type",), RELATION: ("to",)}


@dataclass(frozen=True)
class PendingChange:
    change: Change
    edits: list[Edit]

    def as_line(self) -> bytes:
        change = self.change
        return _line(
            change=change.id,
            at=change.at,
            by=change.by,
            action=change.action,
            undoes=change.undoes,
            identity=change.identity,
            edits=[[e.kind, e.about, e.before, e.after, e.detail] for e in self.edits],
        )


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
        change = Change(*author, record["change"], record["at"], record.get("identity"))
        self.entries.append(PendingChange(change, [_edit(fields) for fields in record["edits"]]))


def _edit(fields: object) -> Edit:
    match fields:
        case [
            str(kind),
            str(about),
            str() | None as before,
            str() | None as after,
            dict(detail),
        ] if all(isinstance(detail[key], str) for key in _NEEDED_DETAIL[kind]):
            return Edit(kind, about, before, after, detail)
    raise ValueError("not an edit")


def _line(**fields: object) -> bytes:
    record = {"v": FORMAT} | {key: value for key, value in fields.items() if value is not None}
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
