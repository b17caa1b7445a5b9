"""One change to a vault. A tool only ever gives a file a new status; a new text is a new note.

An edit is about a note's id. Its texts are the body while the note is active, and each side is
the note's summary, with `body` if it is retired, `foreign` for other programs' frontmatter and
`path` for a file that people have named.
"""

import contextlib
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from merkwerk.caller import Caller
from merkwerk.errors import NotAllowed, StorageError
from merkwerk.guard import redact
from merkwerk.items import Item, timestamp
from merkwerk.journal.changes import BY_FILE, Change, Edit
from merkwerk.storage import files
from merkwerk.storage.files import Signature
from merkwerk.storage.writes import Replacement, Write
from merkwerk.stores.notes import format as note_format
from merkwerk.stores.notes import values, vaults
from merkwerk.stores.notes.drafts import Draft, draft_from
from merkwerk.stores.notes.mirror import Location, Stored, likeness
from merkwerk.stores.notes.records import Fault, Note
from merkwerk.stores.notes.searching import items_of
from merkwerk.stores.protocol import Editor, changed_since
from merkwerk.text import compact_json

if TYPE_CHECKING:
    from merkwerk.stores.notes.store import VaultStore

NOTE = "note"
MOST_NOTES = 100_000
_SAFE_PATH = re.compile(r"([^./\\:][^/\\:]*/)*[^./\\:][^/\\:]*\.md")

_Side = dict[str, Any]


