"""`undo` and `history`: the changes that a caller may know of."""

from dataclasses import replace

from merkwerk.errors import BadInput, Conflict, NotAllowed, NotFound
from merkwerk.guard import require_text
from merkwerk.items import SOURCES
from merkwerk.journal import queries
from merkwerk.journal.changes import BY_FILE, Change, Edit
from merkwerk.journal.queries import Entry, Filter, Placed
from merkwerk.memory.recalling import pinned_facts
from merkwerk.memory.results import Undone
from merkwerk.memory.stores import Stores, View
from merkwerk.stores.graph import undoing as graph_undoing
from merkwerk.stores.notes import revising
from merkwerk.stores.notes.records import Note


def undo(stores: Stores, change_id: str) -> Undone:
    caller = stores.caller
    caller.require_write()
    view = stores.view()
    entry = queries.entry(stores.database, require_text("change", change_id).strip())
    if not entry or not all(_is_visible(view, placed) for placed in entry.edits):
        problem = "No such change is known here. Send the `change` from an earlier reply."
        raise NotFound(" ".join([problem, *view.notices]))
    if caller.audience == "shared" and (
        entry.change.by != caller.name
        or caller.name == BY_FILE
        or _touches_pinned(view, entry.edits)
    ):
        raise NotAllowed("A shared audience can undo only its own changes, and no pinned block.")
    if not entry.edits:
        raise Conflict("That change cannot be undone: its content was purged.")
    by_place: dict[str, list[Edit]] = {}
    for placed in entry.edits:
        by_place.setdefault(placed.place, []).append(placed.edit)
    change = Change(caller.name, "undo", undoes=entry.change.id)
    vaults = {vault.place: vault for vault in view.notes.vaults.values()}
    with stores.editing(change, graph=stores.home.graph.place in by_place) as editors:
        for place, edits in by_place.items():
            match view.places[place]:
                case "graph":
                    graph_undoing.reverse(editors.graph, edits)
                case "notes":
                    revising.reverse(editors.notes, view.notes, vaults[place], edits)
                case target:
                    editors.profile.reverse(target, edits)
    if not queries.entry(stores.database, change.id):
        raise Conflict("That change has already been undone.")
    return Undone(change.id, view.notices)


def history(stores: Stores, wanted: Filter, limit: int) -> list[Entry]:
    if stores.caller.audience == "shared":
        raise NotAllowed("A shared audience cannot look into the past.")
    if wanted.source not in (None, *SOURCES):
        raise BadInput(f"source must be one of: {', '.join(SOURCES)}.")
    if limit < 1:
        raise BadInput("limit must be 1 or more.")
    view = stores.view()
    with stores.database.reading():
        shelves = [shelf for shelf in view.shelves() if shelf.source != "notes"]
        if wanted.item and (
            items := stores.home.index.with_ref(require_text("item", wanted.item), shelves)
        ):
            wanted = replace(wanted, item=items[0].text)
        entries = queries.entries(stores.database, list(view.places), wanted, min(limit, 1 << 30))
    seen = (replace(e, edits=[p for p in e.edits if _is_visible(view, p)]) for e in entries)
    return [entry for entry in seen if entry.edits or not entry.edit_count]


def _is_visible(view: View, placed: Placed) -> bool:
    if view.places.get(placed.place) != placed.source:
        return False
    versions = map(placed.edit.detail.get, ("was", "now") if placed.source == "notes" else ())
    return all(view.notes.reaches(Note.of(summary, "")) for summary in versions if summary)


def _touches_pinned(view: View, edits: list[Placed]) -> bool:
    """Then or now."""
    now = {fact.text for fact in pinned_facts(view)}
    blocks = [placed.edit for placed in edits if placed.source == "memory"]
    return any(
        e.after in now or e.detail.get("pinned") or e.detail.get("was_pinned") for e in blocks
    )
