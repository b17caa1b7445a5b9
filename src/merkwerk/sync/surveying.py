"""Comparing all that a store holds with the versions, where the journal may have missed some."""

import functools

from merkwerk.journal.changes import BY_FILE, Change, Edit
from merkwerk.journal.journal import Journal
from merkwerk.journal.ledger import FILES, HELD, LOG, Doubt
from merkwerk.journal.parcels import FOUND, Drop, edit_as_json, in_place_of
from merkwerk.journal.traces import Seeker
from merkwerk.stores.routes import Route
from merkwerk.sync.mending import PAGE, holding
from merkwerk.sync.packing import Packer
from merkwerk.sync.routes import additions_in


class Survey:
    """Unites a store and the log: each gets what only the other has."""

    def __init__(self, journal: Journal, packer: Packer) -> None:
        self._journal, self._packer = journal, packer
        self._log, self._ledger = journal.log, journal.ledger

    def of(self, route: Route) -> None:
        """Compare a route's stores with the log, under their locks and inside `Log.together`."""
        ledger, address = self._ledger, route.address
        live, seen, found = ledger.live(route.addresses, None), set[str](), list[Edit]()
        doubts = ledger.doubts([FILES, LOG, HELD]).values()
        trusts = {doubt.name: doubt.trust for doubt in doubts if doubt.address in route.addresses}
        repeated, changed = set[str](), list[tuple[str, Edit]]()
        for store, record, edit in holding(route, None):
            name, versions = record.name, live.get(record.name, [])
            (repeated if name in seen else seen).add(name)
            is_doubtful = name in repeated or trusts.get(name) == HELD or store in route.waiting
            if record.value in (version.value for version in versions):
                is_doubtful |= record.value != versions[-1].value
            elif any((at, name, record.tag) in self._coming for at in route.addresses):
                continue
            elif ledger.is_dropped(route.addresses, name, record.tag):
                is_doubtful = True
            elif versions:
                changed.append((name, edit))
                is_doubtful = True
            else:
                found.append(edit)
            if is_doubtful:
                ledger.doubt([Doubt(LOG, address, name, edit)])
            if len(found) >= PAGE:
                self._send(route, found)
        for name, edit in changed:
            # The only copy had the log's version before, so this is a later one, and no rival.
            is_later = name not in repeated and name not in trusts
            old = self._packer.addition(live[name][-1])
            found.append(in_place_of(old, edit) if is_later else edit)
        self._send(route, found)
        missing = (versions[-1] for name, versions in live.items() if name not in seen)
        for version in sorted(missing, key=lambda version: version.parcel):
            if version.name not in trusts:
                ledger.doubt([Doubt(LOG, address, version.name, self._packer.addition(version))])
        ledger.note_survey(address, (store.place for store in route.stores))

    @functools.cached_property
    def _coming(self) -> set[Drop]:
        """What the parcels that are yet to be applied bring or bury, by the tag of its value."""
        coming = set[Drop]()
        for _, parcel in self._log.unfolded():
            coming.update(parcel.drops)
            coming.update((*key, new.tag) for key, (new, _) in additions_in(parcel).items())
        return coming

    def _send(self, route: Route, found: list[Edit]) -> None:
        """A purged text may turn up in a file that was away, and must not spread from there."""
        edits, traces = [*found], [purge.trace for purge in self._log.purges()] if found else []
        found.clear()
        if traces:
            (seeker := Seeker(traces)).in_value([edit_as_json(edit) for edit in edits])
            for needle in seeker.found().values():
                edits = [edit for edit in edits if not needle.in_value(edit_as_json(edit))]
                store = route.stores[0]
                message = (
                    f"{store.name}: A text that was purged has turned up here, and stays here."
                )
                self._journal.add_loss(store.place, f"{message} Purge it again.")
        self._packer.pack(Change(BY_FILE, FOUND), [(route, edit) for edit in edits])
