"""What a store is. Recall, undo, purge, export, doctor and `as_of` know nothing else of one."""

import contextlib
import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from merkwerk.caller import Caller, Right
from merkwerk.erasing import Needle, Step
from merkwerk.errors import Conflict
from merkwerk.guard import Guard
from merkwerk.items import Item, Shelf
from merkwerk.journal.changes import BY_FILE, Change, Edit, Placed
from merkwerk.search.writer import Writer
from merkwerk.storage.files import Signature
from merkwerk.storage.locks import ProcessLock
from merkwerk.storage.writes import Write
from merkwerk.stores.routes import Record, Route
from merkwerk.text import quoted

if TYPE_CHECKING:
    from merkwerk.stores.collection import Stores

# What Syncthing, Dropbox, Nextcloud, iCloud, Google Drive and OneDrive add to a file's name.
CONFLICTED = re.compile(r"(?i)sync-conflict-|conflicted copy|_conflict-|konflikt stehende")
_NUMBERED = re.compile(r" \d+| \(\d+\)|-(DESKTOP|LAPTOP)-\w+")


@dataclass(frozen=True)
class Problem:
    """What `doctor` reports. It never quotes the file, since the fault may be a secret."""

    path: Path
    line: int | None
    message: str
    remedy: str

    def relative_to(self, folder: str) -> "Problem":
        """For a reader who must not learn where the folder is."""
        message, remedy = (
            text.replace(f"{folder}{os.sep}", "") for text in (self.message, self.remedy)
        )
        return Problem(self.path.relative_to(folder), self.line, message, remedy)

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.line else self.path
        return f"{place}: {self.message}\n    {self.remedy}"


@dataclass
class Export:
    """Files by their name in the export, what they hold, and what they lack."""

    files: dict[str, bytes] = field(default_factory=dict)
    written: Counter[str] = field(default_factory=Counter)
    withheld: list[str] = field(default_factory=list)


