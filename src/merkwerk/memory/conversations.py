"""Which project a past conversation belongs to, and whose conversations a caller reaches."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from merkwerk.caller import Caller
from merkwerk.projects import allows_capture
from merkwerk.storage.database import operation
from merkwerk.stores.collection import Stores
from merkwerk.stores.projects import EVERY


class ConversationProjects:
    def __init__(self, stores: Stores, caller: Caller) -> None:
        self.database, self._settings = stores.database, stores.settings
        self._registry, self._caller = stores.projects, caller

    @operation
    def at(self, folder: Path) -> str | None:
        if self._settings.is_cache:  # it knows no folder of any machine
            return None
        if os.path.isdir(folder):  # noqa: PTH112 (a log may name anything, and this never raises)
            there = replace(self._caller, project=folder, entered=None)
            known = self._registry.current(there, create=True)
            return known.id if known and known.keys else None
        # A log outlives a worktree or a clone. A plain folder does not take in those below it.
        owners = {
            root: known.id
            for known in self._registry.all()
            for root in known.folders
            if root == folder or not known.keys[0].startswith("folder:")
        }
        return next((owners[root] for root in (folder, *folder.parents) if root in owners), None)

    def allows_capture(self, folder: Path) -> bool:
        existing = next(filter(os.path.isdir, (folder, *folder.parents)), None)
        return allows_capture(existing, self._settings)

    def in_view(self, ids: Iterable[str | None], name: str | None) -> dict[str | None, str | None]:
        ids, name = set(ids), (name or "").strip() or EVERY
        if name == EVERY and ids <= {None}:
            return dict.fromkeys(ids)
        return self._named(ids, name)

    @operation
    def _named(self, ids: set[str | None], name: str) -> dict[str | None, str | None]:
        registry, caller = self._registry, self._caller
        reached = registry.reachable(caller) if name == EVERY else [registry.named(caller, name)]
        names = {key: known.name for known in reached for key in (known.id, *known.merged)}
        # One that the home no longer lists is only for callers that reach every project.
        unnamed = set() if name != EVERY else ids if caller.reach is None else ids & {None}
        return dict.fromkeys(unnamed) | {key: names[key] for key in ids if key and key in names}
