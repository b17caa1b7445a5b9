"""Noticing that something outside has taken memories away."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from merkwerk.caller import Caller
from merkwerk.journal.changes import BY_FILE, Change, Edit
from merkwerk.journal.journal import Journal, Origin
from merkwerk.stores.protocol import Editor, Store
from merkwerk.text import counted

_LARGE_LOSS = 10


def note_loss(journal: Journal, editor: Editor) -> None:
    """Record a loss if a change from outside removed much, and dismiss those that came back.

    Call it once the change is in the journal.
    """
    store, change = editor.store, editor.change_id
    shelves = store.index.shelves(store.source, store.place)
    for loss in journal.losses([store.place]):
        # What came back by itself, as after a change of branch, is no loss.
        entry = journal.entry(loss.change) if loss.change else None
        gone = [p.edit.inverse() for p in entry.edits if p.edit.after is None] if entry else []
        refs = [item.ref for edit in gone for item in store.items(edit)]
        if refs and all(store.index.with_ref(ref, shelves) for ref in refs):
            journal.see([loss])
    lost = Counter(e.kind for e in editor.edits if e.before is not None and e.after is None)
    is_large = lost.total() >= _LARGE_LOSS or not any(shelf.size for shelf in shelves)
    if lost and (is_large if editor.is_accident is None else editor.is_accident):
        counts = ", ".join(counted(count, kind) for kind, count in sorted(lost.items()))
        command = f"merkwerk undo {change}{store.stores.settings.space_flag}"
        remedy = f"If it was a mistake, undo change {change}: {command}."
        message = f"An outside edit of {store.name} removed {counts}. {remedy}"
        journal.add_loss(store.place, message, change)


def record_missing(journal: Journal, store: Store, origins: Iterable[Origin]) -> None:
    """Record as removed what the journal knows and a rebuilt index lacks."""
    shelves = store.index.shelves(store.source, store.place)
    missing = {row[0]: row for row in origins if not store.index.with_ref(row[0], shelves)}
    if not missing:
        return
    edits = [placed for entry in journal.entries_after(0) for placed in entry.edits]
    editor = store.editor(change := Change(BY_FILE, "edit"), Caller.owner(BY_FILE, None))
    cleared: list[Origin] = [(ref, None, None, None) for ref in missing]
    for edit in (placed.edit for placed in reversed(edits) if placed.place == store.place):
        for item in islice(store.items(edit), 1):
            if origin := missing.pop(item.ref, None):
                was = edit.now | {"by": origin[1], "date": origin[2], "project": origin[3]}
                detail = edit.detail | {"was": was, "now": None}
                editor.edits.append(Edit(edit.kind, edit.about, edit.after, None, detail))
    journal.record(change, editor.placed(), {store.place: cleared})
    note_loss(journal, editor)