class Store(ABC):
    """One file or folder of memories. It owns its format, its tables in the index and its locks."""

    sources: ClassVar[tuple[str, ...]]
    schema: ClassVar[str] = ""
    """The statements that make its tables, each only if it does not exist."""
    goes_into_prompts: ClassVar[bool] = False
    """If so, the guard refuses text that it would otherwise only flag."""
    is_matched_by_text: ClassVar[bool] = True
    has_titles: ClassVar[bool] = False
    """If so, its editor's `revise` takes a title too."""
    has_own_origins: ClassVar[bool] = False
    """Whether its files name each item's author and date. If not, the journal keeps them."""
    ref_pattern: ClassVar[str] = "(?!)"
    route_names: ClassVar[tuple[str, ...]] = ()
    """How its addresses begin. A store without any does not travel."""
    right: Right | None = None
    """What a caller needs in order to read or write it."""
    lock: ProcessLock | None = None
    """For files that other homes write too."""
    has_layout: ClassVar[bool] = False
    has_pins = False
    speaks_of_user = False
    """Whether "I" and "my" in a question point to it."""
    project: str | None = None
    """The id of the project that all its items belong to."""

    def __init__(self, stores: "Stores", source: str, place: str, path: Path) -> None:
        self.stores, self.index, self.database = stores, stores.index, stores.database
        self.source, self.place, self.path, self.name = source, place, path, path.name
        self.label = self.name
        """What `doctor` calls it."""
        self._copies: tuple[Signature, list[Path]] = Signature(), []

    @property
    def rights(self) -> list[Right]:
        """All that a caller needs in order to read or write it."""
        return [cast(Right, self.source), *filter(None, [self.right])]

    @classmethod
    @abstractmethod
    def find(cls, stores: "Stores", caller: Caller) -> Iterable[Self]:
        """The stores of this kind that lie within the caller's reach."""

    @classmethod
    def known(cls, stores: "Stores") -> Iterable[Self]:
        """The further stores of this kind that the home has had, which a purge must reach too."""
        return ()

    @classmethod
    def everywhere(cls, stores: "Stores", caller: Caller) -> list[Self]:
        return list({s.place: s for s in (*cls.known(stores), *cls.find(stores, caller))}.values())

    @abstractmethod
    def is_current(self) -> bool:
        """Whether the index agrees with the disk. This takes no lock and writes nothing."""

    def distrust(self) -> None:  # noqa: B027
        """Make the next `is_current` look at the disk, if it does not always."""

    def trust_copy(self) -> None:  # noqa: B027
        """Accept the files' new dates without reading them: they were copied with the index."""

    def is_far_behind(self) -> bool:
        """After `is_current` said no: whether catching up may take more than a moment."""
        return False

    def is_indexed(self) -> bool:
        return bool(self.index.shelves(self.source, self.place))

    @abstractmethod
    def catch_up(self, change: Change | None) -> Iterable["Editor"]:
        """Make the index agree with the disk. The editors hold what differed.

        At first sight there is no change, since nobody knows when those items were written.
        """

    @abstractmethod
    def editor(self, change: Change, caller: Caller) -> "Editor": ...

    @abstractmethod
    def items(self, edit: Edit) -> Iterable[Item]:
        """The items that are there after the edit. Those of its inverse were there before."""

    @abstractmethod
    def erase(self, needle: Needle) -> Iterable[Step]:
        """The steps that take a text out of its files. They run under the locks."""

    @abstractmethod
    def export(self, caller: Caller) -> Export: ...

    def shelves(self, caller: Caller) -> list[Shelf]:
        """The shelves that the caller may search."""
        shelves = self.index.shelves(self.source, self.place)
        return [shelf for shelf in shelves if caller.is_among(shelf.readers)]

    def with_ref(self, ref: str, caller: Caller) -> list[Item]:
        """The whole item that a ref names. There are several only if the ref is ambiguous."""
        return self.index.with_ref(ref, self.shelves(caller))[:1]

    def kinds(self, caller: Caller) -> Iterable[tuple[str, int, str | None]]:
        """The kinds that `recall` can ask for, each as its name, a shelf's id and an `about`.

        The `about` is None if every item on that shelf is of the kind.
        """
        return ()

    def related(self, query: str, likely: Iterable[str]) -> tuple[list[Any], list[str]]:
        """The relations that a question asks along, and the names that they lead to."""
        return [], []

    def shows(self, edit: Edit, caller: Caller) -> bool:
        return True

    def takes_edits_of(self, place: str) -> bool:
        """Whether it is this home's counterpart of a place in another home."""
        return place == self.place

    @classmethod
    def routes(cls, stores: "Stores", caller: Caller) -> Iterable[Route]:
        return ()

    @classmethod
    def record(cls, edit: Edit) -> Record | None:
        """The record that the edit leaves, as sync knows it. It depends on the edit alone."""
        return None

    @classmethod
    def copy_beside(cls, loser: Edit, winner: Edit, seed: str) -> Edit | None:
        """An edit that keeps a conflict's losing version under a new name, if its text differs."""
        return None

    def additions(self, like: Collection[Edit] | None = None) -> Iterable[Edit]:
        """An edit for each record of the store, which would add it to another copy.

        With `like`, the store may leave out the records that those edits do not name.
        """
        return ()

    def layout(self) -> str | None:
        """The text of a file whose order and headings travel too."""
        return None

    def aligned(self, other: str | None, keeps_own: bool) -> tuple[Edit, Edit] | None:
        """The edits, for here and for there, that give two copies the same layout.

        The result is None unless both hold the same records.
        """
        return None

    def left_out(self, caller: Caller) -> list[str]:
        """The names of those parts of the store that no search reaches."""
        return []

    def notices(self, caller: Caller) -> list[str]:
        """What a reply must say about its files."""
        return []

    def counts(self, caller: Caller) -> dict[str, int]:
        return {"items": sum(shelf.size for shelf in self.shelves(caller))}

    def problems(self, caller: Caller) -> Iterable[Problem]:
        return ()

    def conflicted_copies(self) -> list[Path]:
        """The files in which a sync tool keeps the other side of a conflict."""
        folder, stem = self.path.parent, self.path.stem
        if (signature := Signature.of(folder)) != self._copies[0] or not signature.settled:
            copies = []
            with contextlib.suppress(OSError):
                for name in (name for name in os.listdir(folder) if name.startswith(stem)):  # noqa: PTH208
                    added = name.removeprefix(stem).removesuffix(self.path.suffix)
                    if CONFLICTED.search(added) or _NUMBERED.fullmatch(added):
                        copies.append(folder / name)
            self._copies = signature, sorted(copies)
        return self._copies[1]

    def after_change(self) -> None:  # noqa: B027
        """Called under the locks once a change is safe. It must not fail."""

    def flush(self) -> None:  # noqa: B027
        """Bring the files up to date."""

    def close(self) -> None:
        self.flush()

    def renew(self) -> None:  # noqa: B027
        """Tell again what is told only once, since a new client has come."""


