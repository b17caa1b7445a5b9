"""Turning a home's own edits into parcels, and any parcel into versions."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from merkwerk.journal.changes import BY_FILE, LAYOUT, Change, Edit
from merkwerk.journal.journal import Journal
from merkwerk.journal.ledger import FILES, LOG, Doubt, Version
from merkwerk.journal.log import REFOLD
from merkwerk.journal.parcels import FOUND, Drop, Parcel, as_addition, edit_as_json
from merkwerk.journal.traces import Trace
from merkwerk.stores.routes import Record, Route, hashed
from merkwerk.sync import checking
from merkwerk.sync.routes import Routes, additions_in, sides
from merkwerk.text import compact_json

# With its drops, a parcel then stays below the megabyte that nginx takes by default.
PARCEL_CHARACTERS = 120_000

Routed = tuple[Route, Edit]


def change_id(*seeds: str) -> str:
    """An id that depends on the seeds alone, for a change that every home makes alike."""
    return "c" + hashed(*seeds)[:16]


def doubts_about(trust: str, address: str, edit: Edit) -> Iterator[Doubt]:
    for record, side in zip(sides(address, edit), (edit.inverse(), edit), strict=True):
        if record:
            yield Doubt(trust, address, record.name, as_addition(side))


class Packer:
    """Makes parcels and folds them into versions. Call its methods inside `Log.together`."""

    def __init__(self, journal: Journal, routes: Routes, is_shared: bool) -> None:
        self._journal, self._log, self._ledger = journal, journal.log, journal.ledger
        self._routes, self._is_shared = routes, is_shared
        self.parcel_size = PARCEL_CHARACTERS
        self.doubts_additions = True
        """Not needed where every change is made on top of all the others."""
        self.is_lossy = False
        """Set when a change's parcels would not make another copy the same to the byte."""
        self._additions = functools.lru_cache(8)(self._additions_of)

    def pack(
        self,
        change: Change,
        edits: Sequence[Routed],
        trace: Trace | None = None,
        buries: bool = True,
    ) -> int:
        """Add a change to the log as parcels, and return how many of its edits travel.

        With `buries`, what the edits remove also goes in copies that the log has not seen yet.
        """
        fit = checking.may_leave([(route.address, e) for route, e in edits], self._is_shared)
        kept = [routed for routed, may in zip(edits, fit, strict=True) if may]
        for route, edit in (r for r, may in zip(edits, fit, strict=True) if not may):
            if change.by == BY_FILE and edit.after is not None:
                self._tell_that_it_stays(route)
        if len(kept) < len(edits) or len(parts := [*self._parts(kept)]) > 1:
            self.is_lossy = True  # and a layout is of the whole
            parts = [*self._parts(routed for routed in kept if routed[1].kind != LAYOUT)]
        for number, part in enumerate(parts or [[]] * bool(trace)):
            parcel = Parcel(change, [(route.address, edit) for route, edit in part])
            parcel.trace = None if number else trace
            if len(parts) > 1:
                parcel.change = replace(change, id=change_id(change.id, str(number)))
                parcel.part_of = change.id
            # What was only found takes the place of nothing, unless it says so.
            replacing = [r for r in part if change.action != FOUND or r[1].was]
            self._add_drops(parcel, replacing, buries)
            said = (side.get("project") for _, edit in part for side in (edit.was, edit.now))
            owners = (route.project.id for route, _ in part if route.project)
            parcel.projects = self._routes.described([change.project, *said, *owners])
            if serial := self._log.add(parcel):
                self.fold(serial, parcel, None if change.action == FOUND else FILES)
        return len(kept)

    def fold(self, serial: int, parcel: Parcel, trust: str | None = LOG) -> None:
        """Enter a parcel's versions. `trust` says who is right if the files turn out to differ."""
        is_found = parcel.change.action == FOUND
        added = [
            Version(new.rank, new.tag if is_found else parcel.id, address, name, new.value, serial)
            for (address, name), (new, _) in additions_in(parcel).items()
        ]
        self._ledger.fold(parcel.drops, added, parcel.revises, parcel.settles)
        edits = [(at, e) for at, e in parcel.edits if self.doubts_additions or e.was or e.before]
        if trust and edits:
            self._ledger.doubt(d for at, edit in edits for d in doubts_about(trust, at, edit))
        self._log.note_folded(serial)

    def refold(self) -> None:
        self._ledger.clear()
        self._additions.cache_clear()
        for serial, parcel in self._log.folded():
            self.fold(serial, parcel, None)
        self._log.set(REFOLD, None)

    def addition(self, version: Version) -> Edit:
        """The edit that adds this version to a store, with its author and date."""
        change, added = self._additions(version.parcel)
        edit = as_addition(added[version.address, version.name][1])
        origin = {"by": change.by, "date": change.at, "project": change.project}
        now = edit.now if "by" in edit.now else edit.now | origin
        return replace(edit, detail=edit.detail | {"now": now})

    def _parts(self, edits: Iterable[Routed]) -> Iterator[list[Routed]]:
        part, size = list[Routed](), 0
        for routed in edits:
            own = len(compact_json(edit_as_json(routed[1])))
            if part and size + own > self.parcel_size:
                yield part
                part, size = [], 0
            part.append(routed)
            size += own
        if part:
            yield part

    def _tell_that_it_stays(self, route: Route) -> None:
        store = route.stores[0]
        message = (
            f"An item of {store.name} stays on this machine: it is larger than 3 MB, or holds text "
            "that the guard refuses."
        )
        if message not in (loss.message for loss in self._journal.losses([store.place])):
            self._journal.add_loss(store.place, message)

    def _additions_of(
        self, serial: int
    ) -> tuple[Change, dict[tuple[str, str], tuple[Record, Edit]]]:
        parcel = self._log.parcel(serial)
        return parcel.change, additions_in(parcel)

    def _add_drops(self, parcel: Parcel, edits: Sequence[Routed], buries: bool) -> None:
        """A change takes the place of all versions of a record that its home has seen."""
        touched = [(route, *sides(route.address, edit)) for route, edit in edits]
        touched = [(route, old, new) for route, old, new in touched if old != new]
        names = defaultdict[Route, set[str]](set)
        for route, *records in touched:
            names[route].update(record.name for record in records if record)
        seen = {route: self._ledger.live(route.addresses, own) for route, own in names.items()}
        drops = {v.key for live in seen.values() for versions in live.values() for v in versions}
        drops |= {(r.address, old.name, old.tag) for r, old, _ in touched if old and buries}
        parcel.drops = sorted(drops)
        for (route, old), (target, new) in _revisions(parcel.change, touched):
            olds: Collection[Drop] = [version.key for version in seen[route][old.name]]
            olds = olds or [(route.address, old.name, old.tag)]
            parcel.revises += ((key, (target.address, new.name, parcel.id)) for key in olds)


def _revisions(
    change: Change,
    touched: Sequence[tuple[Route, Record | None, Record | None]],
) -> Iterator[tuple[tuple[Route, Record], tuple[Route, Record]]]:
    """Pair each old fact with its successor, in one edit or where a tool swaps one for one."""
    gone, come = [], []
    for route, old, new in touched:
        old, new = (record if record and record.is_fact else None for record in (old, new))
        if old and new:
            yield (route, old), (route, new)
        elif old:
            gone.append((route, old))
        elif new:
            come.append((route, new))
    if len(gone) == len(come) == 1 and change.by != BY_FILE:
        yield gone[0], come[0]
