"""Between a home's stores and the addresses under which their content travels."""

import contextlib
from collections.abc import Iterable
from typing import Any

from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError
from merkwerk.journal.changes import Edit
from merkwerk.journal.parcels import Parcel
from merkwerk.memory.home import KINDS
from merkwerk.memory.projects import Projects
from merkwerk.stores.collection import Stores
from merkwerk.stores.notes.travel import USER_NOTES
from merkwerk.stores.protocol import Store
from merkwerk.stores.routes import Record, Route
from merkwerk.stores.sighting import Known, short_name

OF_A_PERSON = ("user", USER_NOTES)
_KINDS = {name: kind for kind in KINDS for name in kind.route_names}


def kind_at(address: str) -> type[Store]:
    return _KINDS[address.partition(":")[0]]


def sides(address: str, edit: Edit) -> tuple[Record | None, Record | None]:
    """What was there before the edit, and what is there after it."""
    kind = kind_at(address)
    return kind.record(edit.inverse()), kind.record(edit)


def additions_in(parcel: Parcel) -> dict[tuple[str, str], tuple[Record, Edit]]:
    """The records that a parcel leaves in place, by address and name, each with its edit."""
    added: dict[tuple[str, str], tuple[Record, Edit]] = {}
    for address, edit in parcel.edits:
        old, new = sides(address, edit)
        if old == new:  # a new place in its file must not beat a removal
            continue
        if old:
            added.pop((address, old.name), None)
        if new:
            added[address, new.name] = new, edit
    return added


class Routes:
    """A home's routes as they are at one moment. Make it inside an operation."""

    def __init__(self, stores: Stores, caller: Caller) -> None:
        self._stores, self._caller = stores, caller
        self.unusable: set[str] = set()
        """The addresses of stores that cannot be read now. What comes for them waits."""
        self.renew()

    def renew(self) -> None:
        stores, caller = self._stores, self._caller
        found = (route for kind in stores.kinds for route in kind.routes(stores, caller))
        self.all = [r for r in found if r.stores and all(map(caller.may, r.stores[0].rights))]
        self._by_address = {address: route for route in self.all for address in route.addresses}
        self._by_place = {place: route for route in self.all for place in route.former}
        self._by_place |= {store.place: route for route in self.all for store in route.stores}
        self._stay: set[str] = set()

    def at(self, address: str) -> Route | None:
        route = self._by_address.get(address)
        return None if route and route.address in self.unusable else route

    def of_place(self, place: str) -> Route | None:
        """The route of a store's place, or None if its content does not travel."""
        if place not in self._by_place and place not in self._stay:
            stay = self._stay
            self.renew()  # its project may be newer than these routes
            self._stay = stay | {place}
        return self._by_place.get(place)

    def described(self, ids: Iterable[str | None]) -> list[dict[str, Any]]:
        """These projects as another home may know them. Their folders stay here."""
        known = {k.id: k for key in set(ids) if (k := self._stores.projects.get(key))}
        return [
            {"id": k.id, "name": k.name, "keys": k.keys, "merged": k.merged}
            for _, k in sorted(known.items())
        ]

    def adopt(self, parcel: Parcel) -> None:
        """Register the projects that a parcel names, and merge those that turn out to be one."""
        registry = self._stores.projects
        wanted = [Known(p["id"], p["name"], p["keys"], [], p["merged"]) for p in parcel.projects]
        ids = {address.partition(":")[2] for address, _ in parcel.edits} - {""}
        # A purge may have taken its description.
        wanted += (Known(key, "project") for key in ids - {k.id for k in wanted})
        for other in wanted:
            own = registry.get(other.id)
            if own and {*other.keys, *other.merged} <= {*own.keys, own.id, *own.merged}:
                continue
            other.name = short_name(other.name)
            other.keys = other.keys or [f"folder:{other.id}"] * (not own)
            registry.adopt(other)
            own = registry.get(other.id) or other
            for twin in {k.name for key in (other.id, *other.merged) if (k := registry.get(key))}:
                if twin != own.name:
                    with contextlib.suppress(MerkwerkError):  # its next change tries again
                        Projects(self._stores, self._caller).merge(twin, own.name)
            self.renew()
