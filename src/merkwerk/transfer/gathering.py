"""A copy of a home that has everything inside its folder, as a space does, with its history."""

import shutil
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

from merkwerk.caller import Caller
from merkwerk.memory.home import Home
from merkwerk.settings import Settings
from merkwerk.storage import files
from merkwerk.stores.notes.store import VaultStore
from merkwerk.stores.notes.travel import USER_NOTES
from merkwerk.stores.notes.vaults import NO_PROJECT, WAITING, Vault, vaults_of, waiting_vault
from merkwerk.transfer.home_copy import OUTSIDE, copy_home, matches

_TAKEN = (
    "memory",
    "projects",
    "projects.json",
    WAITING,
    "conversations",
    ".ecc",
    "user",
    "merkwerk.db",
    "space.json",
)
_OF_ITS_OWN = ("access.db", "memory.jsonl*", OUTSIDE, ".*")


def gather(home: Home, target: Settings, known: Collection[str] = ()) -> list[str]:
    """Copy a home to `target` with all that it keeps elsewhere.

    Returns a sentence for each thing that is left out, except for the `known` entries of the home.
    """
    folder, root = target.home, home.settings.home
    copy_home(home, folder, root if home.settings.is_space else None)
    left_out = []
    for path in sorted(path for path in folder.iterdir() if path.name not in _TAKEN):
        is_graph = path.name.startswith(home.graph.path.name)
        if not (is_graph or matches(path.name, (*_OF_ITS_OWN, *known))):
            left_out.append(f"{root / path.name} is no part of the memory.")
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    graph = home.graph.file
    for own, name in ((graph.path, "memory.jsonl"), (graph.pending, "memory.jsonl.pending")):
        if own.exists():
            shutil.copyfile(own, folder / name)
    with closing(Home(replace(target, model=None))) as copy:
        copy.journal.move_place(home.graph.place, copy.graph.place)
        copy.journal.forget_places()
        with copy.stores.projects.changing() as projects:
            for project in projects:
                project.folders = []
        for store, vault in home.database.run(lambda: _destinations(home, target)).items():
            if vault:
                left_out += _move(store, vault)
                copy.journal.move_place(store.place, VaultStore.at(copy.stores, vault).place)
            elif any(store.root.rglob("*.md")):
                left_out.append(f"The {store.name} in {store.root} stay there.")
    return left_out


def _destinations(home: Home, target: Settings) -> dict[VaultStore, Vault | None]:
    """Where each vault goes that is not where a space has it.

    None means that it stays, as the team notes of a clone do, which git carries.
    """
    caller, root = Caller.owner("cli", home.settings.home), home.settings.home.resolve()
    routes = {s.place: r for r in VaultStore.routes(home.stores, caller) for s in r.stores}
    found: dict[VaultStore, Vault | None] = {}
    for store in VaultStore.everywhere(home.stores, caller):
        route = routes.get(store.place)
        if route and route.address == USER_NOTES:
            found[store] = vaults_of(None, target)[-1]
        elif not store.root.is_relative_to(root):
            project = route.project.id if route and route.project else NO_PROJECT
            found[store] = waiting_vault(target, project) if route else None
    return found


def _move(store: VaultStore, vault: Vault) -> list[str]:
    left_out = []
    for path in (path for path in files.files_under(store.root) if path.suffix == ".md"):
        new = vault.root / path.relative_to(store.root)
        if files.content(new) not in (None, path.read_bytes()):
            left_out.append(f"{path} differs from its copy in another clone.")
        else:
            files.make_folder(new.parent)
            shutil.copy2(path, new)
    return left_out
