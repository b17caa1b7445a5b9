"""Reading the journal in its order, so that each change is packed with what it had seen."""

import functools
from collections.abc import Collection
from dataclasses import replace

from merkwerk.journal.changes import BY_FILE, LAYOUT, Change, Entry
from merkwerk.journal.journal import Journal
from merkwerk.journal.ledger import HELD, LOG, Doubt
from merkwerk.journal.log import JOINED
from merkwerk.journal.parcels import MEND
from merkwerk.stores.routes import VANISHED
from merkwerk.sync.packing import Packer, Routed, doubts_about
from merkwerk.sync.routes import Routes, additions_in, kind_at, sides

MOST_OUTSIDE_REMOVALS = 10
FOLLOWED = "followed"
_PAGE = 100


def arranged(address: str) -> str:
    """The key that says that a person has arranged this file here since it was last agreed on."""
    return f"arranged {address}"


def count_items(removed: Collection[Doubt]) -> int:
    """Count the removed items. An entity that goes with its facts is not one more."""
    records = [kind_at(doubt.address).record(doubt.edit) for doubt in removed]
    parents = {record.parent for record in records if record}
    return sum(doubt.name not in parents for doubt in removed)


class Follower:
    """Packs the journal's new changes. Use it under the home's lock, when none is half recorded."""

    def __init__(self, journal: Journal, routes: Routes, packer: Packer) -> None:
        self._journal, self._log, self._ledger = journal, journal.log, journal.ledger
        self._routes, self._packer = routes, packer
        self._is_joining = self._holds = False
        self.left_at_home: list[Entry] = []
        """The own changes that it has met, with those of their edits that have no route."""

    def is_behind(self) -> bool:
        return bool(self._log.get(FOLLOWED) != self._journal.last_serial())

    def follow(self) -> None:
        log, last = self._log, self._journal.last_serial()
        if (followed := log.get(FOLLOWED)) == last:
            return
        serial = followed or 0
        self._is_joining = not log.get(JOINED)
        self._holds = self._journal.count_outside_removals(serial) > MOST_OUTSIDE_REMOVALS
        earlier = self._held() if self._holds else {}
        while serial < last and (entries := self._journal.entries_after(serial, _PAGE)):
            log.together(functools.partial(self._take_all, entries))
            serial = entries[-1].serial
        if self._holds or self._is_joining:
            log.together(lambda: self._finish(serial, earlier))

    def accept(self, held: Collection[Doubt]) -> None:
        """Let these removals travel."""
        routed = ((self._routes.at(doubt.address), doubt.edit.inverse()) for doubt in held)
        self._ledger.dispel(held)
        self._packer.pack(Change(BY_FILE, "edit"), [(r, edit) for r, edit in routed if r])

    def _finish(self, serial: int, earlier: Collection[tuple[str, str]]) -> None:
        # Some may have come back since.
        held = [d for key, d in self._held().items() if key not in earlier] if self._holds else ()
        if held and count_items(held) <= MOST_OUTSIDE_REMOVALS:
            self.accept(held)
        if self._is_joining:  # the first home to bring a file gives it its form
            taken = {self._routes.at(address) for address, _ in self._on_the_server}
            for route in (route for route in self._routes.all if route.stores[0].has_layout):
                self._log.set(arranged(route.address), None if route in taken else 1)
        self._log.set(FOLLOWED, serial)
        self._log.set(JOINED, 1)

    def _held(self) -> dict[tuple[str, str], Doubt]:
        return {(d.address, d.name): d for d in self._ledger.doubts([HELD]).values()}

    @functools.cached_property
    def _on_the_server(self) -> set[tuple[str, str]]:
        return {key for _, parcel in self._log.placed() for key in additions_in(parcel)}

    def _take_all(self, entries: list[Entry]) -> None:
        for entry in entries:
            carriers = self._log.of_change(entry.change.id)
            for serial in (serial for serial, is_folded in carriers if not is_folded):
                self._packer.fold(serial, self._log.parcel(serial))
            if not carriers and entry.change.action != MEND:
                self._pack(entry)
        self._log.set(FOLLOWED, entries[-1].serial)

    def _pack(self, entry: Entry) -> None:
        change, edits, elsewhere = entry.change, list[Routed](), list[Doubt]()
        is_outside, is_whole = (change.by, change.action) == (BY_FILE, "edit"), True
        unrouted = []
        for placed in entry.edits:
            if not (route := self._routes.of_place(placed.place)):
                unrouted.append(placed)
                continue
            edit, address = placed.edit, route.address
            if edit.detail.get(VANISHED):
                self._ledger.doubt(doubts_about(LOG, address, edit))
            elif is_outside and self._is_held((route, edit)):
                self._ledger.doubt(doubts_about(HELD, address, edit))
                is_whole = False
            else:
                edits.append((route, edit))
                # A tool's change of one block has just one edit besides.
                if edit.kind == LAYOUT and (is_outside or len(entry.edits) != 2):
                    self._log.set(arranged(address), 1)
                if placed.place not in (store.place for store in route.stores):
                    elsewhere += doubts_about(LOG, address, edit)
        self.left_at_home += [replace(entry, edits=unrouted)] * bool(unrouted)
        purges = self._log.purges() if change.action == "purge" else ()
        trace = next((purge.trace for purge in purges if purge.change.id == change.id), None)
        edits = [routed for routed in edits if is_whole or routed[1].kind != LAYOUT]
        # What went by accident before joining must not take the other machines' copies along.
        buries = not (is_outside and self._is_joining)
        self._packer.pack(change, edits, trace, buries)
        if elsewhere:
            self._ledger.doubt(elsewhere)

    def _is_held(self, routed: Routed) -> bool:
        route, edit = routed
        old, new = sides(route.address, edit) if self._holds else (None, None)
        if new or not old:
            return False
        keys = ((address, old.name) for address in route.addresses)
        return not (self._is_joining and self._on_the_server.isdisjoint(keys))
