"""The vaults as the database holds them, and as one caller may see them."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from merkwerk.caller import EVERYONE, Caller
from merkwerk.errors import NotFound
from merkwerk.guard import redact
from merkwerk.items import Shelf
from merkwerk.search.index import Index
from merkwerk.stores.notes.records import Fault, Note
from merkwerk.stores.notes.values import id_order
from merkwerk.text import fingerprint

if TYPE_CHECKING:
    from merkwerk.stores.notes.store import VaultStore

SCHEMA = """
CREATE TABLE IF NOT EXISTS vaults (
    id INTEGER PRIMARY KEY, place TEXT NOT NULL UNIQUE, boundary TEXT NOT NULL,
    files INTEGER NOT NULL DEFAULT 0, bytes INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS notes (
    key INTEGER PRIMARY KEY, vault INTEGER NOT NULL, path BLOB NOT NULL, stamp INTEGER NOT NULL,
    bytes INTEGER NOT NULL, fault TEXT, id TEXT, kind TEXT, status TEXT, readers TEXT,
    updated TEXT, likeness TEXT, summary TEXT, body TEXT
);
CREATE INDEX IF NOT EXISTS notes_by_path ON notes (vault, path, stamp);
CREATE INDEX IF NOT EXISTS notes_by_id ON notes (id);
CREATE INDEX IF NOT EXISTS notes_by_likeness ON notes (likeness);
CREATE INDEX IF NOT EXISTS notes_by_time ON notes (updated DESC, id, vault, status, kind, readers);
CREATE INDEX IF NOT EXISTS notes_faulty ON notes (vault, path) WHERE fault IS NOT NULL;
CREATE TABLE IF NOT EXISTS links (
    target TEXT NOT NULL, note INTEGER NOT NULL, PRIMARY KEY (target, note)
) WITHOUT ROWID;
"""


@dataclass(frozen=True)
class Location:
    vault: "VaultStore"
    relative: bytes

    def __str__(self) -> str:
        return f"{self.vault.vault.scope}:{redact(self.relative.decode(errors='replace'))}"

    @property
    def path(self) -> Path:
        return self.vault.root / os.fsdecode(self.relative)


@dataclass(frozen=True)
class Stored:
    note: Note
    location: Location
    key: int
    """The parent of its passages."""


def likeness(body: str) -> str:
    """A hash that is equal for bodies that differ only in spacing and letter case."""
    return fingerprint(*body.casefold().split())


class Mirror:
    """Some vaults as one caller sees them in one transaction."""

    def __init__(self, index: Index, vaults: Sequence["VaultStore"], caller: Caller) -> None:
        self.index = index
        self.vaults = {vault.key: vault for vault in vaults}
        self._caller = caller
        # With an empty list, SQLite would refuse to use the index that a query names.
        self._keys = ",".join(map(str, self.vaults)) or "0"
        self._within = f"vault IN ({self._keys})"
        reads = "instr(',' || readers || ',', ',' || {} || ',')".format
        everyone, harness = reads("'all'"), reads("?2")
        self._visible = f"{self._within} AND id IS NOT NULL AND (?1 OR {everyone} OR {harness})"

    def only(self, scopes: Sequence[str]) -> "Mirror":
        return self.narrowed([v for v in self.vaults.values() if v.vault.scope in scopes])

    def narrowed(self, vaults: Sequence["VaultStore"]) -> "Mirror":
        return Mirror(self.index, vaults, self._caller)

    def nearest_first(self, found: Sequence[Stored]) -> list[Stored]:
        """Active notes first, and among those the caller's own project."""
        order = {key: number for number, key in enumerate(self.vaults)}
        return sorted(found, key=lambda s: (not s.note.active, order[s.location.vault.key]))

    def without_copies(self, found: Sequence[Stored]) -> list[Stored]:
        """Where several folders hold a note, as clones do, only the nearest one's counts."""
        folders: dict[str, Path] = {}
        kept = set()
        for stored in self.nearest_first(found):
            vault = stored.location.vault.vault
            if vault.scope == "user" or vault.boundary == folders.setdefault(
                stored.note.id, vault.boundary
            ):
                kept.add(stored.key)
        return [stored for stored in found if stored.key in kept]

    def shelves(self) -> list[Shelf]:
        """The shelves with the passages of active notes. A shelf's kind is that of its notes."""
        return [shelf for vault in self.vaults.values() for shelf in vault.shelves(self._caller)]

    def with_id(self, note_id: str) -> list[Stored]:
        """The notes with this id, of any status. An author reaches those it left for others."""
        found = self._select(f"INDEXED BY notes_by_id WHERE {self._within} AND id = ?", note_id)
        return [stored for stored in found if self.reaches(stored.note)]

    def reaches(self, note: Note) -> bool:
        is_own = self._caller.harness and note.source_harness == self._caller.signature
        return self._caller.is_among(note.readers) or bool(is_own)

    def find(self, note_id: str) -> Stored:
        """A note that is hidden from the caller looks like one that does not exist."""
        found = self.with_id(note_id)
        found = [stored for stored in found if stored.note.scope != "user"] or found
        found = self.nearest_first(found)[:1] if self._caller.all_projects else found
        found = self.without_copies(found)
        if len(found) > 1:
            raise NotFound("Several notes have this id. The doctor lists them.")
        if not found:
            raise NotFound(
                "No note with this id is readable here. Search for it, or run the doctor."
            )
        return found[0]

    def with_keys(self, keys: Sequence[int]) -> list[Stored]:
        among = "key IN (SELECT value FROM json_each(?3))"
        return self._select_visible("NOT INDEXED", among, json.dumps(keys))

    def with_body(self, body: str) -> list[Stored]:
        where = f"WHERE {self._within} AND likeness = ? AND status = 'active'"
        found = self._select(f"INDEXED BY notes_by_likeness {where}", likeness(body))
        return [stored for stored in found if self.reaches(stored.note)]

    def linking_to(self, note_id: str) -> list[Stored]:
        where = "key IN (SELECT note FROM links WHERE target = ?3) AND status = 'active'"
        found = self._select_visible("NOT INDEXED", where, note_id)
        return sorted(found, key=lambda stored: id_order(stored.note.id))

    def successor_of(self, old: Stored) -> Stored | None:
        """The note that replaced `old`: it links to `old`, and was made as that was retired."""
        where = "key IN (SELECT note FROM links WHERE target = ?3) AND vault = ?4"
        found = self._select_visible("NOT INDEXED", where, old.note.id, old.location.vault.key)
        return next((s for s in found if s.note.created_at == old.note.updated_at), None)

    def newest(
        self,
        limit: int | None,
        kinds: Sequence[str],
        statuses: Sequence[str] = ("active",),
        tag: str | None = None,
        offset: int = 0,
    ) -> list[Stored]:
        among = "IN (SELECT value FROM json_each({}))".format
        return self._select_visible(
            "INDEXED BY notes_by_time",
            f"kind {among('?3')} AND status {among('?4')}"
            # Looking for the text first spares parsing most summaries.
            " AND (?5 IS NULL OR instr(summary, json_quote(?5))"
            f" AND ?5 {among('summary, ' + repr('$.tags'))})"
            " ORDER BY updated DESC, id LIMIT ?6 OFFSET ?7",
            *(json.dumps(kinds), json.dumps(statuses), tag, -1 if limit is None else limit, offset),
        )

    def everything(self) -> list[Stored]:
        return self._select_visible("", "1 ORDER BY vault, path")

    def faults(self) -> Iterator[tuple[Location, Fault]]:
        rows = self.index.database.execute(
            "SELECT vault, path, fault, readers FROM notes INDEXED BY notes_faulty"
            f" WHERE {self._within} AND fault IS NOT NULL ORDER BY vault, path"
        )
        for vault, path, fault, readers in rows:
            if self._caller.is_among(readers or EVERYONE):
                yield Location(self.vaults[vault], path), Fault(*json.loads(fault))

    def size_bytes(self) -> int:
        select = f"SELECT total(bytes) FROM vaults WHERE id IN ({self._keys})"
        return int(self.index.database.value(select))

    def _select_visible(self, index: str, where: str, *values: object) -> list[Stored]:
        caller = self._caller
        clauses = f"{index} WHERE {self._visible} AND {where}"
        return self._select(clauses, caller.all_harnesses, caller.harness, *values)

    def _select(self, clauses: str, *values: object) -> list[Stored]:
        select = f"SELECT summary, body, vault, path, key FROM notes {clauses}"
        return [
            Stored(Note.of(json.loads(summary), body), Location(self.vaults[vault], path), key)
            for summary, body, vault, path, key in self.index.database.execute(select, *values)
        ]
