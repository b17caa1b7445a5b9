"""The notes a page at a time, and one note with its links, for a person to look through."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from merkwerk.caller import Caller
from merkwerk.errors import NotFound
from merkwerk.search.analysis import fold, holds_words
from merkwerk.search.ranking import rank
from merkwerk.search.selection import good
from merkwerk.stores.collection import Stores
from merkwerk.stores.notes import values
from merkwerk.stores.notes.mirror import Mirror, Stored
from merkwerk.stores.notes.store import VaultStore
from merkwerk.stores.notes.vaults import WAITING

PAGE_SIZE = 30
MOST_BACKLINKS = 100


@dataclass(frozen=True)
class Wanted:
    """The filters of a listing. An empty value lets every note through."""

    project: str = ""
    scope: str = ""
    kind: str = ""
    tag: str = ""
    status: str = values.ACTIVE
    query: str = ""


@dataclass(frozen=True)
class Listing:
    notes: list[Stored]
    has_more: bool
    projects: dict[str, str]
    """The name of each project in reach, by the key that `Wanted.project` takes."""
    notices: list[str]


@dataclass(frozen=True)
class Opened:
    stored: Stored
    links: list[tuple[str, Stored | None]]
    backlinks: list[Stored]
    copies: list[Stored]
    """The other notes with the same id, such as those in another clone."""
    newer: Stored | None
    """The active note that has taken its place."""


def page(mirror: Mirror, wanted: Wanted, number: int) -> tuple[list[Stored], bool]:
    """The wanted notes on one page, and whether another page follows."""
    in_scope = (v for v in mirror.vaults.values() if wanted.scope in ("", v.vault.scope))
    vaults = [v for v in in_scope if wanted.project in ("", project_key(v), v.project)]
    kinds = [wanted.kind] if wanted.kind else values.KINDS
    statuses = [wanted.status] if wanted.status else values.STATUSES
    offset, chosen = (number - 1) * PAGE_SIZE, mirror.narrowed(vaults)
    if wanted.tag or wanted.query:
        found = _filtered(chosen, wanted, kinds, statuses)[offset:]
    else:
        found = chosen.newest(PAGE_SIZE + 1, kinds, statuses, offset=offset)
    return found[:PAGE_SIZE], len(found) > PAGE_SIZE


def details(mirror: Mirror, note_id: str, handle: str) -> Opened:
    if not (found := _nearest(mirror, note_id, handle)):
        raise NotFound("There is no such note. Its file may have been deleted or moved.")
    stored, vault = found[0], found[0].location.vault
    targets = ((link, _nearest(mirror, link, vault.handle)) for link in stored.note.links)
    links = [(link, copies[0] if copies else None) for link, copies in targets]
    backlinks: dict[str, Stored] = {}
    for other in mirror.linking_to(note_id):
        if other.note.id not in backlinks or other.location.vault == vault:
            backlinks[other.note.id] = other
    last = list(backlinks.values())[-MOST_BACKLINKS:]
    return Opened(stored, links, last, found[1:], _newer(mirror, stored))


def names(mirror: Mirror, stores: Stores, caller: Caller) -> dict[str, str]:
    """By `project_key`, each folder's name, or its whole path where two have the same name."""
    home = stores.settings.home
    vaults = {v.vault.boundary: v for v in mirror.vaults.values() if project_key(v)}
    short = [folder.name for folder in vaults]
    named = {f: f.name if short.count(f.name) == 1 else str(f) for f in vaults}
    for folder in (folder for folder in vaults if folder.parent == home / WAITING):
        named[folder] = stores.projects.name_of(caller, vaults[folder].project) or home.name
    in_order = sorted(named, key=lambda folder: named[folder].casefold())
    return {project_key(vaults[folder]): named[folder] for folder in in_order}


def project_key(vault: VaultStore) -> str:
    """How a filter names the vault's project: by its folder, or inside the home by its id.

    The id is the same on every replica. A user vault has no project, so its key is empty.
    """
    if vault.vault.scope == "user":
        return ""
    is_outside = Path(vault.place.partition(":")[2]).is_absolute()
    return str(vault.vault.boundary) if is_outside else vault.project or "."


def _filtered(
    mirror: Mirror, wanted: Wanted, kinds: Sequence[str], statuses: Sequence[str]
) -> list[Stored]:
    """The best matches first, then those that only hold the words, as retired ones can."""
    found = mirror.newest(None, kinds, statuses)
    if tag := fold(wanted.tag.casefold()):
        found = [s for s in found if any(fold(own.casefold()) == tag for own in s.note.tags)]
    if not (query := wanted.query):
        return found
    hits = rank(mirror.index, mirror.shelves(), query, 100, mirror.index.vectors.get_ready())
    best = {key: n for n, key in enumerate(dict.fromkeys(h.item.parent for h in good(hits)))}
    found = [
        s for s in found if s.key in best or holds_words(f"{s.note.title} {s.note.body}", query)
    ]
    return sorted(found, key=lambda stored: best.get(stored.key, len(best)))


def _nearest(mirror: Mirror, note_id: str, handle: str) -> list[Stored]:
    found = mirror.nearest_first(mirror.with_id(note_id))
    return sorted(found, key=lambda stored: stored.location.vault.handle != handle)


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