class Editor(ABC):
    """One change to one store. It may change the index at once, but files only by `writes`."""

    is_accident: bool | None = None
    """Whether removals that it found in the files are a loss. For None, their number decides."""

    def __init__(self, store: Store, change: Change | None, caller: Caller | None = None) -> None:
        self.store, self.change = store, change
        self.caller = caller or Caller.owner(BY_FILE, None)
        self.writer = Writer(store.database)
        self.guard = Guard(refuse_takeover=store.goes_into_prompts)
        self.notices: list[str] = []
        self.successor = ""
        """The ref of the item that takes the place of what it removes."""
        self.restored: list[Item] = []
        """Items that get an earlier author back, which no look at the files could tell."""
        self.edits: list[Edit] = []
        """The edits that had an effect, with all that an undo needs. `finish` adds the last."""

    @property
    def change_id(self) -> str | None:
        """None if nothing has changed."""
        return self.change.id if self.change and self.edits else None

    def placed(self) -> list[Placed]:
        for edit in self.edits if self.successor else ():
            if edit.after is None:
                edit.detail["successor"] = self.successor
        return [Placed(self.store.source, self.store.place, edit) for edit in self.edits]

    @abstractmethod
    def apply(self, edit: Edit) -> object:
        """Apply an edit by its content. One whose result is there already does nothing."""

    def check(self, edit: Edit) -> None:
        """Raise `Conflict` unless what the edit takes away is still there."""
        shelves = self.store.index.shelves(self.store.source, self.store.place)
        for item in self.store.items(edit.inverse()):
            if not self.store.index.with_ref(item.ref, shelves):
                raise changed_since(quoted(item.text))

    def apply_all(self, edits: Iterable[Edit], checked: bool = False) -> None:
        for edit in edits:
            if checked:
                self.check(edit)
            self.apply(edit)

    def take(self, edits: Iterable[Edit]) -> None:
        """Apply the edits of another copy, so that this one becomes like it."""
        self.apply_all(edits)

    @abstractmethod
    def revise(self, item: Item, text: str | None) -> str:
        """Replace an item that is still as seen, or remove it for None. Returns the new ref."""

    def retire(self, item: Item, successor: str) -> None:
        """Take away an item that the one with this ref replaces."""
        self.revise(item, None)

    @abstractmethod
    def writes(self) -> Iterable[Write]: ...

    def finish(self) -> None:  # noqa: B027
        """Called once the files are written, to let the index follow."""

    def stamped(self, item: Item, side: Mapping[str, Any]) -> Item:
        """The item with the origin that an edit's side names, else with that of this change."""
        if self.change:
            item.by, item.date, item.project = self.change.by, self.change.at, self.change.project
        item.take_origin(side)
        return item


def changed_since(what: str) -> Conflict:
    return Conflict(f"{what} has been changed or removed since, so nothing was done. Look again.")
