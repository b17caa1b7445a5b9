"""The parcels that a home has sent, received or yet to send, in the server's order."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from merkwerk.journal.changes import Change
from merkwerk.journal.parcels import Parcel
from merkwerk.journal.traces import Trace
from merkwerk.storage import files
from merkwerk.storage.database import Database, operation
from merkwerk.storage.locks import ProcessLock

T = TypeVar("T")

SCHEMA = """
CREATE TABLE parcels (
    serial INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, part_of TEXT, position INTEGER UNIQUE,
    chain TEXT, folded INTEGER NOT NULL, body TEXT NOT NULL
);
CREATE INDEX parcels_to_fold ON parcels (serial) WHERE NOT folded;
CREATE INDEX parcels_by_whole ON parcels (part_of) WHERE part_of IS NOT NULL;
CREATE TABLE purges (change TEXT PRIMARY KEY, fields TEXT NOT NULL, stage TEXT NOT NULL);
CREATE TABLE progress (key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
INSERT INTO progress VALUES ('digest', 0);
"""
DUE, REFOLD, UNSIFTED = "due", "refold", "unsifted"
"""Keys of what is left to do: anything, all versions anew, and own purges on what has come."""
JOINED = "joined"
"""Set once the journal has been followed for the first time."""
WAITING, BEGUN, DONE = "waiting", "begun", "done"
_PAGE = 20


class Head(NamedTuple):
    position: int = 0
    chain: str = ""
    """A hash of the ids up to here, in their order."""

    def after(self, parcel_id: str) -> "Head":
        chain = hashlib.blake2b(f"{self.chain}{parcel_id}".encode(), digest_size=12)
        return Head(self.position + 1, chain.hexdigest())


class Purge(NamedTuple):
    change: Change
    trace: Trace
    stage: str
    position: int | None


class Log:
    """A parcel without a position is unsent. One that is not folded has yet to reach the files."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._marker = database.path.with_name(".has-log")
        self._done = database.path.with_name(".has-purged")

    def is_kept(self) -> bool:
        """Whether this home has ever synced, even if its database was lost or restored since."""
        return self._marker.exists()

    def keep(self) -> None:
        if not self.is_kept():
            self._marker.touch(files.PRIVATE_FILE)

    def lock(self) -> ProcessLock:
        """The lock for any work on the log. Each call makes a new one, so that threads wait too."""
        return ProcessLock(self.database.path.with_name("sync.lock"))

    @operation
    def together(self, work: Callable[[], T]) -> T:
        with self.database.writing():
            return work()

    @operation
    def trying(self, work: Callable[[], T]) -> T:
        """Do the work in a transaction that is then rolled back."""
        with self.database.trial():
            return work()

    @operation
    def get(self, key: str) -> Any:
        return self.database.value("SELECT value FROM progress WHERE key = ?", key)

    @operation
    def set(self, key: str, value: str | int | None) -> None:
        if value is None and self.get(key) is not None:
            self.database.execute("DELETE FROM progress WHERE key = ?", key)
        elif value != self.get(key):
            self.database.execute("REPLACE INTO progress VALUES (?, ?)", key, value)

    @operation
    def head(self, at: int = 1 << 62) -> Head:
        """The head of the log, or the head that it had at the position `at`."""
        select = "SELECT position, chain FROM parcels WHERE position <= ?"
        rows = self.database.rows(f"{select} ORDER BY position DESC LIMIT 1", at)
        return Head(*rows[0]) if rows else Head()

    @operation
    def add(self, parcel: Parcel) -> int | None:
        """Store a parcel and return its serial, or None if the log has it already."""
        insert = "INSERT OR IGNORE INTO parcels (id, part_of, folded, body) VALUES (?, ?, 0, ?)"
        values = parcel.id, parcel.part_of, parcel.dump()
        serial: int | None = self.database.value(f"{insert} RETURNING serial", *values)
        return serial

    @operation
    def receive(self, parcels: Iterable[Parcel]) -> None:
        """Place these parcels after the head. Each replaces any copy that is here already."""
        with self.database.writing():
            for parcel in parcels:
                update = "UPDATE parcels SET body = ?2 WHERE id = ?1 AND body != ?2 RETURNING 1"
                if not self.add(parcel) and self.database.value(update, parcel.id, parcel.dump()):
                    self.set(REFOLD, 1)
                if parcel.trace:
                    self.note_purge(parcel.change, parcel.trace, WAITING)
                self.place([parcel.id])
            self.set(DUE, 1)
            self.set(UNSIFTED, 1)

    @operation
    def place(self, ids: Collection[str]) -> None:
        if not ids:
            return
        with self.database.writing():
            head, update = self.head(), "UPDATE parcels SET position = ?, chain = ? WHERE id = ?"
            for key in ids:
                self.database.execute(update, *(head := head.after(key)), key)

    @operation
    def unplace(self) -> None:
        """Count all as unsent, until the server shows which it has."""
        self.database.execute("UPDATE parcels SET position = NULL, chain = NULL")

    @operation
    def is_placed(self, parcel_id: str) -> bool:
        return bool(self.database.value("SELECT position FROM parcels WHERE id = ?", parcel_id))

    @operation
    def unsent(self) -> list[str]:
        select = "SELECT id FROM parcels WHERE position IS NULL ORDER BY serial"
        return [key for (key,) in self.database.rows(select)]

    def to_send(self, size: int) -> dict[str, str]:
        """By id, the first bodies that fit into so many bytes, and at least one."""
        return self._bodies("position IS NULL ORDER BY serial", size)

    def after(self, position: int, size: int) -> dict[str, str]:
        return self._bodies("position > ? ORDER BY position", size, position)

    @operation
    def parcel(self, serial: int) -> Parcel:
        return Parcel.load(self.database.value("SELECT body FROM parcels WHERE serial = ?", serial))

    @operation
    def of_change(self, change_id: str) -> list[tuple[int, bool]]:
        """The serial of each parcel that carries it, and whether that is folded."""
        select = "SELECT serial, folded FROM parcels WHERE id = ?1 OR part_of = ?1 ORDER BY serial"
        return self.database.rows(select, change_id)

    @operation
    def count_unfolded(self) -> int:
        return int(self.database.value("SELECT count(*) FROM parcels WHERE NOT folded"))

    def unfolded(self) -> Iterator[tuple[int, Parcel]]:
        return self._parcels("NOT folded")

    def folded(self) -> Iterator[tuple[int, Parcel]]:
        return self._parcels("folded")

    def placed(self) -> Iterator[tuple[int, Parcel]]:
        return self._parcels("position IS NOT NULL")

    def all_but_after(self, position: int | None) -> Iterator[tuple[int, Parcel]]:
        return self._parcels("1" if position is None else f"coalesce(position, 0) <= {position:d}")

    @operation
    def note_folded(self, serial: int) -> None:
        self.database.execute("UPDATE parcels SET folded = 1 WHERE serial = ?", serial)

    @operation
    def rewrite(self, serial: int, parcel: Parcel) -> None:
        self.database.execute("UPDATE parcels SET body = ? WHERE serial = ?", parcel.dump(), serial)

    @operation
    def note_purge(self, change: Change, trace: Trace, stage: str) -> None:
        """Record the stage of a purge. One that comes again from the server keeps its stage."""
        self.database.execute(
            "INSERT INTO purges VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET stage = excluded.stage"
            f" WHERE excluded.stage != '{WAITING}'",
            *(change.id, json.dumps([change.as_dict(), vars(trace)]), stage),
        )
        self.set(DUE, 1)
        if stage == DONE and not self.was_done_here(change):
            files.append_lines(self._done, f"{change.id}\n".encode(), self.database.path)

    def was_done_here(self, purge: Change) -> bool:
        """Whether this home has carried out the purge.

        That is noted in a file beside the database, so that it outlives a loss and a restore.
        """
        return purge.id.encode() in files.read_bytes(self._done).split()

    @operation
    def drop_purges(self) -> None:
        """Forget all purges, which were meant for one server and must not reach another."""
        with self.database.writing():
            for purge in self.purges():
                for serial, _ in self.of_change(purge.change.id):
                    self.rewrite(serial, replace(self.parcel(serial), trace=None))
            self.database.execute("DELETE FROM purges")

    @operation
    def purges(self) -> list[Purge]:
        select = "SELECT fields, stage, position FROM purges LEFT JOIN parcels ON id = change"
        rows = self.database.rows(f"{select} ORDER BY purges.rowid")
        found = ((*json.loads(fields), *rest) for fields, *rest in rows)
        return [Purge(Change(**change), Trace(**trace), *rest) for change, trace, *rest in found]

    @operation
    def _bodies(self, where: str, size: int, *values: int) -> dict[str, str]:
        bodies: dict[str, str] = {}
        cursor = self.database.execute(f"SELECT id, body FROM parcels WHERE {where}", *values)
        for key, body in cursor:
            if (size := size - len(body.encode())) < 0 and bodies:
                break
            bodies[key] = body
        cursor.close()
        return bodies

    def _parcels(self, where: str) -> Iterator[tuple[int, Parcel]]:
        """Yield parcels with their serials, in pages, so that the caller may write meanwhile."""
        select = f"SELECT serial, body FROM parcels WHERE serial > ? AND {where} ORDER BY serial"
        last = 0
        while rows := self.database.run(
            partial(self.database.rows, f"{select} LIMIT {_PAGE}", last)
        ):
            yield from ((serial, Parcel.load(body)) for serial, body in rows)
            last = rows[-1][0]