class VaultEditor(Editor):
    store: "VaultStore"

    def __init__(
        self, store: "VaultStore", change: Change | None, caller: Caller | None = None
    ) -> None:
        super().__init__(store, change, caller)
        self._at = change.at if change else timestamp()
        self._mirror = store.mirror(Caller.owner(BY_FILE, None))
        self._writes: dict[bytes, Replacement] = {}
        self._was: dict[str, _Side] = {}
        self._now: dict[str, _Side] = {}

    def create(self, note: Note, foreign: str = "", path: str = "") -> Location:
        count = self.store.database.value("SELECT files FROM vaults WHERE id = ?", self.store.key)
        if count + len(self._writes) >= MOST_NOTES:
            raise NotAllowed(f"The vault is full: it holds {MOST_NOTES:,} notes. Archive some.")
        is_free = _SAFE_PATH.fullmatch(path) and not Signature.of(self.store.root / path).size
        path = path if is_free and path.encode() not in self._writes else _usual_path(note)
        location, data = Location(self.store, path.encode()), note_format.dump(note, foreign)
        emptied = b"" if files.content(location.path) == b"" else None
        self._writes[location.relative] = Replacement(location.path, emptied, data)
        return location

    def set_status(self, stored: Stored, status: str) -> None:
        location, old = stored.location, self._read(stored)
        with contextlib.suppress(Fault):
            new = note_format.with_status(old, status, self._at)
            note = self._parse(stored, new)
            if note and note.id == stored.note.id and note.status == status:
                self._writes[location.relative] = Replacement(location.path, old, new)
                return
        raise StorageError(f"The status in {location} cannot be set. Edit the file by hand.")

    def supersede(
        self, old: Stored, draft: Draft, harness: str, foreign: str = ""
    ) -> tuple[Note, Location]:
        """The successor keeps the tags as they were written, and other programs' frontmatter."""
        links = list(dict.fromkeys([*draft.links, old.note.id]))[-64:]
        kept = {tag.casefold(): tag for tag in old.note.tags}
        new_tags = [tag for tag in draft.tags if tag.casefold() not in kept]
        note, notices = replace(draft, links=links, tags=new_tags).admit(harness, self._at)
        tags = [*(kept[tag.casefold()] for tag in draft.tags if tag.casefold() in kept), *note.tags]
        note = replace(note, tags=tuple(dict.fromkeys(tags)))
        self.notices += notices
        location = self.create(note, foreign or note_format.foreign_keys(self._read(old)))
        self.set_status(old, values.SUPERSEDED)
        return note, location

    def active(self, note_id: str, body: str | None = None) -> Stored:
        """The note, if it is still in use and has this body."""
        for stored in self._mirror.with_id(note_id):
            if stored.note.active and body in (None, stored.note.body):
                return stored
        raise changed_since(f"The note {note_id}")

    def revise(self, item: Item, text: str | None, title: str | None = None) -> str:
        """With a title and no text, the body stays."""
        old = self.active(item.ref, item.text)
        if text is None and title is None:
            self.set_status(old, values.REJECTED)
            return ""
        draft = draft_from(old.note)
        if title is not None:
            draft, text = replace(draft, title=title), text or draft.body
        draft = replace(draft, body=text or "")
        return self.supersede(old, draft, self.caller.signature)[0].id

    def retire(self, item: Item, successor: str) -> None:
        self.set_status(self.active(item.ref, item.text), values.SUPERSEDED)

    def check(self, edit: Edit) -> None:
        if edit.before is not None:
            self.active(edit.about, edit.before)

    def apply(self, edit: Edit) -> None:
        stored = next(iter(self._mirror.nearest_first(self._mirror.with_id(edit.about))), None)
        body = edit.now.get("body") if edit.after is None else edit.after
        note = Note.of(edit.now, body or "") if edit.now else None
        foreign = edit.now.get("foreign", "")
        if not stored:
            if note and body is not None:
                self.create(_checked(note), foreign, edit.now.get("path", ""))
        elif not note or edit.before is None or edit.after is None:
            status = note.status if note else values.REJECTED if stored.note.active else None
            if status not in (None, stored.note.status):
                self.set_status(stored, status or "")
        elif note != stored.note:
            self.supersede(stored, draft_from(note), note.source_harness, foreign)

    def take(self, edits: Iterable[Edit]) -> None:
        """A file that was edited or deleted by hand in the other copy is so here too."""
        for edit in edits:
            found = self._mirror.with_id(edit.about) if edit.was else []
            meant = [s for s in found if s.note.body == edit.was.get("body", edit.before)]
            if stored := next(iter(meant or found), None):
                old, location = self._read(stored), stored.location
                new = self._rewritten(stored, old, edit) if edit.now else None
                self._writes[location.relative] = Replacement(location.path, old, new)
            else:
                self.apply(edit)

    def _rewritten(self, stored: Stored, old: bytes, edit: Edit) -> bytes:
        """The file after the edit. If only the status is new, all other bytes stay."""
        body = edit.now["body"] if edit.after is None else edit.after
        note = replace(_checked(Note.of(edit.now, body)), scope=stored.note.scope)
        with contextlib.suppress(Fault):
            new = note_format.with_status(old, note.status, note.updated_at)
            if self._parse(stored, new) == note:
                return new
        return note_format.dump(note, edit.now.get("foreign") or note_format.foreign_keys(old))

    def writes(self) -> Iterable[Write]:
        new = {
            path.rpartition(b"/")[0] for path, write in self._writes.items() if write.old is None
        }
        for folder in sorted(new):
            vaults.make_folder(self.store.vault, folder.decode())
        return self._writes.values()

    def finish(self) -> None:
        self.follow(self._writes)

    def follow(self, paths: Iterable[bytes]) -> None:
        """Read these files again. Edits go by id, so a file that was only moved is no change."""
        for path in paths:
            self._follow(path)
        for note_id in self._now | self._was if self.change else ():
            was, now = self._was.get(note_id), self._now.get(note_id)
            if _note_of(was) != _note_of(now):
                self.edits.append(edit_between(note_id, was, now))

    def _read(self, stored: Stored) -> bytes:
        """The note's file, which must still say what the index does."""
        with contextlib.suppress(Fault, FileNotFoundError):
            data = vaults.read(self.store.root, stored.location.relative)[0]
            if self._parse(stored, data) == stored.note:
                return data
        self.store.distrust()
        raise changed_since(f"The note {stored.note.id}")

    def _parse(self, stored: Stored, data: bytes) -> Note | None:
        path = PurePosixPath(stored.location.relative.decode(errors="replace"))
        return note_format.parse(data, path, stored.note.scope, stored.note.created_at)

    def _follow(self, relative: bytes) -> None:
        """Read one file again, or forget it if it is gone."""
        vault = self.store
        # Taken first: a write during the read then shows as a change.
        stamp = vaults.settled_stamp(Location(vault, relative).path)
        note, fault, data, exists = None, None, b"", True
        try:
            data, status = vaults.read(vault.root, relative)
            path = PurePosixPath(relative.decode(errors="replace"))
            modified = timestamp(datetime.fromtimestamp(max(0, status.st_mtime), UTC))
            note = note_format.parse(data, path, vault.vault.scope, modified)
        except FileNotFoundError:
            exists = False
        except Fault as found:
            fault = json.dumps([found.reason, found.line, found.code])
        (key, was, old_size), size = self._known(relative), len(data)
        is_same = note and was and note == _note_of(was)
        if is_same and was and was.get("foreign", "") == note_format.foreign_keys(data):
            update = "UPDATE notes SET stamp = ?, bytes = ? WHERE key = ?"
            self.store.database.execute(update, stamp, size, key)
        else:
            if was and exists and not (data or fault):
                self.is_accident = True
            self._remove(key, was)
            if exists:
                self._add(relative, stamp, data, note, fault)
        self.store.database.execute(
            "UPDATE vaults SET bytes = bytes + ?, files = files + ? WHERE id = ?",
            *(size - old_size, exists - bool(key), vault.key),
        )

    def _known(self, relative: bytes) -> tuple[int, _Side | None, int]:
        select = "SELECT key, summary, body, bytes FROM notes WHERE vault = ? AND path = ?"
        for key, summary, body, size in self.store.database.rows(select, self.store.key, relative):
            return key, summary and json.loads(summary) | {"body": body}, size
        return 0, None, 0

    def _remove(self, key: int, was: _Side | None) -> None:
        self.store.database.execute("DELETE FROM notes WHERE key = ?", key)
        if was and (note := _note_of(was)):
            self._was.setdefault(note.id, was)
            delete = "DELETE FROM links WHERE target = ? AND note = ?"
            self.store.database.execute_many(delete, [(target, key) for target in note.links])
            for item in list(self.store.index.under(self.store.shelf(note), key)):
                self.writer.remove(item)

    def _add(
        self, path: bytes, stamp: int, data: bytes, note: Note | None, fault: str | None
    ) -> None:
        row = {
            "vault": self.store.key,
            "path": path,
            "stamp": stamp,
            "bytes": len(data),
            "fault": fault,
            "readers": note.readers if note else note_format.readers_of(data),
        }
        if note:
            row |= {"id": note.id, "kind": note.kind, "status": note.status}
            row |= {"updated": note.updated_at, "body": note.body}
            name, foreign = redact(path.decode(errors="replace")), note_format.foreign_keys(data)
            more = {"foreign": foreign, "path": name != _usual_path(note) and name}
            side = note.summary() | {key: value for key, value in more.items() if value}
            row |= {"likeness": likeness(note.body), "summary": compact_json(side)}
        insert = f"INSERT INTO notes ({','.join(row)}) VALUES ({','.join('?' * len(row))})"
        key = self.store.database.execute(insert, *row.values()).lastrowid or 0
        if note:
            self._now[note.id] = side | {"body": note.body}
            insert = "INSERT INTO links (target, note) VALUES (?, ?)"
            self.store.database.execute_many(insert, [(target, key) for target in note.links])
            for item in items_of(note, self.store.shelf(note), key) if note.active else ():
                self.writer.add(item)


def edit_between(note_id: str, was: _Side | None, now: _Side | None) -> Edit:
    return Edit(NOTE, note_id, _text(was), _text(now), {"was": was, "now": now})


def _note_of(side: _Side | None) -> Note | None:
    return Note.of(side, side["body"]) if side else None


def _text(side: _Side | None) -> str | None:
    """Takes an active note's body out of the side, since it is the edit's own text."""
    return side.pop("body") if side and side["status"] == values.ACTIVE else None


def _usual_path(note: Note) -> str:
    return f"{note.kind}s/{note.id}.md"


def _checked(note: Note) -> Note:
    """An edit from elsewhere must not choose the file's place."""
    values.note_id("id", note.id)
    values.one_of("kind", note.kind, values.KINDS)
    return note
