"""`merkwerk.db`. Each method is one short transaction, so nobody waits long for it."""

import json
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from merkwerk.items import timestamp
from merkwerk.journal import ledger, log
from merkwerk.journal.changes import BY_FILE, LAYOUT, Change, Edit, Entry, Filter, Loss, Placed
from merkwerk.journal.parcels import FOUND
from merkwerk.storage.database import Database, operation
from merkwerk.text import compact_json

_OWN = """
CREATE TABLE changes (
    serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, at TEXT NOT NULL,
    author TEXT NOT NULL, action TEXT NOT NULL, undoes TEXT, identity TEXT,
    purged INTEGER NOT NULL DEFAULT 0, project TEXT
);
CREATE TABLE edits (
    serial INTEGER PRIMARY KEY, change INTEGER NOT NULL, source TEXT NOT NULL, place TEXT NOT NULL,
    kind TEXT NOT NULL, about TEXT NOT NULL, before TEXT, after TEXT, detail TEXT NOT NULL
);
CREATE INDEX changes_by_author ON changes (author, at);
CREATE INDEX edits_by_change ON edits (change);
CREATE TABLE origins (
    place TEXT, ref TEXT, author TEXT NOT NULL, date TEXT, project TEXT, PRIMARY KEY (place, ref)
) WITHOUT ROWID;
CREATE TABLE marks (mark TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE losses (place TEXT NOT NULL, change TEXT, message TEXT NOT NULL, seen INTEGER);
CREATE TABLE places (place TEXT PRIMARY KEY, source TEXT NOT NULL, detail TEXT NOT NULL);
CREATE TABLE snapshots (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);
CREATE TABLE sessions (id TEXT PRIMARY KEY, at TEXT NOT NULL, snapshot INTEGER);
"""
SCHEMA = _OWN + log.SCHEMA + ledger.SCHEMA
EVERYWHERE = ""
ACCESS, BY_SYNC = "access", "purges"
"""The places of losses that concern the whole home: of the journal, of the tokens, and by sync."""
_CHANGE = "author, action, undoes, id, at, identity, project, serial, purged"
_EDIT = "source, place, kind, about, before, after, detail"
_AMONG = "IN (SELECT value FROM json_each(?1))"
_MOST_SHOWN_EDITS = 20
_TITLE = "json_extract(detail, '$.{}.title')"

Origin = tuple[str, str | None, str | None, str | None]
"""An item's ref, author, date and project. One that was removed has no author."""


