"""The notes' one way in: catch up with the disk, write the file, then index and record it."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from merkwerk.errors import NotAllowed, StorageError
from merkwerk.journal.changes import BY_FILE, Change
from merkwerk.journal.log import History
from merkwerk.search.index import Index
from merkwerk.storage import files
from merkwerk.storage.database import operation
from merkwerk.stores.notes import disk
from merkwerk.stores.notes import format as note_format
from merkwerk.stores.notes.indexing import Indexer
from merkwerk.stores.notes.mirror import Location, OpenVault, Stored
from merkwerk.stores.notes.records import Fault, Note
from merkwerk.stores.notes.vaults import Vault

MOST_NOTES = 100_000
# A small vault is compared with the disk on every call, a larger one when this much time is up.
_SMALL_FILES = 500
_TRUSTED_SECONDS = 0.9


class NotesStore:
    def __init__(self, home: Path, index: Index, history: History) -> None:
        self.database = index.database
        self.index = index
        self._home = home
        self._history = history
        self._trusted_until: dict[Path, float] = {}

    @operation
    def known_vaults(self) -> list[Vault]:
        """All that were ever opened in this home and are still there."""
        rows = self.database.execute("SELECT scope, root, boundary FROM vaults ORDER BY id")
        return [
            Vault(scope, Path(root), Path(boundary))
            for scope, root, boundary in rows.fetchall()
            if os.path.isdir(root)  # noqa: PTH112 (Path.is_dir raises for a closed folder)
        ]

    def open(self, vault: Vault, thorough: bool = False) -> OpenVault:
        """Catch up with the vault's files. Call it inside an operation."""
        root = vault.real_root()
        # Two scopes may be pointed at one folder, and a note's scope is that of its vault.
        place = f"{vault.scope}:{files.place_of(root, self._home)}"
        select = "SELECT id FROM vaults WHERE place = ?"
        if not (key := self.database.value(select, place)):
            with self.database.bulk(), self.database.writing():
                if not (key := self.database.value(select, place)):
                    key = self.database.value(
                        "INSERT INTO vaults (place, scope, root, boundary) VALUES (?, ?, ?, ?)"
                        " RETURNING id",
                        *(place, vault.scope, _as_text(vault.root), _as_text(vault.boundary)),
                    )
                    # First sight is no change: nobody knows when these were written.
                    self._follow(OpenVault(vault, root, key, place), sorted(disk.scan(root)), None)
        opened = OpenVault(vault, root, key, place)
        if thorough or time.monotonic() >= self._trusted_until.get(root, 0):
            self._catch_up(opened)
        return opened

    @contextlib.contextmanager
    def editing(
        self, change: Change, outer: contextlib.ExitStack | None = None
    ) -> Iterator["Editor"]:
        """All that the block does is durable when it ends. If it raises, nothing has changed."""
        with contextlib.ExitStack() as rollback:
            with self.database.writing():
                editor = Editor(self, change, rollback)
                yield editor
                for vault, paths in editor.written.items():
                    self._follow(vault, paths, change)
            if outer is not None:  # a later step of the same change may still fail
                outer.push(rollback.pop_all())

    def follow_outside_edits(self, vault: OpenVault, paths: Iterable[bytes]) -> None:
        with self.database.writing():
            self._follow(vault, paths, Change(BY_FILE, "edit"))

    def _catch_up(self, vault: OpenVault) -> None:
        started = time.monotonic()
        on_disk = disk.scan(vault.root)
        known = dict(
            self.database.execute("SELECT path, stamp FROM notes WHERE vault = ?", vault.key)
        )
        if on_disk != known:
            self.follow_outside_edits(
                vault, sorted({p for p, _ in on_disk.items() ^ known.items()})
            )
        self._trusted_until[vault.root] = started + _TRUSTED_SECONDS * (len(on_disk) > _SMALL_FILES)

    def _follow(self, vault: OpenVault, paths: Iterable[bytes], change: Change | None) -> None:
        with self.index.writer() as writer:
            indexer = Indexer(self.index, writer, vault)
            for path in paths:
                indexer.follow(path)
        if change and (edits := indexer.edits()):
            self._history.record(change, "notes", vault.place, edits)


def _as_text(path: Path) -> str:
    return str(path).encode(errors="replace").decode()


class Editor:
    """Changes files while the database's write lock keeps other processes waiting."""

    def __init__(self, store: NotesStore, change: Change, rollback: contextlib.ExitStack) -> None:
        self.change = change
        self.written: defaultdict[OpenVault, list[bytes]] = defaultdict(list)
        self._store, self._rollback = store, rollback

    def create(self, vault: OpenVault, note: Note) -> Location:
        count = self._store.database.value("SELECT files FROM vaults WHERE id = ?", vault.key)
        if count + len(self.written[vault]) >= MOST_NOTES:
            raise NotAllowed(f"The vault is full: it holds {MOST_NOTES:,} notes. Archive some.")
        disk.make_folder(vault.vault, f"{note.kind}s")
        location = Location(vault, f"{note.kind}s/{note.id}.md".encode())
        disk.create(location.path, data := note_format.dump(note))
        self._rollback.enter_context(files.restoring(location.path, None, data))
        self.written[vault].append(location.relative)
        return location

    def set_status(self, stored: Stored, status: str) -> None:
        location, now = stored.location, self.change.at
        # What was edited by hand a moment ago is not this caller's doing.
        if location.relative not in self.written[location.vault]:
            self._store.follow_outside_edits(location.vault, [location.relative])
        try:
            old = disk.read(location.vault.root, location.relative)[0]
            new = note_format.with_status(old, status, now)
            path = PurePosixPath(location.relative.decode(errors="replace"))
            note = note_format.parse(new, path, stored.note.scope, now)
        except (Fault, FileNotFoundError):
            note = None
        if not note or (note.id, note.status) != (stored.note.id, status):
            raise StorageError(f"The status in {location} cannot be set. Edit the file by hand.")
        if not files.is_writable(location.path):
            raise StorageError(f"{location} is read-only, so nothing was changed.")
        self._rollback.enter_context(files.restoring(location.path, old, new))
        files.replace(location.path, new)
        self.written[location.vault].append(location.relative)
