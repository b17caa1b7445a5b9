"""One vault as a store."""

import contextlib
import functools
import json
import os
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Self

from merkwerk.caller import Caller
from merkwerk.erasing import Needle, Step, deleting
from merkwerk.errors import NotAllowed, NotFound
from merkwerk.items import Item
from merkwerk.journal.changes import Change, Edit
from merkwerk.projects import project_root, root_around
from merkwerk.storage import files
from merkwerk.storage.decoding import decode
from merkwerk.storage.files import Signature
from merkwerk.stores.collection import Stores
from merkwerk.stores.notes import format as note_format
from merkwerk.stores.notes import travel, values, vaults
from merkwerk.stores.notes.checkup import Checkup
from merkwerk.stores.notes.editor import VaultEditor, edit_between
from merkwerk.stores.notes.mirror import SCHEMA, Location, Mirror
from merkwerk.stores.notes.records import Note
from merkwerk.stores.notes.searching import items_of
from merkwerk.stores.notes.vaults import NO_PROJECT, WAITING, Vault, vaults_of, waiting_vault
from merkwerk.stores.protocol import CONFLICTED, Export, Problem, Store
from merkwerk.stores.routes import VANISHED, Record, Route
from merkwerk.text import fingerprint

# A small vault is compared with the disk on every call, a larger one when this much time is up.
_SMALL_FILES = 500
_TRUSTED_SECONDS = 0.9
_QUICKLY_READ_FILES = 200


