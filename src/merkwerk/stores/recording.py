"""Keeping the journal and the index in step with a change: its edits, origins and review marks.

All of it needs the locks.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from merkwerk.items import Item
from merkwerk.journal.changes import BY_FILE, Change
from merkwerk.journal.journal import Origin
from merkwerk.stores.losses import note_loss, record_missing
from merkwerk.stores.protocol import Editor, Store

if TYPE_CHECKING:
    from merkwerk.stores.collection import Stores


def record_found(stores: "Stores", store: Store, change: Change | None) -> None:
    """Make the index agree with the disk, and record what differed as this change, if any."""
    first, refs = not store.is_indexed(), set[str]()
    if first or not change:
        stores.journal.ledger.survey_again(store.place)
    with stores.database.bulk(), stores.database.writing():
        for editor in store.catch_up(None if first else change or Change(BY_FILE, "edit")):
            editor.writer.flush()
            refs.update(editor.writer.touched)
            if editor.change and editor.writer.touched:
                stores.journal.keep_origins(store.place, _origins(editor))
            found = editor.change if change and editor.edits else None
            if found and not stores.journal.holds(found.id, store.place):
                stores.journal.record(found, editor.placed())
                if found.by == BY_FILE:
                    stores.keeper.see_outside_edit()
                    note_loss(stores.journal, editor)
        if first or refs:
            shelves = stores.index.shelves(store.source, store.place)
            origins = stores.journal.origins(store.place, None if first else refs)
            stores.index.set_origins(shelves, origins, not store.has_own_origins)
            if first and change:
                record_missing(stores.journal, store, origins)
            touched = (item for ref in refs for item in stores.index.with_ref(ref, shelves))
            has_authors = bool(origins) or store.has_own_origins
            _restore_marks(
                stores, stores.index.reviewable(shelves, has_authors) if first else touched
            )


def record_made(stores: "Stores", change: Change, editors: list[Editor]) -> None:
    """Record what the editors did, once it is in the files."""
    for editor in editors:
        editor.finish()
        editor.writer.flush()
        added = filter(None, editor.writer.touched.values())
        _restore_marks(stores, (item for item in added if item.date != change.at))
    origins = {e.store.place: _with_projects(stores, e, change) for e in editors}
    if edits := [placed for editor in editors for placed in editor.placed()]:
        stores.journal.record(change, edits, origins)


def _with_projects(stores: "Stores", editor: Editor, change: Change) -> list[Origin]:
    """The origins of the items that were touched.

    A file that names its item's author does not name the project, so that is added here.
    """
    store, origins = editor.store, _origins(editor)
    if store.has_own_origins and origins:
        earlier = stores.journal.origins(store.place, editor.writer.touched)
        said = {ref: project for ref, _, _, project in earlier}
        origins = [(*o[:3], said.get(o[0], change.project)) for o in origins]
        stores.index.set_origins(stores.index.shelves(store.source, store.place), origins, False)
    return origins


def _restore_marks(stores: "Stores", items: Iterable[Item]) -> None:
    if pairs := [(item.mark, item) for item in items]:
        marked = stores.journal.marked(mark for mark, _ in pairs)
        stores.index.set_reviewed(item for mark, item in pairs if mark in marked)


def _origins(editor: Editor) -> list[Origin]:
    touched = editor.writer.touched.items()
    return [origin_of(item) if item else (ref, None, None, None) for ref, item in touched]


def origin_of(item: Item) -> Origin:
    return item.ref, item.by, item.date, item.project
