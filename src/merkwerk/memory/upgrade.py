"""From format 1, whose one `merkwerk.db` also held the index and the tokens, to three databases.

All three are built beside the old file, and the journal takes its place last. A kill before that
leaves format 1 whole. A running older Merkwerk sees a new file, reads its version and refuses.
"""

import contextlib
import json
import os
import re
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
from merkwerk.storage.database import VERSION
from merkwerk.storage.files import Signature
from merkwerk.storage.locks import LOCK_TIMEOUT_SECONDS, ProcessLock
from merkwerk.stores.graph import mirror as graph
from merkwerk.stores.graph.records import ENTITY, entity_ref, observation_ref
from merkwerk.stores.notes import mirror as notes
from merkwerk.stores.profile.difference import BLOCK, digest_of
from merkwerk.text import compact_json

_PASSING = re.compile("SQLITE_(FULL|IOERR|BUSY|LOCKED|PROTOCOL|NOMEM|CANTOPEN|READONLY|PERM)")
_ITEMS = "id, shelf, parent, position, about, text, date, author, detail, context, flagged"
# Each item of format 1, with its new ref and whether it had been reviewed.
_OLD_ITEMS = """(
    SELECT items.*, source, place, new_ref(source, kind, about, text, ref) AS new_ref, EXISTS (
        SELECT 1 FROM old.review_marks AS m WHERE m.ref = items.ref AND version = coalesce(iif(
            source = 'notes', (SELECT likeness FROM old.notes WHERE key = parent), date), '')
    ) AS reviewed FROM old.items JOIN old.shelves ON shelves.id = shelf
)"""
_INDEX_TABLES = ("shelves", "relations", "notes", "links", "model", "vectors", "backlog")
_COPY = "INSERT INTO {0} SELECT * FROM old.{0}"
_ACCESS = [
    # Each token had all stores, and no project but that of its server.
    "INSERT INTO tokens SELECT *, 'conversations,graph,memory,notes,user', '[]', 'owner', 'null'"
    " FROM old.tokens",
    *map(_COPY.format, ("oauth_clients", "oauth_grants")),
]
_JOURNAL = [
    "INSERT INTO changes SELECT *, NULL, 0, NULL FROM old.changes",
    *map(_COPY.format, ("snapshots", "sessions")),
    f"REPLACE INTO origins SELECT place, new_ref, author, date, NULL FROM {_OLD_ITEMS}"
    " WHERE author IS NOT NULL",
    f"REPLACE INTO marks SELECT mark(text, date, author) FROM {_OLD_ITEMS} WHERE reviewed",
    "INSERT INTO places SELECT place, 'notes', json_object('boundary', boundary) FROM old.vaults",
    "INSERT INTO places SELECT place, 'graph', '{}' FROM old.graphs",
]
# The vectors are worth carrying. The files are read again, since the guard may now show more.
_INDEX = [
    f"INSERT INTO items ({_ITEMS}, ref, reviewed)"
    f" SELECT {_ITEMS}, new_ref, reviewed FROM {_OLD_ITEMS}",
    *map(_COPY.format, _INDEX_TABLES),
    "INSERT INTO vaults SELECT id, place, boundary, files, bytes FROM old.vaults",
    "INSERT INTO graphs SELECT id, place, json_remove("
    "json_set(state, '$.digest', 'unknown', '$.signature', ''), '$.notice') FROM old.graphs",
    "UPDATE notes SET stamp = 0",
]


def upgrade(home: Path) -> None:
    """Does nothing unless the home has format 1."""
    if _is_old(path := home / "merkwerk.db"):
        with ProcessLock(home / "merkwerk.db.lock").held():
            if _is_old(path):
                with closing(_open(path)) as old:
                    with _past_damage([]):
                        _freeze(old, path)
                    _split(path, old)


def _open(path: Path) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode=rw"
    return sqlite3.connect(uri, LOCK_TIMEOUT_SECONDS, isolation_level=None, uri=True)


def _is_old(path: Path) -> bool:
    if not path.exists():
        return False
    with _past_damage([]), closing(_open(path)) as database:
        return bool(0 < database.execute("PRAGMA user_version").fetchone()[0] < VERSION)
    return not any(path.with_name(name).exists() for name in (".has-merkwerk", "access.db"))