class VaultStore(Store):
    sources = ("notes",)
    schema = SCHEMA
    is_matched_by_text = False
    has_own_origins = True
    has_titles = True
    ref_pattern = values.ID.pattern
    route_names = travel.ROUTE_NAMES

    def __init__(self, stores: Stores, vault: Vault, root: str) -> None:
        """`root` is the real path. Two scopes may point at one folder, so the place names both."""
        self.vault, self.root, self.key = vault, Path(root), 0
        place = f"{vault.scope}:{files.place_of(self.root, stores.settings.home)}"
        super().__init__(stores, "notes", place, self.root)
        self.name = self.label = f"{vault.scope} notes"
        self.handle = "v" + fingerprint(place)
        """A name for links that outlives the index."""
        self.right = "user notes" if vault.scope == "user" else None
        self._trusted_until = 0.0
        self._changed: list[bytes] = []
        self._conflicted: list[bytes] | None = None

    @classmethod
    def at(cls, stores: Stores, vault: Vault) -> Self:
        return stores.get(cls, vault, os.path.realpath(vault.root))

    @classmethod
    def find(cls, stores: Stores, caller: Caller) -> list[Self]:
        """The vaults are looked up on every call, since `git init` moves a project's root."""
        if not caller.harness:
            return []
        first: dict[str, Self] = {}
        for vault, project in _in_view(stores, caller):
            if (store := cls.at(stores, vault)).place not in first:
                is_everyones = vault.scope == "user" or stores.settings.notes_project_root
                first[store.place], store.project = store, None if is_everyones else project
        if caller.all_projects and caller.reach is None and caller.may("projects"):
            for store in (store for store in cls.known(stores) if store.vault.exists()):
                first.setdefault(store.place, store)
        return list(first.values())

    @classmethod
    def known(cls, stores: Stores) -> list[Self]:
        noted = stores.journal.places("notes")
        boundaries = {place: detail["boundary"] for place, detail in noted.items()}
        boundaries.update(stores.database.rows("SELECT place, boundary FROM vaults"))
        found = []
        for place, boundary in boundaries.items():
            scope, _, path = place.partition(":")
            root, boundary = (stores.settings.home.resolve() / part for part in (path, boundary))
            inside = root.is_relative_to(os.path.realpath(boundary))  # or the home has moved
            if os.path.realpath(root) == str(root):  # it may have become a symlink since
                found.append(cls.at(stores, Vault(scope, root, boundary if inside else root)))
        return found

    def is_indexed(self) -> bool:
        self.key = self.database.value("SELECT id FROM vaults WHERE place = ?", self.place) or 0
        return bool(self.key)

    def is_current(self) -> bool:
        self.vault.real_root()
        if self.is_indexed() and time.monotonic() < self._trusted_until:
            return True
        started, on_disk = time.monotonic(), vaults.scan(self.root)
        select = "SELECT path, stamp FROM notes WHERE vault = ?"
        known = dict(self.database.execute(select, self.key))
        differing = on_disk.items() ^ known.items() if on_disk != known else set()
        self._changed = sorted({path for path, _ in differing})
        if self._changed or self._conflicted is None:
            likely = (path for path in on_disk if b"onfli" in path)
            self._conflicted = [path for path in likely if CONFLICTED.search(os.fsdecode(path))]
        if not self._changed and len(on_disk) > _SMALL_FILES:
            self._trusted_until = started + _TRUSTED_SECONDS
        return bool(self.key) and not self._changed

    def is_far_behind(self) -> bool:
        return len(self._changed) > _QUICKLY_READ_FILES

    def distrust(self) -> None:
        self._trusted_until = 0

    def trust_copy(self) -> None:
        if self.is_indexed():
            rows = ((stamp, self.key, path) for path, stamp in vaults.scan(self.root).items())
            with self.database.writing():
                update = "UPDATE notes SET stamp = ? WHERE vault = ? AND path = ?"
                self.database.execute_many(update, rows)

    def catch_up(self, change: Change | None) -> Iterator[VaultEditor]:
        started = time.monotonic()
        if not self.key:
            # Relative inside the home, or a copy of it would reach into the original.
            boundary = files.place_of(self.vault.boundary, self.stores.settings.home)
            insert = "INSERT INTO vaults (place, boundary) VALUES (?, ?) RETURNING id"
            self.key = self.database.value(insert, self.place, boundary)
            self.stores.journal.note_place(self.source, self.place, {"boundary": boundary})
        editor = VaultEditor(self, change)
        editor.follow(self._changed)
        if not self.root.exists():  # as after `git clean`
            editor.is_accident = True if self.vault.scope == "project" else editor.is_accident
            for edit in editor.edits:
                edit.detail[VANISHED] = True
        yield editor
        count = self.database.value("SELECT files FROM vaults WHERE id = ?", self.key)
        self._trusted_until = started + _TRUSTED_SECONDS / 2 * (count > _SMALL_FILES)

    def editor(self, change: Change, caller: Caller) -> VaultEditor:
        return VaultEditor(self, change, caller)

    def mirror(self, caller: Caller) -> Mirror:
        return Mirror(self.index, [self], caller)

    def shelf(self, note: Note) -> int:
        return self.index.make_shelf(self.source, self.place, note.kind, note.readers)

    def items(self, edit: Edit) -> Iterator[Item]:
        if edit.after is not None:
            note = Note.of(edit.now, edit.after)
            yield from items_of(note, self.shelf(note), 0)

    def with_ref(self, ref: str, caller: Caller) -> list[Item]:
        """By id, an author also reaches a handoff that it left for another."""
        found = self.mirror(caller).with_id(ref) if values.ID.fullmatch(ref) else []
        if not found:
            return []
        if not (active := {stored.key: stored.note for stored in found if stored.note.active}):
            raise NotFound(f"The note {ref} is already {found[0].note.status}.", "retired")
        shelves = {(s.kind, s.readers): s.id for s in self.index.shelves(self.source, self.place)}
        items = []
        for key, note in active.items():
            shelf, date, by = shelves[note.kind, note.readers], note.created_at, note.source_harness
            # The file does not name the project in which it was said, but its passages do.
            said = next((item.project for item in self.index.under(shelf, key, 0, 1)), None)
            items.append(Item(shelf, key, 0, ref, note.title, note.body, date, by, project=said))
        return items

    def kinds(self, caller: Caller) -> list[tuple[str, int, str | None]]:
        """A kind that no note has is listed too, with shelf 0, so that it is no unknown one."""
        shelves = [(shelf.kind, shelf.id) for shelf in self.shelves(caller)]
        return [(kind, key, None) for kind, key in [*shelves, *((k, 0) for k in values.KINDS)]]

    def shows(self, edit: Edit, caller: Caller) -> bool:
        mirror = self.mirror(caller)
        return all(mirror.reaches(Note.of(side, "")) for side in (edit.was, edit.now) if side)

    def takes_edits_of(self, place: str) -> bool:
        return place.partition(":")[0] == self.vault.scope

    @classmethod
    def routes(cls, stores: Stores, caller: Caller) -> Iterator[Route]:
        return travel.routes(stores, caller, functools.partial(cls.at, stores))

    @classmethod
    def record(cls, edit: Edit) -> Record | None:
        return travel.record_of(edit)

    @classmethod
    def copy_beside(cls, loser: Edit, winner: Edit, seed: str) -> Edit | None:
        return travel.copy_beside(loser, winner, seed)

    def additions(self, like: Collection[Edit] | None = None) -> Iterator[Edit]:
        select = "SELECT id, summary, body FROM notes"
        if like is None:
            rows = self.database.execute(f"{select} WHERE vault = ? AND id NOT NULL", self.key)
        else:
            among = "id IN (SELECT value FROM json_each(?)) AND vault = ?"
            ids = json.dumps([edit.about for edit in like])
            where = f"INDEXED BY notes_by_id WHERE {among}"
            rows = self.database.execute(f"{select} {where}", ids, self.key)
        for key, summary, body in rows:
            yield edit_between(key, None, json.loads(summary) | {"body": body})

    def erase(self, needle: Needle) -> Iterator[Step]:
        """A note that holds the text is deleted whole."""

        def read(path: Path) -> bytes:
            with contextlib.suppress(OSError):  # the scan at the end names it
                return path.read_bytes()
            return b""

        def holding() -> Iterator[Path]:
            for path in files.files_under(self.root):
                name = path.relative_to(self.root).as_posix()
                is_note = path.suffix == ".md" or path.match(".*.md.*.tmp")
                if is_note and (needle.in_text(name) or needle.in_bytes(read(path))):
                    yield path

        with contextlib.suppress(NotAllowed):
            self.vault.real_root()
            yield deleting(
                [self.root], holding, lambda p: needle.finding(p, "whole note", decode(read(p)))
            )

    def export(self, caller: Caller) -> Export:
        mirror, export = self.mirror(caller), Export()
        with self.database.reading():
            for location, fault in mirror.faults():
                export.withheld.append(f"{location}: {fault.reason}")
            for stored in mirror.everything():
                note = stored.note
                if (name := f"notes/{note.scope}/{note.kind}s/{note.id}.md") in export.files:
                    export.withheld.append(f"{stored.location}: Another note has the same id.")
                else:
                    export.files[name] = note_format.dump(note)
                    export.written[self.name] += 1
        return export

    def left_out(self, caller: Caller) -> list[str]:
        any_fault = "SELECT 1 FROM notes WHERE fault IS NOT NULL LIMIT 1"  # every search asks
        if not self.index.kept("faults", None, lambda: self.database.value(any_fault)):
            return []
        return [f"{location} ({fault})" for location, fault in self.mirror(caller).faults()]

    def counts(self, caller: Caller) -> dict[str, int]:
        select = "SELECT count(*) FROM notes INDEXED BY notes_by_time WHERE vault = ?"
        return {"notes": self.database.value(f"{select} AND status = 'active'", self.key)}

    def problems(self, caller: Caller) -> Iterator[Problem]:
        stores = self.stores.of(caller, self.sources)
        others = [store for store in stores if isinstance(store, VaultStore) and store.is_indexed()]
        with self.database.reading():
            return Checkup.of(self.mirror(caller), Mirror(self.index, others, caller)).problems()

    def conflicted_copies(self) -> list[Path]:
        return [Location(self, path).path for path in sorted(self._conflicted or ())]