class Journal:
    def __init__(self, path: Path, before_open: Callable[[], None] = lambda: None) -> None:
        self.database = Database(path, SCHEMA, before_open, self._tell_own_loss)
        self.log, self.ledger = log.Log(self.database), ledger.Ledger(self.database)
        self._unsaved: dict[str, str | None] = {}
        """Sessions that began beside a stopped writer, with their snapshots."""

    @operation
    def record(
        self, change: Change, edits: Iterable[Placed], origins: Mapping[str, list[Origin]] = {}
    ) -> None:
        """Add a change with its edits, and the origins that it gave to the items of each place."""
        database = self.database
        with database.writing():
            serial = self.serial(change.id) or database.value(
                "INSERT INTO changes (id, at, author, action, undoes, identity, project)"
                " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING serial",
                *(change.id, change.at, change.by, change.action, change.undoes),
                *(change.identity, change.project),
            )
            database.execute_many(
                f"INSERT INTO edits (change, {_EDIT}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                ((serial, p.source, p.place, *_row(p.edit)) for p in edits),
            )
            for place, items in origins.items():
                self.keep_origins(place, items, "REPLACE")
            if change.undoes:
                database.execute("UPDATE losses SET seen = 1 WHERE change = ?", change.undoes)

    @operation
    def serial(self, change_id: str) -> int:
        """The change's place in the order, or 0 if it is not here."""
        return self.database.value("SELECT serial FROM changes WHERE id = ?", change_id) or 0

    @operation
    def holds(self, change_id: str, place: str) -> bool:
        select = "SELECT 1 FROM edits WHERE change = ? AND place = ? LIMIT 1"
        return bool(self.database.value(select, self.serial(change_id), place))

    @operation
    def entry(self, change_id: str) -> Entry | None:
        return next(iter(self._whole("id = ?", change_id)), None)

    @operation
    def entries_after(self, serial: int, most: int = -1) -> list[Entry]:
        return self._whole("serial > ?", serial, most)

    @operation
    def last_serial(self) -> int:
        return self.database.value("SELECT max(serial) FROM changes") or 0

    @operation
    def count_outside_removals(self, after: int) -> int:
        changes = "SELECT serial FROM changes WHERE serial > ? AND +author = ?"
        where = f"change IN ({changes}) AND after IS NULL AND kind != '{LAYOUT}'"
        return int(self.database.value(f"SELECT count(*) FROM edits WHERE {where}", after, BY_FILE))

    @operation
    def of_action(self, action: str) -> list[Entry]:
        return self._whole("action = ?", action)

    @operation
    def taking_from(self, places: Iterable[str]) -> list[Entry]:
        """The changes that removed or replaced something in these places, but for the undos."""
        taking = f"SELECT change FROM edits WHERE before IS NOT NULL AND place {_AMONG}"
        return self._whole(f"undoes IS NULL AND serial IN ({taking})", json.dumps(list(places)))

    @operation
    def undone(self) -> set[str]:
        """The ids of the changes that stand undone."""
        undone: set[str] = set()
        # Newest first, since an undo may itself have been undone.
        select = "SELECT id, undoes FROM changes WHERE undoes IS NOT NULL ORDER BY serial DESC"
        for change, target in self.database.rows(select):
            if change not in undone:
                undone.add(target)
        return undone

    @operation
    def entries_since(self, moment: str) -> list[Entry]:
        """The changes made after a moment.

        Clocks jump, so a change counts as older if one that follows it in the journal is.
        """
        if self.log.is_kept():  # there, an old change may arrive after newer ones
            return self._whole(f"at > ? AND action != '{FOUND}'", moment)
        last = self.database.value("SELECT max(serial) FROM changes WHERE at <= ?", moment)
        return self.entries_after(last or 0)

    @operation
    def listing(self, places: Sequence[str], wanted: Filter, limit: int) -> list[Entry]:
        """The changes that fit the filter, newest first, each with its first few edits."""
        fits = (
            f"place {_AMONG} AND (?2 IS NULL OR source = ?2) AND (?3 IS NULL OR instr(lowercase("
            "about || char(10) || coalesce(before, '') || char(10) || coalesce(after, '') ||"
            f" char(10) || coalesce({_TITLE.format('now')}, {_TITLE.format('was')}, '')), ?3))"
        )
        values = json.dumps(places), wanted.source, wanted.item and wanted.item.lower()
        authors = [wanted.by] if wanted.by is not None else wanted.authors
        by = None if authors is None else json.dumps(authors)
        rows = self.database.rows(
            f"SELECT {_CHANGE} FROM changes WHERE serial < coalesce(?7, 1 << 62)"
            " AND (?4 IS NULL OR author IN (SELECT value FROM json_each(?4)))"
            " AND action NOT IN (SELECT value FROM json_each(?9))"
            " AND at BETWEEN coalesce(?5, '') AND coalesce(?6, '~')"
            f" AND (EXISTS (SELECT 1 FROM edits WHERE change = changes.serial AND {fits})"
            " OR (action = 'purge' AND ?2 IS NULL AND ?3 IS NULL)) ORDER BY serial DESC LIMIT ?8",
            *(*values, by, wanted.since, wanted.until, wanted.before_serial, limit),
            json.dumps(wanted.but_for),
        )
        first = f"change = ?4 AND kind != '{LAYOUT}' AND {fits} LIMIT {_MOST_SHOWN_EDITS}"
        count = f"SELECT count(*) FROM edits WHERE change = ? AND kind != '{LAYOUT}'"
        entries, values = [], (values[0], None, None) if wanted.shows_all else values
        for *fields, serial, purged in rows:
            edits, total = self._edits(first, *values, serial), self.database.value(count, serial)
            entries.append(Entry(Change(*fields), edits, total, serial, bool(purged)))
        return entries

    @operation
    def made_at(self, author: str, moment: str) -> list[Placed]:
        """The first few edits of the change that gave an item this origin."""
        change = "SELECT serial FROM changes WHERE author = ? AND at = ?"
        where = f"change = ({change}) AND kind != '{LAYOUT}' LIMIT {_MOST_SHOWN_EDITS}"
        return self._edits(where, author, moment)

    @operation
    def authors(self) -> list[tuple[str, int, str]]:
        """Each author with the number of their changes and the time of the last, latest first."""
        select = "SELECT author, count(*), max(at) FROM changes GROUP BY author ORDER BY 3 DESC"
        return self.database.rows(select)

    @operation
    def keep_origins(self, place: str, items: list[Origin], on_conflict: str = "IGNORE") -> None:
        gone = [(place, ref) for ref, by, *_ in items if not by]
        rows = [(place, *origin) for origin in items if origin[1]]
        insert = f"INSERT OR {on_conflict} INTO origins VALUES (?, ?, ?, ?, ?)"
        with self.database.writing():
            self.database.execute_many("DELETE FROM origins WHERE place = ? AND ref = ?", gone)
            self.database.execute_many(insert, rows)

    @operation
    def origins(self, place: str, refs: Iterable[str] | None) -> list[Origin]:
        """The origins of these items, or of all items in the place if `refs` is None."""
        select = "SELECT ref, author, date, project FROM origins WHERE place = ?2 AND "
        wanted = None if refs is None else json.dumps(list(refs))
        condition = f"ref {_AMONG}" if wanted else "?1 IS NULL"
        return self.database.rows(select + condition, wanted, place)

    @operation
    def mark(self, marks: Iterable[str]) -> None:
        insert = "INSERT OR IGNORE INTO marks SELECT value FROM json_each(?)"
        self.database.execute(insert, json.dumps(list(marks)))

    @operation
    def marked(self, marks: Iterable[str]) -> set[str]:
        if not self.database.value("SELECT 1 FROM marks LIMIT 1"):
            return set()
        select = f"SELECT mark FROM marks WHERE mark {_AMONG}"
        return {mark for (mark,) in self.database.rows(select, json.dumps(list(marks)))}

    @operation
    def add_loss(self, place: str, message: str, change: str | None = None) -> None:
        self.database.execute("INSERT INTO losses VALUES (?, ?, ?, 0)", place, change, message)

    @operation
    def losses(self, places: Iterable[str]) -> list[Loss]:
        """The losses in these places, and in the whole home, that the user has not seen yet."""
        wanted = {EVERYWHERE, ACCESS, BY_SYNC, *places}
        rows = self.database.rows("SELECT place, message, change FROM losses WHERE NOT seen")
        return [Loss(*loss) for place, *loss in rows if place in wanted]

    @operation
    def is_loss(self, place_or_change: str) -> bool:
        """Whether there has been such a loss, seen or not."""
        select = "SELECT 1 FROM losses WHERE ? IN (place, change) LIMIT 1"
        return bool(self.database.value(select, place_or_change))

    @operation
    def see(self, losses: Iterable[Loss]) -> None:
        update = "UPDATE losses SET seen = 1 WHERE message = ?"
        self.database.execute_many(update, [(loss.message,) for loss in losses])

    @operation
    def note_place(self, source: str, place: str, detail: dict[str, Any]) -> None:
        """Keep what a store must know of one of its places even when the index is lost."""
        insert = "REPLACE INTO places VALUES (?, ?, ?)"
        self.database.execute(insert, place, source, json.dumps(detail))

    @operation
    def move_place(self, old: str, new: str) -> None:
        """Carry the edits, origins and losses of a store over to the new place of its files."""
        with self.database.writing():
            for table in ("edits", "origins", "losses"):
                self.database.execute(
                    f"UPDATE OR REPLACE {table} SET place = ? WHERE place = ?", new, old
                )

    @operation
    def forget_places(self) -> None:
        """Forget the noted places, which a copy on another machine must not look for."""
        self.database.execute("DELETE FROM places")

    @operation
    def places(self, source: str) -> dict[str, dict[str, Any]]:
        rows = self.database.rows("SELECT place, detail FROM places WHERE source = ?", source)
        return {place: json.loads(detail) for place, detail in rows}

    @operation
    def start_session(
        self, session: str | None, take_snapshot: Callable[[], str] | None
    ) -> tuple[str, str | None]:
        """Begin a session unless it exists. Returns its id and the text that it began with."""
        session = session or "s" + secrets.token_hex(8)
        if not self.has_session(session):
            self._unsaved[session] = take_snapshot() if take_snapshot else None
            self._save_sessions()
        if session in self._unsaved:
            return session, self._unsaved[session]
        select = "SELECT text FROM sessions JOIN snapshots ON snapshots.id = snapshot"
        return session, self.database.value(f"{select} WHERE sessions.id = ?", session)

    @operation
    def has_session(self, session: str) -> bool:
        if self._unsaved:
            self._save_sessions()
        select = "SELECT 1 FROM sessions WHERE id = ?"
        return session in self._unsaved or bool(self.database.value(select, session))

    def _save_sessions(self) -> None:
        with self.database.writing_if_free() as is_free:
            if not is_free:
                return
            for session, text in self._unsaved.items():
                self.database.execute("INSERT OR IGNORE INTO snapshots (text) VALUES (?)", text)
                row = "(?, ?, (SELECT id FROM snapshots WHERE text = ?))"
                insert = f"INSERT OR IGNORE INTO sessions VALUES {row}"
                self.database.execute(insert, session, timestamp(), text)
        self._unsaved = {}

    def _whole(self, where: str, value: object, most: int = -1) -> list[Entry]:
        select = f"SELECT {_CHANGE} FROM changes WHERE {where} ORDER BY serial LIMIT {most:d}"
        entries = []
        for *fields, serial, purged in self.database.rows(select, value):
            edits = self._edits("change = ? ORDER BY serial", serial)
            entries.append(Entry(Change(*fields), edits, len(edits), serial, bool(purged)))
        return entries

    def _edits(self, where: str, *values: object) -> list[Placed]:
        rows = self.database.rows(f"SELECT {_EDIT} FROM edits WHERE {where}", *values)
        return [
            Placed(source, place, Edit(kind, about, before, after, json.loads(detail)))
            for source, place, kind, about, before, after, detail in rows
        ]

    def _tell_own_loss(self, what: str) -> None:
        self.add_loss(
            EVERYWHERE,
            f"{what}, so history, review marks, sessions and the list of vaults start anew. "
            "The memories are whole. `merkwerk restore` brings back those of a backup.",
        )


def _row(edit: Edit) -> tuple[object, ...]:
    return edit.kind, edit.about, edit.before, edit.after, compact_json(edit.detail)
