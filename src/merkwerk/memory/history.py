"""The journal's verbs: showing changes, applying their inverse, and applying them to a copy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, Conflict, NotAllowed, NotFound
from merkwerk.guard import require_text
from merkwerk.journal.changes import LAYOUT, Change, Entry, Filter
from merkwerk.memory.results import Undone
from merkwerk.memory.view import View
from merkwerk.stores.collection import Stores
from merkwerk.stores.graph.withheld import holds_secret
from merkwerk.text import quoted


def history(stores: Stores, caller: Caller, wanted: Filter, limit: int) -> list[Entry]:
    caller.require("past")
    if wanted.source not in (None, *stores.sources):
        raise BadInput(f"source must be one of: {', '.join(stores.sources)}.")
    if limit < 1:
        raise BadInput("limit must be 1 or more.")
    view = View(stores, caller)
    with stores.database.reading():
        shelves = view.shelves_matched_by_text()
        items = wanted.item and view.index.with_ref(require_text("item", wanted.item), shelves)
    if items:
        wanted = replace(wanted, item=items[0].text)
    entries = stores.journal.listing(list(view.stores), wanted, min(limit, 1 << 30))
    return [entry for entry in _visible(view, entries) if entry.edits or not entry.edit_count]


def change(stores: Stores, caller: Caller, change_id: str) -> Entry:
    caller.require("past")
    entry = stores.journal.entry(require_text("change", change_id).strip())
    shown = entry and next(_visible(View(stores, caller).widened(), [entry]))
    if not (entry and shown and (shown.edits or not entry.edits)):
        raise NotFound("No such change is known here.")
    edits = [placed for placed in shown.edits if placed.edit.kind != LAYOUT]
    return replace(shown, edits=edits, edit_count=len(edits))


def changes(stores: Stores, caller: Caller, after: int) -> list[Entry]:
    caller.require("past")
    view = View(stores, caller)
    return [entry for entry in _visible(view, stores.journal.entries_after(after)) if entry.edits]


def undo(stores: Stores, caller: Caller, change_id: str) -> Undone:
    caller.require("write")
    view = View(stores, caller)
    entry = stores.journal.entry(require_text("change", change_id).strip())
    if entry and any(placed.place not in view.stores for placed in entry.edits):
        view = view.widened()
    if not entry or next(_visible(view, [entry])) != entry:
        problem = "No such change is known here. Send the `change` from an earlier reply."
        raise NotFound(" ".join([problem, *view.gaps]))
    is_a_loss = caller.may("upkeep") and stores.journal.is_loss(entry.change.id)
    if not (caller.may_undo(entry.change.identity) or is_a_loss):
        who = "In a shared space, a member" if caller.is_member else "A shared audience"
        raise NotAllowed(f"{who} can undo only its own changes.")
    if entry.purged or not entry.edits:
        raise Conflict("That change cannot be undone: its content was purged.")
    change = Change.of(caller, "undo", entry.change.id)
    edits = [(view.stores[p.place], p.edit.inverse()) for p in reversed(entry.edits)]
    try:
        is_standing = entry.change.id not in stores.journal.undone()
        is_done = is_standing and stores.apply(caller, change, edits, checked=True)
    except Conflict:
        if not stores.journal.is_loss(entry.change.id):
            raise
        # A later edit of what was left must not keep the lost items away.
        lost = [(store, edit) for store, edit in edits if edit.before is None]
        is_done = stores.apply(caller, change, lost, checked=False)
    if not is_done:
        raise Conflict("That change has already been undone.")
    return Undone(change.id, view.notices())


def replay(stores: Stores, caller: Caller, entry: Entry) -> bool:
    caller.require("write", "upkeep")
    own, edits, name = stores.of(caller), [], f"Change {entry.change.id}"
    for placed in entry.edits:
        edit, kind = placed.edit, [store for store in own if store.source == placed.source]
        same = [store for store in kind if store.place == placed.place]
        fitting = same or [store for store in kind if store.takes_edits_of(placed.place)]
        if not fitting:
            raise NotFound(f"{name} is for {quoted(placed.place)}, which is not here.")
        details = [edit.detail.get("to"), edit.detail.get("extra")]
        if holds_secret([edit.about, edit.after, edit.now, *details]):
            raise BadInput(f"{name} holds a secret, so it was not applied.", "secret")
        edits.append((fitting[0], edit))
    return stores.apply(caller, entry.change, edits, checked=False)


def _visible(view: View, entries: Iterable[Entry]) -> Iterator[Entry]:
    for entry in entries:
        here = (placed for placed in entry.edits if placed.place in view.stores)
        shown = [p for p in here if view.stores[p.place].shows(p.edit, view.caller)]
        yield replace(entry, edits=shown)