def _in_view(stores: Stores, caller: Caller) -> Iterator[tuple[Vault, str | None]]:
    """Each vault with the id of its project, nearest first. A vault may come more than once."""
    projects, settings = stores.projects, stores.settings
    own, wanted = projects.current(caller), projects.in_view(caller)
    yield from ((vault, own.id if own else None) for vault in vaults_of(caller.project, settings))
    root = None if caller.entered else caller.project and project_root(caller.project, settings)
    near = [root]
    while root := root and root_around(root, settings):
        near.append(root)
        yield from ((v, projects.at(root).id) for v in vaults_of(root, settings) if v.exists())
    # Team notes come with each clone, as its branch has them.
    scopes = ("project", "team") if caller.all_projects and caller.may("projects") else ("project",)
    for known in wanted:
        for folder in (folder for folder in known.folders if folder not in near):
            there = [v for v in vaults_of(folder, settings) if v.scope in scopes and v.exists()]
            # Another repository may have taken the folder's place.
            if there and project_root(folder, settings) == folder:
                yield from ((v, known.id) for v in there if projects.at(folder).id == known.id)
    if Signature.of(settings.home / WAITING).exists:
        ids = [(key, known.id) for known in wanted for key in (known.id, *known.merged)]
        kept = ((waiting_vault(settings, key), own) for key, own in [*ids, (NO_PROJECT, None)])
        yield from ((vault, project) for vault, project in kept if vault.exists())