@contextlib.contextmanager
def _past_damage(found: list[Exception]) -> Iterator[None]:
    """Damage can show as any error. Only those of the machine are worth another try later."""
    try:
        yield
    except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
        if _PASSING.match(getattr(error, "sqlite_errorname", "")):
            raise
        found.append(error)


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
    home, damage = path.parent, list[Exception]()
    schema = index.SCHEMA + graph.SCHEMA + notes.SCHEMA
    # All in one transaction, since half an index would be a wrong one.
    with _building(path, home / "index.db", schema) as new, _past_damage([]), new:
        for statement in _INDEX:
            new.execute(statement)
    # An older Merkwerk may have made the file anew after a loss, and then it has no tokens.
    if not (home / ".has-access").exists():
        with _building(path, home / "access.db", tokens.SCHEMA) as new:
            _copy(new, _ACCESS, damage)
    with _building(path, path, journal.SCHEMA) as new:
        _copy(new, _JOURNAL, damage)
        with _past_damage(damage), new:
            new.executemany("INSERT INTO edits VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", _edits(old))
        if damage:
            aside = f"{path.name}.corrupt-{time.strftime('%Y%m%d-%H%M%S')}"
            files.replace(home / aside, path.read_bytes())
            message = (
                f"{path.name} was damaged and is now {aside}, so history, authors or tokens may be "
                "missing. The memories are whole. `merkwerk restore` brings back a backup."
            )
            new.execute("INSERT INTO losses VALUES (?, NULL, ?, 0)", [journal.EVERYWHERE, message])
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
        with _past_damage([]):  # then each statement that reads from it fails too
            new.execute("ATTACH ? AS old", [str(old)])
        new.create_function("new_ref", 5, _new_ref)
        new.create_function("mark", 3, lambda *fields: Item(0, 0, 0, "", "", *fields).mark)
        with new:
            yield new
        new.execute("PRAGMA main.journal_mode = WAL").fetchall()
    for suffix in ("-wal", "-shm"):
        Path(f"{target}{suffix}").unlink(missing_ok=True)
    files.rename(temporary, target)


def _copy(new: sqlite3.Connection, statements: Iterable[str], damage: list[Exception]) -> None:
    """Adds the damage that it meets to the list. A damaged table costs no other."""
    for statement in statements:
        with _past_damage(damage), new:
            new.execute(statement)


def _new_ref(source: str, kind: str, about: str, text: str, ref: str) -> str:
    """A block gets its ref when its file is read again, since only that gives its headings."""
    if source != "graph":
        return ref
    return entity_ref(about) if kind == ENTITY else observation_ref(about, text)


def _edits(old: sqlite3.Connection) -> Iterator[tuple[object, ...]]:
    """The old edits as rows of today, each with the origin of what it took away."""
    origins: dict[tuple[object, ...], dict[str, Any]] = {}
    for *row, stored, by, at, action, count in old.execute(
        "SELECT change, source, place, kind, about, before, after, detail, author, at, action,"
        " count(*) OVER (PARTITION BY change, place)"
        " FROM edits JOIN changes ON changes.serial = change ORDER BY edits.serial"
    ):
        _, source, place, kind, about, before, after = row
        detail, key = json.loads(stored), (place, kind, "" if kind == BLOCK else about)
        was = origins.pop((*key, before), {"by": None, "date": None})
        origins[*key, after] = was if before == after else {"by": by, "date": at}
        if layout := _layout(detail) if kind == LAYOUT or (kind, count) == (BLOCK, 1) else None:
            yield *row[:3], LAYOUT, "", None, None, compact_json(layout)
        if kind == BLOCK:
            was = was | {"pinned": detail.get("was_pinned"), "follows": detail.get("follows")}
            detail = {"was": was, "now": {"pinned": detail.get("pinned")}}
        elif source == "graph":
            detail |= {} if before is None else {"was": was}
            detail |= {"moved": 0} if (action, kind) == ("rename", ENTITY) else {}
        if kind != LAYOUT:
            yield *row, compact_json(detail)


def _layout(detail: dict[str, Any]) -> dict[str, Any] | None:
    """From the splices of one block's edit, or from the text before a save of the whole file."""
    match detail:
        case {"text": text}:
            digest, cuts = digest_of(text), [(0, text, 0, None)]
        case {"was": digest, "splices": [[at, old, new]]}:
            cuts = [(at, old, at, new)]
        # A move. Its second offset counts in the text that the first splice left.
        case {"was": digest, "splices": [[a, a_old, a_new], [b, b_old, b_new]]}:
            if b >= a + len(a_new):
                cuts = [(a, a_old, a, a_new), (b + len(a_old) - len(a_new), b_old, b, b_new)]
            elif b + len(b_old) <= a:
                cuts = [(b, b_old, b, b_new), (a, a_old, a + len(b_new) - len(b_old), a_new)]
            else:
                return None
        case _:
            return None
    return {
        "was": {"digest": digest if detail["existed"] else None, "cuts": [c[:2] for c in cuts]},
        "now": {"digest": detail["now"][:24], "cuts": [c[2:] for c in cuts]},
    }
