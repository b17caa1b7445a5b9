"""The notes of all projects for a person to read and edit. Call these inside an operation."""

from dataclasses import dataclass, replace

from merkwerk.errors import Conflict, NotFound
from merkwerk.items import make_ref
from merkwerk.journal.changes import Change
from merkwerk.memory import Memory
from merkwerk.stores.notes import revising, values
from merkwerk.stores.notes.drafts import Draft
from merkwerk.stores.notes.mirror import Mirror, OpenVault, Stored
from merkwerk.stores.notes.operations import Saved
from merkwerk.stores.notes.records import Note

PAGE_SIZE = 30
_MOST_BACKLINKS = 100


@dataclass(frozen=True)
class Wanted:
    """An empty value means any."""

    project: str = ""
    scope: str = ""
    kind: str = ""
    tag: str = ""
    status: str = values.ACTIVE


@dataclass(frozen=True)
class Listing:
    notes: list[Stored]
    has_more: bool
    projects: dict[str, str]
    """Their folders, and a name for each."""
    notices: list[str]


@dataclass(frozen=True)
class Opened:
    stored: Stored
    links: list[tuple[str, Stored | None]]
    backlinks: list[Stored]
    copies: list[Stored]
    """With the same id, as in another clone."""
    newer: Stored | None
    """The active note that has taken its place."""


def handle_of(vault: OpenVault) -> str:
    """A name for links that outlives the database."""
    return make_ref("v", vault.place)


def version_of(note: Note) -> str:
    return make_ref("", repr(note))


def listing(memory: Memory, wanted: Wanted, page: int) -> Listing:
    notices: list[str] = []
    mirror = memory.notes.open(notices=notices)
    vaults = [
        vault
        for vault in mirror.vaults.values()
        if wanted.scope in ("", vault.vault.scope) and wanted.project in ("", _project(vault))
    ]
    found = mirror.narrowed(vaults).newest(
        PAGE_SIZE + 1,
        [wanted.kind] if wanted.kind else values.KINDS,
        [wanted.status] if wanted.status else values.STATUSES,
        wanted.tag or None,
        (page - 1) * PAGE_SIZE,
    )
    return Listing(found[:PAGE_SIZE], len(found) > PAGE_SIZE, _projects(mirror), notices)


def places(memory: Memory) -> list[tuple[OpenVault, str]]:
    """Where a new note can go, each with its project's name."""
    mirror = memory.notes.open()
    names = _projects(mirror)
    return [(vault, names.get(_project(vault), "")) for vault in mirror.vaults.values()]


def open_note(memory: Memory, note_id: str, handle: str = "") -> Opened:
    mirror = memory.notes.open()
    with memory.database.reading():
        stored, *copies = _copies(mirror, note_id, handle)
        near = handle_of(stored.location.vault)
        links = [(t, next(iter(_nearest(mirror, t, near)), None)) for t in stored.note.links]
        backlinks: dict[str, Stored] = {}
        for other in mirror.linking_to(note_id):
            if other.note.id not in backlinks or other.location.vault == stored.location.vault:
                backlinks[other.note.id] = other
        shown = list(backlinks.values())[-_MOST_BACKLINKS:]
        return Opened(stored, links, shown, copies, _newer(mirror, stored))


def create(memory: Memory, handle: str, draft: Draft) -> Saved:
    for vault in memory.notes.open().vaults.values():
        if handle_of(vault) == handle:
            return memory.notes.save(replace(draft, scope=vault.vault.scope), vault.vault)
    raise NotFound("That project is no longer there. Choose another place for the note.")


def revise(memory: Memory, note_id: str, handle: str, version: str, typed: Draft) -> Saved:
    """A successor with the typed title, body, kind and tags, if the note is still that version."""
    old = _active(memory, note_id, handle)
    if version_of(old.note) != version:
        raise Conflict("The note was changed meanwhile, so nothing was saved.")
    before = revising.draft_from(old.note)
    title, body = values.trim(typed.title), values.trim(typed.body)
    draft = replace(before, title=title, body=body, kind=typed.kind, tags=list(typed.tags))
    if draft == replace(before, body=before.body.replace("\r\n", "\n")):
        return Saved(old.note, old.location, None)
    change = Change(memory.caller.name, "revise")
    with memory.stores.editing(change) as editors:
        harness = memory.caller.harness or "unknown"
        note, notices = revising.supersede(editors.notes, old, draft, harness)
        location = replace(old.location, relative=editors.notes.written[old.location.vault][0])
    return Saved(note, location, change.id, notices)


def retire(memory: Memory, note_id: str, handle: str) -> str:
    stored, change = _active(memory, note_id, handle), Change(memory.caller.name, "forget")
    with memory.stores.editing(change) as editors:
        editors.notes.set_status(stored, values.REJECTED)
    return change.id


def _active(memory: Memory, note_id: str, handle: str) -> Stored:
    stored = _copies(memory.notes.open(thorough=True), note_id, handle)[0]
    # A write must never land in another clone than the one that was shown.
    if handle not in ("", handle_of(stored.location.vault)):
        raise NotFound("The note is no longer in that project, so nothing was changed.")
    if not stored.note.active:
        raise Conflict("The note was replaced or retired meanwhile, so nothing was changed.")
    return stored


def _copies(mirror: Mirror, note_id: str, handle: str) -> list[Stored]:
    if found := _nearest(mirror, note_id, handle):
        return found
    raise NotFound("There is no such note. Its file may have been deleted or moved.")


def _nearest(mirror: Mirror, note_id: str, handle: str) -> list[Stored]:
    found = mirror.nearest_first(mirror.with_id(note_id))
    return sorted(found, key=lambda stored: handle_of(stored.location.vault) != handle)


def _newer(mirror: Mirror, stored: Stored) -> Stored | None:
    seen = {stored.key}  # files written by hand may link in a circle
    while stored.note.status == values.SUPERSEDED:
        if not (successor := mirror.successor_of(stored)) or successor.key in seen:
            return None
        if successor.note.active:
            return successor
        stored = successor
        seen.add(stored.key)
    return None


def _project(vault: OpenVault) -> str:
    return "" if vault.vault.scope == "user" else str(vault.vault.boundary)


def _projects(mirror: Mirror) -> dict[str, str]:
    """A folder's name, or its whole path where two have the same."""
    folders = {v.vault.boundary for v in mirror.vaults.values() if _project(v)}
    names = [folder.name for folder in folders]
    named = {str(f): f.name if names.count(f.name) == 1 else str(f) for f in folders}
    return dict(sorted(named.items(), key=lambda pair: pair[1].casefold()))
