"""Bringing what has come into the files, until they hold just the versions that count."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, Conflict, NotAllowed, NotFound
from merkwerk.journal.changes import BY_FILE, Change, Edit
from merkwerk.journal.ledger import FILES, LOG, Doubt, Version
from merkwerk.journal.parcels import MEND, Parcel, as_addition, in_place_of
from merkwerk.stores.collection import Stores
from merkwerk.stores.protocol import Store
from merkwerk.stores.routes import Record, Route
from merkwerk.sync.following import Follower
from merkwerk.sync.packing import Packer, change_id, doubts_about
from merkwerk.sync.routes import Routes, kind_at

# An edit may fit no file here, or be odd in a way that only its store can tell.
_REFUSALS = (BadInput, Conflict, NotAllowed, NotFound)
_MALFORMED = (LookupError, TypeError, ValueError)
PAGE = 2000

Held = tuple[Store, Record, Edit]


def holding(route: Route, like: Collection[Edit] | None) -> Iterator[Held]:
    for store in route.stores:
        for edit in store.additions(like):
            if record := store.record(edit):
                yield store, record, edit


@dataclass
class _Plan:
    removals: list[tuple[Store, Edit]] = field(default_factory=list)
    additions: list[tuple[Store, Edit]] = field(default_factory=list)
    own: list[Edit] = field(default_factory=list)
    """What the log is to learn from the files."""


class Mender:
    """Applies parcels to the files and settles doubts. Its methods run inside an operation."""

    def __init__(
        self, stores: Stores, caller: Caller, routes: Routes, packer: Packer, follower: Follower
    ) -> None:
        self._stores, self._caller, self._routes = stores, caller, routes
        self._journal, self._packer, self._follower = stores.journal, packer, follower
        self._log, self._ledger = stores.journal.log, stores.journal.ledger
        self.refusal = ""
        """Why a store last refused to follow."""

    @contextlib.contextmanager
    def caught_up(self, stores: Sequence[Store] = ()) -> Iterator[None]:
        """Hold the locks of these stores, once all that was done to them is in the log."""
        for store in stores:
            store.distrust()
        with self._stores.locked(stores):
            self._follower.follow()
            yield

    def replay(self, serial: int, parcel: Parcel) -> None:
        """Apply a parcel as the change that it was. Whatever does not fit is left to `mend`."""
        self._routes.adopt(parcel)
        routed = [(r, edit) for address, edit in parcel.edits if (r := self._routes.at(address))]
        stores = [store for route in dict.fromkeys(r for r, _ in routed) for store in route.stores]
        with self._stores.locked(stores):
            edits = [(store, edit) for route, edit in routed for store in _holders(route, edit)]
            if not self._apply(parcel.change, edits):
                self._journal.record(parcel.change, [])
                self._follower.follow()
            if (serial, False) in self._log.of_change(parcel.id):  # the journal had it before
                self._log.together(lambda: self._packer.fold(serial, parcel))

    def mend(self, doubts: Collection[Doubt], is_last_try: bool) -> None:
        """Dispel the doubts on which files and log agree, and try to mend the others."""
        by_route = defaultdict[Route | None, list[Doubt]](list)
        for doubt in doubts:
            by_route[self._routes.at(doubt.address)].append(doubt)
        for route, own in by_route.items():
            if route:
                with self.caught_up(route.stores):
                    plan = self._log.together(
                        functools.partial(self._plan, route, own, is_last_try)
                    )
                    self._carry_out(plan)

    def apply_here(self, edits: Sequence[tuple[Store, Edit]]) -> bool:
        """Apply edits as a change that never travels, and return whether the stores took it.

        Replicas that mend alike give it one id, so that history reads the same on each.
        """
        state = self._log.head().chain, str(self._journal.last_serial())
        key = change_id(*state, *(repr(_gist(edit)) for _, edit in edits))
        return self._apply(Change(MEND, MEND, id=key), edits)

    def _apply(self, change: Change, edits: Sequence[tuple[Store, Edit]]) -> bool:
        try:
            self._stores.apply(self._caller, change, edits, checked=False)
        except _REFUSALS as error:
            self.refusal = str(error)
            return False
        except _MALFORMED:
            self.refusal = f"Change {change.id} is malformed."
            return False
        self._follower.follow()
        # An edit may do more here than at home: a renamed heading takes other blocks along.
        entry, asked = self._journal.entry(change.id), {_gist(edit) for _, edit in edits}
        done = [p for p in entry.edits if _gist(p.edit) not in asked] if entry else []
        routed = [(r.address, p.edit) for p in done if (r := self._routes.of_place(p.place))]
        doubts = [doubt for address, edit in routed for doubt in doubts_about(LOG, address, edit)]
        if doubts:
            self._log.together(lambda: self._ledger.doubt(doubts))
        return True

    def _carry_out(self, plan: _Plan) -> None:
        """Facts go before their entity does, and come after it has."""

        def has_parent(placed: tuple[Store, Edit]) -> bool:
            store, edit = placed
            record = store.record(edit) or store.record(edit.inverse())
            return bool(record and record.parent)

        removals = sorted(plan.removals, key=has_parent, reverse=True)
        edits = [*removals, *sorted(plan.additions, key=has_parent)]
        if edits and not self.apply_here(edits) and len(edits) > 1:
            for placed in edits:  # one that does not fit must not hold up the others
                self.apply_here([placed])

    def _plan(self, route: Route, asked: list[Doubt], is_last_try: bool) -> _Plan:
        doubts = self._ledger.as_they_stand(asked)
        live = self._ledger.live(route.addresses, (doubt.name for doubt in doubts))
        held, plan = defaultdict[str, list[Held]](list), _Plan()
        for found in holding(route, [doubt.edit for doubt in doubts]):
            if found not in held[found[1].name]:
                held[found[1].name].append(found)
        agreed = []
        for doubt in doubts:
            versions, there = live[doubt.name], held[doubt.name]
            counts = versions[-1] if versions else None
            is_there = any(r.value == counts.value for _, r, _ in there) if counts else not there
            # An entity stays for as long as it has facts.
            stays = is_last_try and there and not counts and there[0][1].is_parent
            if not is_there and (doubt.trust == FILES or stays):
                plan.own.append(there[0][2] if there else doubt.edit.inverse())
                agreed.append(doubt)
            elif not self._follow(route, versions, there, plan):
                agreed.append(doubt)
        self._ledger.dispel(agreed)
        self._packer.pack(Change(BY_FILE, "edit"), [(route, edit) for edit in plan.own])
        return plan

    def _follow(
        self, route: Route, versions: list[Version], there: list[Held], plan: _Plan
    ) -> bool:
        """Whether the files must change in order to hold the version that counts."""
        size = len(plan.removals) + len(plan.additions)
        kept = [found for found in there if versions and found[0] not in route.waiting]
        if versions and not kept:
            plan.additions.append((route.stores[0], self._packer.addition(versions[-1])))
        elif versions:
            right = {store for store, record, _ in kept if record.value == versions[-1].value}
            wrong = [found for found in kept if found[1].value != versions[-1].value]
            for store, _, edit in wrong:
                if store in right:
                    plan.removals.append((store, edit.inverse()))
                else:
                    new = in_place_of(edit, self._packer.addition(versions[-1]))
                    plan.additions.append((store, new))
                    right.add(store)
        plan.removals += ((s, edit.inverse()) for s, r, edit in there if (s, r, edit) not in kept)
        for loser in (version for version in versions if version.value != versions[-1].value):
            self._keep_beside(loser, versions[-1])
        return size < len(plan.removals) + len(plan.additions)

    def _keep_beside(self, loser: Version, winner: Version) -> None:
        """Keep a losing version as a copy. Every home that sees both makes the same parcel."""
        key, lost = change_id(*loser.key), self._packer.addition(loser)
        kind, address = kind_at(loser.address), loser.address
        copy = kind.copy_beside(lost, self._packer.addition(winner), key[1:])
        if copy and (record := kind.record(copy)):
            change = Change(lost.now["by"] or BY_FILE, "conflict", None, key)
            fork = address, loser.name, key
            revises = [(fork, winner.key), (fork, (address, record.name, key))]
            self._log.add(Parcel(change, [(address, copy)], [loser.key], revises))


def _holders(route: Route, edit: Edit) -> list[Store]:
    """Of several clones, those that have the record. What is new goes to the first."""
    if len(route.stores) == 1:
        return route.stores
    found = [store for store, *_ in holding(route, [as_addition(edit)])]
    return [*dict.fromkeys(found)] or route.stores[:1]


def _gist(edit: Edit) -> tuple[object, ...]:
    trails = (str(side.get("trail")) for side in (edit.was, edit.now))
    return edit.kind, edit.about, edit.before, edit.after, *trails
