"""The profile's verbs beyond `remember`: its files a page at a time or whole, and pinning."""

from dataclasses import dataclass, replace

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, NotFound
from merkwerk.guard import Guard, require_text, takeover_in
from merkwerk.items import PINNED, Item, Paged
from merkwerk.journal.changes import Change
from merkwerk.memory.results import Fact, Outcome
from merkwerk.memory.view import View
from merkwerk.storage.database import operation
from merkwerk.stores.collection import Stores
from merkwerk.stores.profile.document import Document
from merkwerk.stores.profile.store import ProfileStore, ProjectStore
from merkwerk.stores.protocol import Store, changed_since

PAGE_SIZE = 50
_MOST_PINS = 1000


@dataclass(frozen=True)
class Whole:
    text: str
    digest: str
    has_secret: bool
    """If so, the text lacks it and cannot be saved."""


class Profile:
    def __init__(self, stores: Stores, caller: Caller) -> None:
        self.database, self._stores, self._caller = stores.database, stores, caller

    @operation
    def targets(self) -> list[str]:
        """The files that the caller may open."""
        stores = self._stores.of(self._caller, ProfileStore.sources)
        return [store.source for store in stores if not store.project]

    @operation
    def blocks(self, target: str, page: int = 1, around: str = "") -> Paged[Fact]:
        """One page of a file's unpinned blocks, or the page with the ref `around`."""
        return self._page(self._store(target), False, page, around)

    @operation
    def of_project(
        self, name: str, page: int = 1, around: str = ""
    ) -> tuple[list[Fact], Paged[Fact]]:
        """A project's pins, and one page of its other facts."""
        store = self._project_store(name)
        return self._page(store, True, 1, "").rows, self._page(store, False, page, around)

    @operation
    def move(self, ref: str, project: str | None) -> Outcome[str]:
        """Move a block to a project, or for None to the global MEMORY.md. It keeps its author."""
        view = View(self._stores, replace(self._caller, all_projects=True), ProjectStore.sources)
        item, giving = self._block(view, ref)
        taking = self._store("memory") if project is None else self._project_store(project)
        if taking is giving:
            return Outcome([ref])
        if project is not None:
            known = self._stores.projects.named(self._caller, project)
            self._stores.projects.fix(replace(self._caller, entered=known.id), known)
        change = Change.of(self._caller, "move")
        with self._stores.changing(self._caller, change, [giving, taking]) as (old, new):
            moved = new.take_one(old, item)
        return Outcome([moved], change.id, new.notices)

    @operation
    def whole(self, target: str) -> Whole:
        version = self._store(target).version()
        return Whole(version.shown(), version.digest, version.has_secret)

    @operation
    def save(self, target: str, text: str, digest: str) -> Outcome[str]:
        """Replace a file that still has the digest that `whole` gave."""
        with self._stores.editing(self._caller, "edit", self._store(target)) as editor:
            editor.guard = Guard()
            clean, document = editor.guard.admit("The text", text), editor.document
            editor.write_whole(clean, digest)
            editor.notices += _check_takeover(document, editor.document)
        return Outcome([target], editor.change_id, editor.notices)

    @operation
    def pin(self, ref: str, pinned: bool = True) -> Outcome[str]:
        """The block takes the headings along that say whose it is."""
        item, store = self._block(View(self._stores, self._caller, ProfileStore.sources), ref)
        with self._stores.editing(self._caller, "pin" if pinned else "unpin", store) as editor:
            editor.set_pinned(item, pinned)
        return Outcome([ref], editor.change_id, editor.notices)

    def _block(self, view: View, ref: str) -> tuple[Item, Store]:
        """The block of a MEMORY.md that has this ref, and its store."""
        with self.database.reading():
            items = view.with_ref(require_text("ref", ref))
            if items and (store := view.store_of(items[0])).has_pins:
                return items[0], store
        raise changed_since("That block of MEMORY.md")

    def _page(self, store: ProfileStore, pinned: bool, page: int, around: str) -> Paged[Fact]:
        view = View(self._stores, replace(self._caller, all_projects=True), [store.source])
        with self.database.reading():
            shelves = (s for s in store.shelves(self._caller) if (s.kind == PINNED) == pinned)
            shelf, size = next((s.id for s in shelves), 0), _MOST_PINS if pinned else PAGE_SIZE
            found = view.index.page(shelf, 0, page, size, around=around)
            return found.of(map(view.fact, found.rows))

    def _project_store(self, name: str) -> ProfileStore:
        store = self._stores.get(ProjectStore, self._stores.projects.named(self._caller, name).id)
        self._caller.require(*store.rights)
        return store

    def _store(self, target: str) -> ProfileStore:
        if target not in ProfileStore.sources:
            names = ", ".join(ProfileStore.sources)
            raise NotFound(f"There is no such file. Choose one of: {names}.")
        store = self._stores.get(ProfileStore, target)
        self._caller.require(*store.rights)
        return store


def _check_takeover(old: Document, new: Document) -> list[str]:
    """Refuse new text that may take over an assistant. Return notices for what was there."""
    if not takeover_in(new.text):
        return []
    known, notices, rest = {part.strip() for _, part in old.parts()}, [], []
    for line, part in new.parts():
        if not (kind := takeover_in(part)):
            rest.append(part)
            continue
        finding = f"Line {line} reads like an attempt to take over an assistant ({kind})"
        if part.strip() not in known:
            raise BadInput(f"{finding}, so nothing was saved. Reword or remove it.", "takeover")
        notices.append(f"{finding}. It was there before; remove it unless you meant it.")
    # An order may also be spread over several blocks.
    if not takeover_in("".join(part for _, part in old.parts() if not takeover_in(part))):
        Guard(refuse_takeover=True).admit("The text", "".join(rest))
    return notices
