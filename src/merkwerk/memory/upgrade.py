"""From format 1, whose one `merkwerk.db` also held the index and the tokens, to three databases.

All three are built beside the old file, and the journal takes its place last. A kill before that
leaves format 1 whole. A running older Merkwerk sees a new file, reads its version and refuses.
"""

import contextlib
import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from merkwerk.access import tokens
from merkwerk.errors import StorageError
from merkwerk.items import Item
from merkwerk.journal import journal
from merkwerk.journal.changes import LAYOUT
from merkwerk.search import index
from merkwerk.storage import files
from merkwerk.storage.database import VERSION, is_damage
from merkwerk.storage.files import Signature
from merkwerk.storage.locks import LOCK_TIMEOUT_SECONDS, ProcessLock
from merkwerk.stores.graph import mirror as graph
from merkwerk.stores.graph.records import ENTITY, entity_ref, observation_ref
from merkwerk.stores.notes import mirror as notes
from merkwerk.stores.profile.difference import digest_of
from merkwerk.text import compact_json

_ITEMS = "id, shelf, parent, position, about, text, date, author, detail, context, flagged"
# Each item of format 1, with its new ref and whether it had been reviewed.
_OLD_ITEMS = """(
    SELECT items.*, source, place, new_ref(source, kind, about, text, ref) AS new_ref, EXISTS (
        SELECT 1 FROM old.review_marks AS m WHERE m.ref = items.ref AND version = coalesce(iif(
            source = 'notes', (SELECT likeness FROM old.notes WHERE key = parent), date), '')
    ) AS reviewed FROM old.items JOIN old.shelves ON shelves.id = shelf
)"""
_ACCESS = [
    f"INSERT INTO {t} SELECT * FROM old.{t}" for t in ("tokens", "oauth_clients", "oauth_grants")
]
_JOURNAL = [
    "INSERT INTO changes SELECT *, NULL, 0 FROM old.changes",
    *(f"INSERT INTO {table} SELECT * FROM old.{table}" for table in ("snapshots", "sessions")),
    f"REPLACE INTO origins SELECT place, new_ref, author, date FROM {_OLD_ITEMS}"
    " WHERE author IS NOT NULL AND source != 'notes'",
    f"REPLACE INTO marks SELECT mark(text, author, date) FROM {_OLD_ITEMS} WHERE reviewed",
    "INSERT INTO places SELECT place, 'notes', json_object('boundary', boundary) FROM old.vaults",
    "INSERT INTO places SELECT place, 'graph', '{}' FROM old.graphs",
]
# The vectors are worth carrying. The files are read again, since the guard may now show more.
_INDEX = [
    f"INSERT INTO items ({_ITEMS}, ref, reviewed)"
    f" SELECT {_ITEMS}, new_ref, reviewed FROM {_OLD_ITEMS}",
    *(
        f"INSERT INTO {table} SELECT * FROM old.{table}"
        for table in "shelves relations notes links model vectors backlog".split()
    ),
    "INSERT INTO vaults SELECT id, place, boundary, files, bytes FROM old.vaults",
    "INSERT INTO graphs SELECT id, place, json_remove("
    "json_set(state, '$.digest', 'unknown', '$.signature', ''), '$.notice') FROM old.graphs",
    "UPDATE notes SET stamp = 0",
]


def upgrade(home: Path) -> None:
    """Does nothing unless the home has format 1."""
    path = home / "merkwerk.db"
    if _is_old(path):
        with ProcessLock(home / "merkwerk.db.lock").held():
            if _is_old(path):
                with closing(
                    sqlite3.connect(path, LOCK_TIMEOUT_SECONDS, isolation_level=None)
                ) as old:
                    _freeze(old, path)
                    _split(path, old)


def _is_old(path: Path) -> bool:
    with (
        contextlib.suppress(sqlite3.DatabaseError),  # the journal deals with damage
        closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as database,
    ):
        return bool(0 < database.execute("PRAGMA user_version").fetchone()[0] < VERSION)
    return False


