"""Erasing a text from the journal, so that what is left can still be applied forward."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from merkwerk.erasing import Finding, Needle
from merkwerk.journal.changes import LAYOUT, Edit
from merkwerk.journal.ledger import FILES, HELD, LOG, Ledger
from merkwerk.journal.log import DUE, REFOLD, Log
from merkwerk.journal.parcels import Parcel, edit_as_json
from merkwerk.storage.database import Database
from merkwerk.text import compact_json, counted

_ERASED_AUTHOR = "?"
# The table, the column that may hold the text, and what is done to each row that does.
_ROWS = (
    ("changes", "author", f"UPDATE changes SET author = '{_ERASED_AUTHOR}' WHERE author = ?"),
    ("origins", "author", f"UPDATE origins SET author = '{_ERASED_AUTHOR}' WHERE author = ?"),
    ("snapshots", "text", "DELETE FROM snapshots WHERE text = ?"),
    ("sessions", "id", "DELETE FROM sessions WHERE id = ?"),
    ("losses", "message", "DELETE FROM losses WHERE message = ?"),
)


def find(database: Database, needle: Needle) -> Iterator[Finding]:
    for label, count in (
        ("edit", len(_edits_holding(database, needle))),
        ("synced change", sum(is_in(p, needle) for _, p in Log(database).all_but_after(None))),
        ("author", len(_holding(database, needle, "changes", "author"))),
        ("snapshot", len(_holding(database, needle, "snapshots", "text"))),
        ("session", len(_holding(database, needle, "sessions", "id"))),
    ):
        if count:
            yield needle.finding(database.path, counted(count, label))


def erase(
    database: Database, needle: Needle, marks: Collection[str], position: int | None = None
) -> None:
    """Erase the text from every table of the journal.

    `marks` are the review marks of the items that are left. All others are deleted, since they
    could confirm a guess. Parcels after the purge's `position` in the log stay, since they said the
    text again on purpose.
    """
    with database.writing():
        if (log := Log(database)).is_kept():
            erase_parcels(log, needle, log.all_but_after(position))
        for serial, change, edit in _edits_holding(database, needle):
            rest, is_whole = _without(edit, needle)
            if rest:
                update = "UPDATE edits SET before = ?, after = ?, detail = ? WHERE serial = ?"
                database.execute(update, rest.before, rest.after, compact_json(rest.detail), serial)
            else:
                database.execute("DELETE FROM edits WHERE serial = ?", serial)
            if not is_whole:  # undoing the rest could do half of a replacement
                database.execute("UPDATE changes SET purged = 1 WHERE serial = ?", change)
        database.execute("UPDATE changes SET purged = 1 WHERE action = 'purge'")
        purged = "change IN (SELECT serial FROM changes WHERE purged)"
        database.execute(f"DELETE FROM edits WHERE kind = '{LAYOUT}' AND {purged}")
        for table, column, statement in _ROWS:
            database.execute_many(statement, _holding(database, needle, table, column))
        database.execute(
            "UPDATE sessions SET snapshot = NULL WHERE snapshot NOT IN (SELECT id FROM snapshots)"
        )
        kept = "SELECT value FROM json_each(?) UNION ALL SELECT id FROM changes"
        delete = f"DELETE FROM marks WHERE mark NOT IN ({kept})"
        database.execute(delete, json.dumps(list(marks)))
    database.scrub()


def erase_parcels(log: Log, needle: Needle, parcels: Iterable[tuple[int, Parcel]]) -> None:
    """Erase the text from these parcels, alike on every machine. The caller holds a transaction."""
    for serial, parcel in parcels:
        if is_in(parcel, needle):
            log.rewrite(serial, _parcel_without(parcel, needle))
    for purge in (purge for purge in log.purges() if needle.in_text(purge.change.by)):
        change = replace(purge.change, by=_ERASED_AUTHOR)
        log.database.execute("DELETE FROM purges WHERE change = ?", change.id)
        log.note_purge(change, purge.trace, purge.stage)
    ledger = Ledger(log.database)
    doubts = ledger.doubts([FILES, LOG, HELD]).values()
    ledger.dispel([doubt for doubt in doubts if needle.in_value(edit_as_json(doubt.edit))])
    ledger.clear()
    log.set(REFOLD, 1)
    log.set(DUE, 1)


def is_in(parcel: Parcel, needle: Needle) -> bool:
    texts = [(e.about, e.before, e.after, compact_json(e.detail)) for _, e in parcel.edits]
    names = [(project["name"], project["keys"]) for project in parcel.projects]
    return needle.in_value([parcel.change.by, texts, names])


def _parcel_without(parcel: Parcel, needle: Needle) -> Parcel:
    """The parcel without the text. Its drops stay, so what it replaced does not come back."""
    rests = [(address, *_without(edit, needle)) for address, edit in parcel.edits]
    is_whole = all(is_whole for *_, is_whole in rests)
    edits = [(a, edit) for a, edit, _ in rests if edit and (is_whole or edit.kind != LAYOUT)]
    by = _ERASED_AUTHOR if needle.in_text(parcel.change.by) else parcel.change.by
    projects = [p for p in parcel.projects if not needle.in_value((p["name"], p["keys"]))]
    return replace(parcel, change=replace(parcel.change, by=by), edits=edits, projects=projects)


def _holding(database: Database, needle: Needle, table: str, column: str) -> list[tuple[str]]:
    rows = database.rows(f"SELECT DISTINCT {column} FROM {table}")
    return [row for row in rows if needle.in_value(row)]


def _edits_holding(database: Database, needle: Needle) -> list[tuple[int, int, Edit]]:
    rows = database.execute("SELECT serial, change, kind, about, before, after, detail FROM edits")
    return [
        (serial, change, Edit(kind, about, before, after, json.loads(detail)))
        for serial, change, kind, about, before, after, detail in rows
        if needle.in_value((about, before, after, detail))
    ]


def _without(edit: Edit, needle: Needle) -> tuple[Edit | None, bool]:
    """What is left of the edit, and whether it still does all that it did to items."""
    if edit.kind == LAYOUT or needle.in_text(edit.about):
        return None, edit.kind == LAYOUT
    # An edit that only names an erased neighbour, type, extra key or author stays.
    detail = {k: v for k, v in edit.detail.items() if k != "follows" or not needle.in_value(v)}
    if needle.in_value(detail.get("type")):
        detail["type"] = "unknown"
    if "extra" in detail:
        detail["extra"] = dict(p for p in detail["extra"].items() if not needle.in_value(p))
    texts, is_whole = {"was": edit.before, "now": edit.after}, True
    for side, text in texts.items():
        if needle.in_value((detail.get(side) or {}).get("by")):
            detail[side] = detail[side] | {"by": _ERASED_AUTHOR}
        if needle.in_value((text, detail.get(side))):
            texts[side], detail[side], is_whole = None, None, False
    if needle.in_value(detail) or not (is_whole or any(texts.values())):
        return None, False
    return Edit(edit.kind, edit.about, texts["was"], texts["now"], detail), is_whole
