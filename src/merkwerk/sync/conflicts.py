"""Finding the facts that two machines have revised in different ways. Both stay."""

from itertools import combinations

from merkwerk.journal.changes import Change
from merkwerk.journal.journal import Journal
from merkwerk.journal.ledger import Ledger, Version
from merkwerk.journal.parcels import Drop, Parcel
from merkwerk.memory.review import pair_mark
from merkwerk.stores.routes import hashed
from merkwerk.sync.packing import Packer
from merkwerk.sync.routes import Routes

_LOOKED_AT = "conflicts"


def update(journal: Journal, routes: Routes, packer: Packer) -> None:
    """Tell Review of those that are open, and the other machines of those that it has settled."""
    ledger, log, found = journal.ledger, journal.log, {}
    if not ((known := ledger.conflicts()) or ledger.has_forks()):
        return
    kept = (key for key, refs in known.items() if journal.marked([pair_mark(*refs)]))
    if settles := [key for key in kept if not ledger.is_settled(key)]:
        parcel = Parcel(Change("review", "keep both"), settles=settles)
        log.together(lambda: packer.fold(log.add(parcel) or 0, parcel))
    # No fork is ever closed, since one of its ends may yet arrive.
    if log.get(_LOOKED_AT) == (state := f"{ledger.digest()} {ledger.count_settled()}"):
        return
    for fork in ledger.forks():
        ends = {version.name: version for version in _ends(ledger, fork)}
        pairs = {hashed(*names): names for names in combinations(sorted(ends), 2)}
        for conflict, names in ((k, two) for k, two in pairs.items() if not ledger.is_settled(k)):
            one, other = (_ref(routes, packer, ends[name]) for name in names)
            if one and other:
                found[conflict] = one, other
    ledger.set_conflicts(found)
    log.set(_LOOKED_AT, state)


def _ends(ledger: Ledger, fork: Drop) -> list[Version]:
    """What each revision has become by now, if it is still there."""
    ends, seen, open_keys = list[Version](), set[Drop](), ledger.successors(fork)
    while open_keys:
        if (key := open_keys.pop()) not in seen:
            seen.add(key)
            address, name, _ = key
            ends += (
                version for version in ledger.live([address], [name])[name] if version.key == key
            )
            open_keys += ledger.successors(key)
    return ends


def _ref(routes: Routes, packer: Packer, version: Version) -> str | None:
    route = routes.at(version.address)
    items = route.stores[0].items(packer.addition(version)) if route else ()
    return next((item.ref for item in items), None)
