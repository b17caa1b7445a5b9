"""All three stores at once, as one caller may read and change them."""

import contextlib
import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, MerkwerkError
from merkwerk.items import SOURCES, Item, Shelf, Source
from merkwerk.journal.changes import Change
from merkwerk.memory.home import Home
from merkwerk.memory.results import Fact
from merkwerk.stores.graph.editor import Editor as GraphEditor
from merkwerk.stores.notes.mirror import Mirror as NotesMirror
from merkwerk.stores.notes.operations import Notes
from merkwerk.stores.notes.store import Editor as NotesEditor
from merkwerk.stores.profile.document import Target
from merkwerk.stores.profile.editor import Editor as ProfileEditor
from merkwerk.text import counted

PINNED = "pinned"


@dataclass
class View:
    """What the caller may see, caught up with the disk."""

    notes: NotesMirror
    places: dict[str, Source] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    """Among them, why a store is missing: one that cannot be read does not hide the others."""
    incomplete: bool = False
    _shelves: dict[int, Shelf] = field(default_factory=dict)

    def shelves(self) -> list[Shelf]:
        """Call it inside the transaction that reads them."""
        index = self.notes.index
        shelves = self.notes.shelves() + [
            shelf
            for place, source in self.places.items()
            if source != "notes"
            for shelf in index.shelves(source, place)
            if shelf.kind != "entity"
        ]
        self._shelves |= {shelf.id: shelf for shelf in shelves}
        return shelves

    def fact(self, item: Item) -> Fact:
        shelf, day = self._shelves[item.shelf], item.date and item.date[:10]
        pinned = shelf.kind == PINNED
        return Fact(item.ref, shelf.source, item.text, item.about or None, pinned, day, item.by)


class Stores:
    def __init__(self, home: Home, caller: Caller) -> None:
        self.home, self.caller = home, caller
        self.database = home.database
        self.notes = Notes(home.notes, caller, home.settings)

    def view(self, sources: Collection[str] = SOURCES) -> View:
        """Call it inside an operation."""
        if not set(sources).issubset(SOURCES):
            raise BadInput(f"sources takes some of: {', '.join(SOURCES)}.")
        home, notices = self.home, list[str]()
        notes = (
            self.notes.open(notices=notices)
            if "notes" in sources
            else NotesMirror(home.index, [], self.caller)
        )
        view = View(notes, {vault.place: "notes" for vault in notes.vaults.values()}, notices)
        view.incomplete = bool(notices)
        if targets := [target for target in self.targets() if target in sources]:
            with _reported(view, alone=set(sources) <= {"user", "memory"}):
                home.profile.refresh()
                view.places |= {
                    shelf.place: shelf.source for shelf in home.profile.shelves(targets)
                }
        if "graph" in sources:
            with _reported(view, alone=len(sources) == 1):
                home.graph.refresh()
                view.places[home.graph.place] = "graph"
                notices += home.graph.take_notices()
        return view

    def left_out(self, view: View) -> list[str]:
        """The files that the view lacks, whole or in part."""
        home, sources = self.home, view.places.values()
        names = [str(location) for location, _ in view.notes.faults()]
        for target in self.targets():
            with contextlib.suppress(OSError):
                if target in sources and (count := home.profile.withheld(target)):
                    names.append(f"{counted(count, 'block')} of {home.profile.path(target).name}")
        if "graph" in sources and (count := home.graph.left_out()):
            names.append(f"{counted(count, 'part')} of {home.graph.file.path.name}")
        return names

    def targets(self) -> list[Target]:
        return ["user", "memory"] if self.caller.audience == "private" else ["memory"]

    @contextlib.contextmanager
    def editing(self, change: Change, graph: bool = False) -> Iterator["Editors"]:
        """One change over any of the stores: all of it or none.

        The graph must be named up front, since its lock comes before the database's.
        """
        self.caller.require_write()
        with contextlib.ExitStack() as rollback, contextlib.ExitStack() as stack:
            own = stack.enter_context(self.home.graph.editing(change)) if graph else None
            yield Editors(self.home, change, own, stack, rollback)


@dataclass
class Editors:
    _home: Home
    change: Change
    _graph: GraphEditor | None
    _stack: contextlib.ExitStack
    _rollback: contextlib.ExitStack

    @property
    def graph(self) -> GraphEditor:
        assert self._graph, "the graph was not named"
        return self._graph

    @functools.cached_property
    def profile(self) -> ProfileEditor:
        return self._stack.enter_context(self._home.profile.editing(self.change, self._rollback))

    @functools.cached_property
    def notes(self) -> NotesEditor:
        return self._stack.enter_context(self._home.notes.editing(self.change, self._rollback))


@contextlib.contextmanager
def _reported(view: View, alone: bool) -> Iterator[None]:
    try:
        yield
    except MerkwerkError as error:
        if alone:
            raise
        view.incomplete = True
        view.notices.append(f"Part of the memory could not be searched: {error}")
