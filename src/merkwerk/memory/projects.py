"""The verbs for projects: listing, renaming and merging them."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from merkwerk.caller import Caller
from merkwerk.errors import BadInput
from merkwerk.guard import require_text
from merkwerk.journal.changes import Change
from merkwerk.memory.view import View
from merkwerk.storage.database import operation
from merkwerk.stores.collection import Stores
from merkwerk.stores.profile.store import ProjectStore
from merkwerk.stores.projects import LABEL
from merkwerk.stores.sighting import short_name
from merkwerk.text import caseless, quoted


@dataclass(frozen=True)
class Listed:
    id: str
    name: str
    keys: list[str]
    """What it is known by."""
    folders: list[Path]
    facts: int
    is_current: bool

    def as_json(self) -> dict[str, Any]:
        known = {"name": self.name, "keys": self.keys, "folders": [*map(str, self.folders)]}
        return known | {"facts": self.facts, "current": self.is_current}


class Projects:
    def __init__(self, stores: Stores, caller: Caller) -> None:
        self.database, self._stores, self._caller = stores.database, stores, caller
        self._registry = stores.projects

    @operation
    def all(self) -> list[Listed]:
        """The projects that the caller may reach, sorted by name."""
        self._caller.require("projects")
        view = View(self._stores, replace(self._caller, all_projects=True), ProjectStore.sources)
        with self.database.reading():
            facts = {s.project: s.counts(self._caller)["blocks"] for s in view.stores.values()}
        here, registry = self._registry.current(self._caller), self._registry
        listed = [
            Listed(k.id, k.name, k.keys, k.folders, facts.get(k.id, 0), k == here)
            for k in registry.reachable(self._caller)
            if registry.get(k.id)
        ]
        return sorted(listed, key=lambda project: caseless(project.name))

    @operation
    def rename(self, old: str, new: str) -> None:
        """Give a project another short name. Its folder of facts follows."""
        self._caller.require("write", "upkeep")
        project, new = self._registered(old), require_text("The new name", new).strip()
        if new != short_name(new):
            advice = f"Use letters, digits, dots and hyphens, as in {quoted(short_name(new))}."
            raise BadInput(f"{quoted(new)} cannot be a project's name. {advice}")
        folder = self._registry.folder
        committing = self._stores.keeper.committing(whole=True)
        with committing, self._stores.locked([]), contextlib.ExitStack() as on_failure:
            with self._registry.changing() as everything:
                if any(caseless(k.name) == caseless(new) and k.id != project for k in everything):
                    raise BadInput(f"There is a project {quoted(new)} already. Merge them instead.")
                known = next(known for known in everything if known.id == project)
                if (before := folder / known.name).exists():
                    on_failure.callback(before.rename(folder / new).rename, before)
                known.name = new
            on_failure.pop_all()

    @operation
    def merge(self, source: str, into: str) -> None:
        """Make two projects one, which has the facts, the folders and the grants of both."""
        self._caller.require("write", "upkeep")
        ids = self._registered(source), self._registered(into)
        if ids[0] == ids[1]:
            raise BadInput("That is the same project. Name two different ones.")
        with self._stores.keeper.committing(whole=True):
            self._merge(source, ids)

    def _merge(self, source: str, ids: tuple[str, str]) -> None:
        stores = [self._stores.get(ProjectStore, project) for project in ids]
        change = Change.of(self._caller, "merge")
        # The facts move first: after a crash in between, the same command finishes the job.
        with self._stores.changing(self._caller, change, stores) as (giving, taking):
            taking.take_over(giving)
        with self._stores.locked(stores), self._registry.changing() as everything:
            if stores[0].version().document.blocks:
                raise BadInput(f"{quoted(source)} got a new fact just now. Merge it again.")
            # A folder of facts that was made by hand has left the list with its file.
            gone, kept = (next((k for k in everything if k.id == i), None) for i in ids)
            if gone and kept:
                kept.keys += gone.keys
                kept.folders += gone.folders
                kept.merged += [gone.id, *gone.merged]
                everything.remove(gone)
            for path in (stores[0].path, stores[0].path.with_name(LABEL)):
                path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # the user may keep other files there
            stores[0].path.parent.rmdir()

    def _registered(self, name: str) -> str:
        known = self._registry.named(self._caller, name)
        if not self._registry.get(known.id):
            raise BadInput(f"Nothing has been stored in {quoted(name)} yet.")
        return known.id
