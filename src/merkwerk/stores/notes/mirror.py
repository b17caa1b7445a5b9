"""The vaults as the database holds them, and as one caller may see them."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from merkwerk.caller import Caller
from merkwerk.guard import redact
from merkwerk.items import Shelf, make_ref
from merkwerk.search.index import Index
from merkwerk.stores.notes.records import Fault, Note
from merkwerk.stores.notes.values import EVERYONE, id_order
from merkwerk.stores.notes.vaults import Vault


@dataclass(frozen=True)
class OpenVault:
    vault: Vault
    root: Path
    """The real path."""
    key: int
    place: str


@dataclass(frozen=True)
class Location:
    vault: OpenVault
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
    """Equal for bodies that differ only in spacing and letter case."""
    return make_ref("", *body.casefold().split())


def is_for(readers: str, caller: Caller) -> bool:
    return caller.all_harnesses or not {EVERYONE, caller.harness}.isdisjoint(readers.split(","))


class Mirror:
    """Valid for one transaction."""

    def __init__(self, index: Index, vaults: Sequence[OpenVault], caller: Caller) -> None:
        self.index = index
        self.vaults = {vault.key: vault for vault in vaults}
        self._caller = caller
        # With an empty list, SQLite would refuse to use the index that a query names.
        self._keys = ",".join(map(str, self.vaults)) or "0"
        self._within = f"vault IN ({self._keys})"
        self._visible = (
            f"{self._within} AND id IS NOT NULL AND (?1 OR "
            + " OR ".join(
                f"instr(',' || readers || ',', ',' || {name} || ',')" for name in ("'all'", "?2")
            )
            + ")"
        )

    def only(self, scopes: Sequence[str]) -> "Mirror":
        return self.narrowed([v for v in self.vaults.values() if v.vault.scope in scopes])

    def narrowed(self, vaults: Sequence[OpenVault]) -> "Mirror":
        return Mirror(self.index, vaults, self._caller)

    @property
    def spans_projects(self) -> bool:
        return self._caller.all_projects

    def nearest_first(self, found: Sequence[Stored]) -> list[Stored]:
        """Active notes first, and among those the caller's own project."""
        order = list(self.vaults)
        return sorted(found, key=lambda s: (not s.note.active, order.index(s.location.vault.key)))

    def shelves(self) -> list[Shelf]:
        """Those with the passages of active notes. A shelf's kind is that of its notes."""
        shelves = (s for v in self.vaults.values() for s in self.index.shelves("notes", v.place))
        return [shelf for shelf in shelves if is_for(shelf.readers, self._caller)]

    def with_id(self, note_id: str) -> list[Stored]:
        """Of any status. By id, an author also reaches a handoff that it left for another."""
        found = self._select(f"INDEXED BY notes_by_id WHERE {self._within} AND id = ?", note_id)
        return [stored for stored in found if self.reaches(stored.note)]

    def reaches(self, note: Note) -> bool:
        return is_for(note.readers, self._caller) or note.source_harness == self._caller.harness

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
        """The note that replaced it: one change made that and retired this."""
        where = "key IN (SELECT note FROM links WHERE target = ?3) AND vault = ?4"
        found = self._select_visible("NOT INDEXED", where, old.note.id, old.location.vault.key)
        return next((s for s in found if s.note.created_at == old.note.updated_at), None)

    def newest(
        self,
        limit: int,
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
            *(json.dumps(kinds), json.dumps(statuses), tag, limit, offset),
        )

    def everything(self) -> list[Stored]:
        return self._select_visible("", "1 ORDER BY vault, path")

    def faults(self) -> Iterator[tuple[Location, Fault]]:
        rows = self.index.database.execute(
            "SELECT vault, path, fault FROM notes INDEXED BY notes_faulty"
            f" WHERE {self._within} AND fault IS NOT NULL ORDER BY vault, path"
        )
        return ((Location(self.vaults[v], path), Fault(*json.loads(f))) for v, path, f in rows)

    def size_bytes(self) -> int:
        return int(
            self.index.database.value(f"SELECT total(bytes) FROM vaults WHERE id IN ({self._keys})")
        )

    def _select_visible(self, index: str, where: str, *values: object) -> list[Stored]:
        caller = self._caller
        clauses = f"{index} WHERE {self._visible} AND {where}"
        return self._select(clauses, caller.all_harnesses, caller.harness, *values)

    def _select(self, clauses: str, *values: object) -> list[Stored]:
        rows = self.index.database.execute(
            f"SELECT summary, body, vault, path, key FROM notes {clauses}", *values
        )
        return [
            Stored(Note.of(json.loads(summary), body), Location(self.vaults[vault], path), key)
            for summary, body, vault, path, key in rows
        ]
