"""Earlier versions of the items, read from the journal, for a question about how things were."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from merkwerk.items import Item, local_day
from merkwerk.journal.changes import Edit, Entry
from merkwerk.journal.journal import Journal
from merkwerk.memory.results import Fact
from merkwerk.memory.view import View
from merkwerk.search.analysis import Query, analyse
from merkwerk.search.intent import without_earlier
from merkwerk.search.ranking import Hit
from merkwerk.search.writer import searchable
from merkwerk.stores.notes.values import SUPERSEDED

_REPLACING = ("revise", "replace")
_LEADERS = 3
_LEADING_SHARE = 0.75
_MOST_VERSIONS = 5


@dataclass(frozen=True)
class Version:
    item: Item
    fact: Fact
    """Its `newer` is the item that stands for it today."""
    share: float
    """How many of the question's words it holds, from 0 to 1."""

    @property
    def answers(self) -> bool:
        return self.share > 1 / 2


def versions(view: View, journal: Journal, question: str) -> list[Version]:
    """The earlier versions of the items that are still there, latest first.

    Call it outside a transaction.
    """
    undone = journal.undone()
    entries = [e for e in journal.taking_from(view.stores) if e.change.id not in undone]
    if not entries:
        return []
    words = Query.parse(without_earlier(question)).words

    def share(item: Item) -> float:
        stems = analyse(searchable(item))[0]
        return sum(any(f" {s} " in stems for s in w.stems) for w in words) / max(1, len(words))

    found: dict[str, Version] = {}
    with view.index.database.trial():  # a store makes the shelf of an item that it reads
        for passages, heir, until in _replaced(view, entries):
            item = max(passages, key=share)
            fact = replace(view.fact(item, heir), pinned=False, until=local_day(until))
            found.setdefault(item.ref, Version(item, fact, share(item)))
    return list(found.values())


def fitting(found: Sequence[Version], hits: Sequence[Hit]) -> list[Version]:
    """The versions that hold most words of the question, or that led to its best matches."""
    leaders = [h.item.ref for h in hits[:_LEADERS] if h.score >= _LEADING_SHARE * hits[0].score]
    wanted = [version for version in found if version.answers or version.fact.newer in leaders]
    return sorted(wanted, key=lambda version: -version.share)[:_MOST_VERSIONS]


def _replaced(view: View, entries: Sequence[Entry]) -> Iterator[tuple[list[Item], str, str]]:
    """Each version's passages, the ref that it has led to, and the moment at which it went.

    Going back in time, `heirs` tells what became of a ref. None means that it was forgotten,
    and that takes all its earlier versions with it.
    """
    heirs: dict[str, str | None] = {}
    shelves = view.shelves()
    readable = {shelf.id for shelf in shelves}

    def standing(ref: str) -> str | None:
        return next((item.ref for item in view.index.with_ref(ref, shelves)), None)

    for entry in reversed(entries):
        earlier: dict[str, str | None] = {}
        for passages, successor, is_moved in _steps(view, entry):
            ref = passages[0].ref
            heir = successor and (heirs[successor] if successor in heirs else standing(successor))
            is_forgotten = ref in heirs and not heirs[ref]
            earlier[ref] = heir
            is_shown = passages[0].shelf in readable and not (is_moved or is_forgotten)
            if heir and is_shown and (successor == ref or not standing(ref)):
                yield passages, heir, entry.change.at
        heirs |= earlier


def _steps(view: View, entry: Entry) -> Iterator[tuple[list[Item], str | None, bool]]:
    """What a change took away, the ref of what took its place, and whether that says the same."""
    sides: list[tuple[Edit, list[Item], list[Item]]] = []
    for placed in entry.edits:
        if store := view.stores.get(placed.place):
            edit = placed.edit
            sides.append((edit, list(store.items(edit.inverse())), list(store.items(edit))))
    added = {edit.after: new[0].ref for edit, old, new in sides if new and not old}
    for edit, old, new in sides:
        if not old:
            continue
        successor = new[0].ref if new else added.get(edit.before)
        is_moved = edit.before == edit.after or bool(successor and not new)
        is_replaced = entry.change.action in _REPLACING or edit.now.get("status") == SUPERSEDED
        if is_replaced and not (successor or entry.purged):
            linking = (n[0].ref for e, _, n in sides if n and edit.about in e.now.get("links", ()))
            only = next(iter(added.values())) if len(added) == 1 else None
            successor = edit.detail.get("successor") or next(linking, only)
        for item in old:
            item.take_origin(edit.was)
        yield old, successor, is_moved
