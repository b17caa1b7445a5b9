"""What the folded parcels add up to, and where the files may not agree with that yet.

A record has versions. Each is added under a tag of its own, and dropped by that tag for good. So
the order of the parcels makes no difference, and a removal takes only what its author had seen.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from merkwerk.journal.changes import Edit
from merkwerk.journal.parcels import Drop, edit_as_json
from merkwerk.storage.database import Database, operation
from merkwerk.text import compact_json, fingerprint

SCHEMA = """
CREATE TABLE versions (
    name TEXT, address TEXT, tag TEXT, value TEXT, rank INTEGER, parcel INTEGER,
    weight INTEGER NOT NULL, PRIMARY KEY (name, address, tag)
) WITHOUT ROWID;
CREATE TRIGGER version_added AFTER INSERT ON versions WHEN new.weight BEGIN
    UPDATE progress SET value = value + new.weight WHERE key = 'digest';
END;
CREATE TRIGGER version_dropped AFTER UPDATE ON versions BEGIN
    UPDATE progress SET value = value - old.weight WHERE key = 'digest';
END;
CREATE TABLE doubts (
    trust TEXT NOT NULL, address TEXT NOT NULL, name TEXT NOT NULL, edit TEXT NOT NULL,
    UNIQUE (address, name)
);
CREATE INDEX doubts_by_trust ON doubts (trust);
CREATE TABLE revisions (old TEXT, new TEXT, PRIMARY KEY (old, new)) WITHOUT ROWID;
CREATE TABLE forks (old TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE settled (conflict TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE conflicts (conflict TEXT PRIMARY KEY, one TEXT NOT NULL, other TEXT NOT NULL);
CREATE TABLE surveys (place TEXT PRIMARY KEY, address TEXT NOT NULL);
"""
FILES, LOG, HELD = "files", "log", "held"
"""Whom to trust about a record. While its removal is held back, neither follows the other."""
_AMONG = "IN (SELECT value FROM json_each(?))"
_VERSION = "rank, tag, address, name, value, parcel"


class Version(NamedTuple):
    """Of two versions of one record, the greater one counts."""

    rank: int
    tag: str
    address: str
    name: str
    value: str
    parcel: int

    @property
    def key(self) -> Drop:
        return self.address, self.name, self.tag


class Doubt(NamedTuple):
    """A record on which the files and the log may differ, and which of the two to trust."""

    trust: str
    address: str
    name: str
    edit: Edit
    """An addition of the record, by which its store finds it."""


class Ledger:
    """The tables of the records' versions, and of the doubts, conflicts and surveys about them."""

    def __init__(self, database: Database) -> None:
        self.database = database

    @operation
    def fold(
        self,
        drops: Iterable[Drop],
        added: Iterable[Version],
        revises: Iterable[tuple[Drop, Drop]],
        settles: Iterable[str],
    ) -> None:
        """Enter what one parcel drops, adds, revises and settles."""
        many = self.database.execute_many
        many(
            "INSERT INTO versions (address, name, tag, weight) VALUES (?, ?, ?, 0)"
            " ON CONFLICT DO UPDATE SET value = NULL, weight = 0",
            drops,
        )
        many(
            f"INSERT OR IGNORE INTO versions ({_VERSION}, weight) VALUES (?, ?, ?, ?, ?, ?, ?)",
            ((*v, int(fingerprint(*v.key, v.value), 16)) for v in added),
        )
        pairs = [(json.dumps(old), json.dumps(new)) for old, new in revises]
        many("INSERT OR IGNORE INTO revisions VALUES (?, ?)", pairs)
        others = "SELECT old FROM revisions WHERE old = ? AND new != ?"
        many(f"INSERT OR IGNORE INTO forks {others}", pairs)
        many("INSERT OR IGNORE INTO settled VALUES (?)", ((key,) for key in settles))

    @operation
    def digest(self) -> int:
        return int(self.database.value("SELECT value FROM progress WHERE key = 'digest'"))

    @operation
    def clear(self) -> None:
        """Delete all that folding the parcels again brings back."""
        for table in ("versions", "revisions", "forks", "settled", "surveys"):
            self.database.execute(f"DELETE FROM {table}")
        self.database.execute("UPDATE progress SET value = 0 WHERE key = 'digest'")

    @operation
    def live(
        self, addresses: Collection[str], names: Iterable[str] | None
    ) -> defaultdict[str, list[Version]]:
        """The versions that are not dropped, by name, of these records or of all.

        The version that counts comes last.
        """
        named = "1" if names is None else f"name {_AMONG}"
        select = f"SELECT {_VERSION} FROM versions WHERE value IS NOT NULL AND {named}"
        values = [] if names is None else [json.dumps([*names])]
        found = defaultdict[str, list[Version]](list)
        for row in self.database.execute(select, *values):
            if (version := Version(*row)).address in addresses:
                found[version.name].append(version)
        for versions in found.values():
            versions.sort()
        return found

    @operation
    def is_dropped(self, addresses: Collection[str], name: str, tag: str) -> bool:
        select = "SELECT address FROM versions WHERE name = ? AND tag = ? AND value IS NULL"
        return any(address in addresses for (address,) in self.database.rows(select, name, tag))

    @operation
    def doubt(self, doubts: Iterable[Doubt]) -> None:
        rows = ((*doubt[:3], compact_json(edit_as_json(doubt.edit))) for doubt in doubts)
        self.database.execute_many("REPLACE INTO doubts VALUES (?, ?, ?, ?)", rows)

    @operation
    def doubts(self, trusts: Iterable[str], after: int = 0, most: int = -1) -> dict[int, Doubt]:
        """The doubts with one of these trusts, by a number that grows with each new doubt."""
        select = f"SELECT rowid, * FROM doubts WHERE rowid > ? AND +trust {_AMONG} ORDER BY rowid"
        rows = self.database.rows(f"{select} LIMIT ?", after, json.dumps([*trusts]), most)
        return {
            number: Doubt(trust, address, name, Edit(**json.loads(edit)))
            for number, trust, address, name, edit in rows
        }

    @operation
    def as_they_stand(self, doubts: Iterable[Doubt]) -> list[Doubt]:
        """These doubts with their present trust, without those that are held or gone by now."""
        select = "SELECT trust FROM doubts WHERE address = ? AND name = ?"
        found = ((d, self.database.value(select, d.address, d.name)) for d in doubts)
        return [doubt._replace(trust=trust) for doubt, trust in found if trust in (FILES, LOG)]

    @operation
    def count_doubts(self, trust: str) -> int:
        return int(self.database.value("SELECT count(*) FROM doubts WHERE trust = ?", trust))

    @operation
    def dispel(self, doubts: Iterable[Doubt]) -> None:
        delete = "DELETE FROM doubts WHERE address = ? AND name = ?"
        self.database.execute_many(delete, ((doubt.address, doubt.name) for doubt in doubts))

    @operation
    def has_forks(self) -> bool:
        return bool(self.database.value("SELECT 1 FROM forks LIMIT 1"))

    @operation
    def forks(self) -> list[Drop]:
        """The versions that were revised in more than one way."""
        return [tuple(json.loads(old)) for (old,) in self.database.rows("SELECT old FROM forks")]

    @operation
    def successors(self, old: Drop) -> list[Drop]:
        rows = self.database.rows("SELECT new FROM revisions WHERE old = ?", json.dumps(old))
        return [tuple(json.loads(new)) for (new,) in rows]

    @operation
    def count_settled(self) -> int:
        return int(self.database.value("SELECT count(*) FROM settled"))

    @operation
    def is_settled(self, conflict: str) -> bool:
        return bool(self.database.value("SELECT 1 FROM settled WHERE conflict = ?", conflict))

    @operation
    def conflicts(self) -> dict[str, tuple[str, str]]:
        """The two local refs of each conflict, by the name that it has on every machine."""
        rows = self.database.rows("SELECT * FROM conflicts ORDER BY conflict")
        return {conflict: (one, other) for conflict, one, other in rows}

    @operation
    def set_conflicts(self, conflicts: dict[str, tuple[str, str]]) -> None:
        if conflicts != self.conflicts():
            with self.database.writing():
                self.database.execute("DELETE FROM conflicts")
                rows = ((conflict, *refs) for conflict, refs in conflicts.items())
                self.database.execute_many("INSERT INTO conflicts VALUES (?, ?, ?)", rows)

    @operation
    def surveyed(self) -> defaultdict[str, set[str]]:
        """By address, the places whose whole content has been compared with the versions."""
        found = defaultdict[str, set[str]](set)
        for place, address in self.database.rows("SELECT * FROM surveys"):
            found[address].add(place)
        return found

    @operation
    def note_survey(self, address: str, places: Iterable[str]) -> None:
        with self.database.writing():
            self.database.execute("DELETE FROM surveys WHERE address = ?", address)
            rows = ((place, address) for place in places)
            self.database.execute_many("REPLACE INTO surveys VALUES (?, ?)", rows)

    @operation
    def survey_again(self, place: str | None = None) -> None:
        """Have a place, or all, surveyed again, since it may have changed behind the journal."""
        where = "WHERE place = coalesce(?, place)"
        if self.database.value(f"SELECT 1 FROM surveys {where} LIMIT 1", place):
            self.database.execute(f"DELETE FROM surveys {where}", place)
            self.database.execute("REPLACE INTO progress VALUES ('due', 1)")