def _freeze(old: sqlite3.Connection, path: Path) -> None:
    """Keep writers out, with an empty log: only then can the log go before the file does."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        old.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        old.execute("BEGIN IMMEDIATE")
        if not Signature.of(f"{path}-wal").size:
            return
        old.rollback()
    raise StorageError(f"An older Merkwerk keeps using {path}. End it and try again.")


def _split(path: Path, old: sqlite3.Connection) -> None:
    home, schema = path.parent, index.SCHEMA + graph.SCHEMA + notes.SCHEMA
    with _building(path, home / "index.db", schema) as new:
        has_index = _copy(new, _INDEX)
    if not has_index:
        (home / "index.db").unlink()
    is_whole = True
    # An older Merkwerk may have made the file anew after a loss, and then it has no tokens.
    if not (home / ".has-access").exists():
        with _building(path, home / "access.db", tokens.SCHEMA) as new:
            is_whole = _copy(new, _ACCESS)
    with _building(path, path, journal.SCHEMA) as new:
        insert = "INSERT INTO edits VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)"
        if not all([is_whole, _copy(new, _JOURNAL), _copy(new, [insert], _edits(old))]):
            aside = f"{path.name}.corrupt-{time.strftime('%Y%m%d-%H%M%S')}"
            os.link(path, home / aside)
            message = f"{path.name} is now {aside}. Damage took some history or tokens."
            new.execute("INSERT INTO losses VALUES ('', NULL, ?, 0)", [message])
        if os.name == "nt":  # where an open file cannot be replaced
            old.close()


@contextlib.contextmanager
def _building(old: Path, target: Path, schema: str) -> Iterator[sqlite3.Connection]:
    temporary = target.with_name(f".{target.name}.new.tmp")
    for leftover in target.parent.glob(f"{temporary.name}*"):
        leftover.unlink()
    temporary.touch(files.PRIVATE_FILE)
    with closing(sqlite3.connect(temporary)) as new:
        new.executescript(f"{schema} PRAGMA user_version = {VERSION};")
        new.execute("ATTACH ? AS old", [str(old)])
        new.create_function("new_ref", 5, _new_ref)
        new.create_function(
            "mark", 3, lambda text, by, date: Item(0, 0, 0, "", "", text, date, by).mark
        )
        with new:
            yield new
        new.execute("PRAGMA main.journal_mode = WAL").fetchall()
    for suffix in ("-wal", "-shm"):
        Path(f"{target}{suffix}").unlink(missing_ok=True)
    files.rename(temporary, target)


def _copy(new: sqlite3.Connection, statements: list[str], rows: Iterable[Any] = ((),)) -> bool:
    """Whether all of it could be read. A damaged table costs no other."""
    is_whole = True
    for statement in statements:
        try:
            new.executemany(statement, rows)
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            is_whole = False
        new.commit()
    return is_whole


def _new_ref(source: str, kind: str, about: str, text: str, ref: str) -> str:
    """A block gets its ref when its file is read again, since only that gives its headings."""
    if source != "graph":
        return ref
    return entity_ref(about) if kind == ENTITY else observation_ref(about, text)


def _edits(old: sqlite3.Connection) -> Iterator[tuple[object, ...]]:
    origins: dict[tuple[object, ...], dict[str, str]] = {}
    for (
        change,
        source,
        place,
        kind,
        about,
        before,
        after,
        stored,
        by,
        at,
        action,
        count,
    ) in old.execute(
        "SELECT change, source, place, kind, about, before, after, detail, author, at, action,"
        " count(*) OVER (PARTITION BY change, place)"
        " FROM edits JOIN changes ON changes.serial = change ORDER BY edits.serial"
    ):
        detail, layout = json.loads(stored), None
        was = origins.pop((place, kind, about, before), {})
        if after is not None:
            origins[place, kind, about, after] = {"by": by, "date": at}
        if kind == LAYOUT:
            layout, detail = (
                _layout(
                    detail["existed"] and digest_of(detail["text"]),
                    detail["now"][:24],
                    0,
                    detail["text"],
                    None,
                ),
                None,
            )
        elif kind == "block":
            if count == 1 and len(detail.get("splices", ())) == 1:
                layout = _layout(
                    detail["existed"] and detail["was"], detail["now"], *detail["splices"][0]
                )
            was |= {"pinned": detail.get("was_pinned"), "follows": detail.get("follows")}
            detail = {"was": was, "now": {"pinned": detail.get("pinned")}}
        elif source == "graph":
            detail |= {"was": was} if was else {}
            detail |= {"moved": 0} if (action, kind) == ("rename", ENTITY) else {}
        if detail is not None:
            yield change, source, place, kind, about, before, after, compact_json(detail)
        if layout:
            yield change, source, place, LAYOUT, "", None, None, compact_json(layout)


def _layout(was: str | None, now: str, at: int, old: str, new: str | None) -> dict[str, Any]:
    return {
        "was": {"digest": was or None, "cuts": [[at, old]]},
        "now": {"digest": now, "cuts": [[at, new]]},
    }
