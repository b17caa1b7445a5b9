"""Which vaults travel under which address, and what a note is to sync."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from merkwerk.caller import Caller
from merkwerk.errors import NotAllowed
from merkwerk.journal.changes import Edit
from merkwerk.projects import project_root, real_path
from merkwerk.stores.collection import Stores
from merkwerk.stores.notes import values
from merkwerk.stores.notes.editor import NOTE
from merkwerk.stores.notes.records import Note
from merkwerk.stores.notes.vaults import NO_PROJECT, Vault, vaults_of, waiting_vault
from merkwerk.stores.protocol import Store
from merkwerk.stores.routes import Record, Route, hashed
from merkwerk.stores.sighting import Known

USER_NOTES, NOTES, TEAM_NOTES = ROUTE_NAMES = ("user-notes", "notes", "team-notes")


def routes(stores: Stores, caller: Caller, store_at: Callable[[Vault], Store]) -> Iterator[Route]:
    settings = replace(stores.settings, notes_project_root=None)

    def at(vaults: Iterable[Vault]) -> list[Store]:
        return list({s.place: s for s in map(store_at, filter(_is_usable, vaults))}.values())

    def route(
        known: Known | None, ids: list[str], here: list[Vault], former: Iterable[Vault] = ()
    ) -> Route:
        kept = [waiting_vault(settings, key) for key in ids]
        first = at(here)[:1] or at(kept[:1])
        waiting = [store for store in at(v for v in kept if v.exists()) if store not in first]
        found = [*dict.fromkeys([*first, *at(v for v in here if v.exists()), *waiting])]
        return Route(NOTES, found, known, [s.place for s in at([*former, *kept])], waiting)

    own, team, user = vaults_of(real_path(settings.home), settings)
    yield Route(USER_NOTES, at([user]))
    yield route(None, [NO_PROJECT], [own] * (settings.is_space or own.exists()))
    if caller.space is not None:  # no git carries the team notes of a shared space
        yield Route(TEAM_NOTES, at([team]))
    for known in stores.projects.all():
        vaults = {folder: _project_vaults(folder, stores) for folder in known.folders}
        here = [
            v for folder, own in vaults.items() if _is_clone(folder, known, stores) for v in own
        ]
        former = (v for folder, own in vaults.items() if not folder.exists() for v in own)
        yield route(known, [known.id, *known.merged], here, former)


def record_of(edit: Edit) -> Record | None:
    """A copy of a file has other dates, so they are no part of the value."""
    if not edit.now:
        return None
    note = Note.of(edit.now, edit.now["body"] if edit.after is None else edit.after)
    if edit.kind != NOTE or note.id != edit.about or not values.ID.fullmatch(note.id):
        raise ValueError(edit.kind)
    value = hashed(repr(replace(note, scope="", created_at="", updated_at="")))
    return Record(hashed(NOTE, note.id), value, note.active, is_fact=note.active)


def copy_beside(loser: Edit, winner: Edit, seed: str) -> Edit | None:
    texts = {(edit.now["title"], edit.after) for edit in (loser, winner)}
    if loser.after is None or len(texts) == 1:
        return None
    key = f"{loser.about[:100]}-{seed[:8]}"
    now = {name: value for name, value in loser.now.items() if name != "path"}
    return Edit(NOTE, key, None, loser.after, {"now": now | {"id": key}})


def _project_vaults(folder: Path, stores: Stores) -> list[Vault]:
    settings = replace(stores.settings, notes_project_root=None)
    vaults = [vault for vault in vaults_of(folder, settings) if vault.scope == "project"]
    return [v for v in vaults if v.boundary.exists() or v.boundary == folder]


def _is_clone(folder: Path, known: Known, stores: Stores) -> bool:
    """Another repository may have taken the folder's place."""
    is_root = os.path.isdir(folder) and project_root(folder, stores.settings) == folder  # noqa: PTH112
    return is_root and stores.projects.at(folder).id == known.id


def _is_usable(vault: Vault) -> bool:
    try:
        return bool(vault.real_root())
    except NotAllowed:
        return False
