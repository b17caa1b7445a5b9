"""Bringing the mirror in line with a vault's files, and noting what changed."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import PurePosixPath

from merkwerk.items import Item, timestamp
from merkwerk.journal.changes import Edit
from merkwerk.search.index import Index, Writer
from merkwerk.stores.notes import disk
from merkwerk.stores.notes import format as note_format
from merkwerk.stores.notes.mirror import Location, OpenVault, likeness
from merkwerk.stores.notes.passages import passages_of
from merkwerk.stores.notes.records import Fault, Note
from merkwerk.text import compact_json

NOTE = "note"


def items_of(note: Note, shelf: int, parent: int) -> Iterator[Item]:
    for position, (text, headings) in enumerate(passages_of(note.body or note.title)):
        yield Item(
            *(shelf, parent, position, note.id, note.title, text),
            date=note.created_at,
            by=note.source_harness,
            context=" ".join([*note.tags, headings]).strip(),
        )


class Indexer:
    """Use it inside a writing transaction."""

    def __init__(self, index: Index, writer: Writer, vault: OpenVault) -> None:
        self._index, self._writer, self._vault = index, writer, vault
        self._database = index.database
        self._versions: dict[str, tuple[list[Note], list[Note]]] = {}

    def follow(self, relative: bytes) -> None:
        """Read one file again, or forget it if it is gone."""
        vault = self._vault
        # Taken first: a write during the read then shows as a change.
        stamp = disk.settled_stamp(Location(vault, relative).path)
        note, fault, size, exists = None, None, 0, True
        try:
            data, status = disk.read(vault.root, relative)
            size, path = len(data), PurePosixPath(relative.decode(errors="replace"))
            modified = timestamp(datetime.fromtimestamp(max(0, status.st_mtime), UTC))
            note = note_format.parse(data, path, vault.vault.scope, modified)
        except FileNotFoundError:
            exists = False
        except Fault as found:
            fault = json.dumps([found.reason, found.line, found.code])
        key, old, old_size = self._known(relative)
        if key and note and note == old:
            update = "UPDATE notes SET stamp = ?, bytes = ? WHERE key = ?"
            self._database.execute(update, stamp, size, key)
        else:
            if key:
                self._remove(key, old)
            if exists:
                self._add(relative, stamp, size, note, fault)
        self._database.execute(
            "UPDATE vaults SET bytes = bytes + ?, files = files + ? WHERE id = ?",
            *(size - old_size, exists - bool(key), vault.key),
        )

    def edits(self) -> list[Edit]:
        """By id, so that a file that was only moved is no change. A retired note has no text."""
        edits = []
        for note_id, (olds, news) in self._versions.items():
            old, new = olds[0] if olds else None, news[-1] if news else None
            before, after = (note.body if note and note.active else None for note in (old, new))
            if old != new and (before, after) != (None, None):
                detail = {"was": old and old.summary(), "now": new and new.summary()}
                edits.append(Edit(NOTE, note_id, before, after, detail))
        return edits

    def _known(self, relative: bytes) -> tuple[int, Note | None, int]:
        select = "SELECT key, summary, body, bytes FROM notes WHERE vault = ? AND path = ?"
        for key, summary, body, size in self._database.execute(
            select, self._vault.key, relative
        ).fetchall():
            return key, summary and Note.of(json.loads(summary), body), size
        return 0, None, 0

    def _remove(self, key: int, note: Note | None) -> None:
        self._database.execute("DELETE FROM notes WHERE key = ?", key)
        if note:
            self._versions.setdefault(note.id, ([], []))[0].append(note)
            self._database.execute_many(
                "DELETE FROM links WHERE target = ? AND note = ?", [(t, key) for t in note.links]
            )
            for item in list(self._index.under(self._shelf(note), key)):
                self._writer.remove(item)

    def _add(
        self, path: bytes, stamp: int, size: int, note: Note | None, fault: str | None
    ) -> None:
        row = {
            "vault": self._vault.key,
            "path": path,
            "stamp": stamp,
            "bytes": size,
            "fault": fault,
        }
        if note:
            row |= {"id": note.id, "kind": note.kind, "status": note.status}
            row |= {"readers": note.readers, "updated": note.updated_at, "body": note.body}
            row |= {"likeness": likeness(note.body), "summary": compact_json(note.summary())}
        insert = f"INSERT INTO notes ({','.join(row)}) VALUES ({','.join('?' * len(row))})"
        key = self._database.execute(insert, *row.values()).lastrowid or 0
        if note:
            self._versions.setdefault(note.id, ([], []))[1].append(note)
            self._database.execute_many(
                "INSERT INTO links (target, note) VALUES (?, ?)", [(t, key) for t in note.links]
            )
            for item in items_of(note, self._shelf(note), key) if note.active else ():
                self._writer.add(item)

    def _shelf(self, note: Note) -> int:
        return self._index.make_shelf("notes", self._vault.place, note.kind, note.readers)
