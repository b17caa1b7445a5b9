"""What the owner should look at, new or contradictory, and the marks on what they have seen."""

import contextlib
import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, MerkwerkError, NotFound
from merkwerk.guard import require_text
from merkwerk.items import Item, Paged, make_ref
from merkwerk.journal.changes import BY_FILE, Entry, Filter, Loss
from merkwerk.journal.parcels import MEND
from merkwerk.memory.history import history
from merkwerk.memory.results import Fact
from merkwerk.memory.view import View
from merkwerk.search import contradictions, versions
from merkwerk.search.ranking import rank
from merkwerk.search.succession import NEIGHBOURS
from merkwerk.storage.database import operation
from merkwerk.stores.collection import Stores
from merkwerk.stores.graph.records import ENTITY, RELATION

NOT_ASSISTANTS = ("dashboard", "cli", BY_FILE, MEND, "review")
PAGE_SIZE = 10
MOST_COUNTED = 1000
PART_SIZE = 2000
"""How many items one look for contradictions covers."""
_COMPARING_SECONDS = 0.02
_ALWAYS_COMPARED_UP_TO = 20_000
_CHANGES_LOOKED_AT = 200
_SHOWN_BY_CARDS = ("remember", "replace", "memory_save", "add_observations", "undo")
_MOST_COMPARED_CHARACTERS = 300


@dataclass
class Card:
    fact: Fact
    """For a note, with its whole body."""
    flagged: bool
    similar: list[Fact] | None = None
    """What it may repeat or contradict. None if there was no time to look."""
    replaced: list[str] = field(default_factory=list)
    """The texts whose place it took."""
    new_entity: bool = False

    def as_json(self) -> dict[str, Any]:
        similar = [fact.as_json() for fact in self.similar or ()]
        return self.fact.as_json() | {"flagged": self.flagged, "similar": similar}


@dataclass(frozen=True)
class Queue:
    cards: list[Card]
    page: int
    flagged: int
    new: int
    """Both counts stop at `MOST_COUNTED`."""
    newest: int
    """The highest id among the new items. With it, `keep_all` spares what arrives later."""

    losses: list[Loss]
    left_out: list[str]
    """The files that no search reaches, whole or in part."""
    notices: list[str]
    conflicts: list["Contradiction"]
    """Facts that two machines have revised in different ways."""

    @property
    def has_more(self) -> bool:
        return self.page * PAGE_SIZE < self.flagged + self.new

    def as_json(self) -> dict[str, Any]:
        conflicts = [[pair.older.as_json(), pair.newer.as_json()] for pair in self.conflicts]
        return {
            "items": [card.as_json() for card in self.cards],
            **{name: getattr(self, name) for name in ("page", "flagged", "new", "newest")},
            "losses": [vars(loss) for loss in self.losses],
            "leftOut": self.left_out,
            **({"conflicts": conflicts} if conflicts else {}),
        }


@dataclass(frozen=True)
class Contradiction:
    older: Fact
    newer: Fact
    probability: float
    """The estimate that the newer replaces the older."""

    def as_json(self) -> dict[str, Any]:
        facts = {"older": self.older.as_json(), "newer": self.newer.as_json()}
        return facts | {"probability": self.probability}


@dataclass(frozen=True)
class Contradictions:
    pairs: list[Contradiction]
    omitted: int
    """The number of less probable pairs."""
    unchecked: int
    """The number of earlier items, which the next parts look at."""

    def as_json(self) -> dict[str, Any]:
        pairs = [pair.as_json() for pair in self.pairs]
        return {"contradictions": pairs, "omitted": self.omitted, "unchecked": self.unchecked}


class Review:
    def __init__(self, stores: Stores, caller: Caller) -> None:
        self.database, self._stores, self._caller = stores.database, stores, caller

    @operation
    def queue(self, page: int = 1, first: str = "") -> Queue:
        """Flagged text, then what is new, newest first. The ref `first` is always compared."""
        view, index = View(self._stores, self._caller), self._stores.index
        by_meaning, stores = index.vectors.get_ready(), view.stores.values()
        with self.database.reading():
            shelves = view.shelves()
            flagged = {ref: key for key, ref in index.unreviewed(shelves, None)}
            new: dict[str, int] = {}
            for key, ref in index.unreviewed(shelves, self._not_assistants(), 10 * MOST_COUNTED):
                if ref not in flagged and len(new) < MOST_COUNTED:
                    new.setdefault(ref, key)
            waiting = [*flagged.values(), *new.values()]
            paged = Paged[Item](len(waiting), page, PAGE_SIZE)
            ids = waiting[paged.offset : paged.offset + PAGE_SIZE]
            items = index.in_order(ids)
            wholes = [view.store_of(i).with_ref(i.ref, self._caller)[0] for i in items]
            cards = [Card(view.fact(item), item.ref in flagged) for item in wholes]
            compared, deadline = [*zip(cards, items, strict=True)], math.inf
            for card, item in compared:
                self._add_its_change(card, item, view)
            is_small = sum(shelf.size for shelf in shelves) <= _ALWAYS_COMPARED_UP_TO
            for card, item in sorted(compared, key=lambda pair: pair[1].ref != first):
                card.similar = _similar(view, item, by_meaning)
                # From the second on, since the first one fills the caches.
                deadline = min(deadline, time.monotonic() + _COMPARING_SECONDS)
                if time.monotonic() > deadline and not is_small:
                    break
            left_out = [name for store in stores for name in store.left_out(self._caller)]
        told = (self._stores.losses(stores), left_out) if self._caller.may("upkeep") else ([], [])
        counts = min(len(flagged), MOST_COUNTED), len(new), max(new.values(), default=0)
        return Queue(cards, paged.number, *counts, *told, view.gaps, self.conflicts())

    @operation
    def other_changes(self) -> list[Entry]:
        """What assistants did that no new fact shows: deletions, relations and new entities.

        Newest first, each with only those edits, among the latest changes that nobody has kept.
        """
        if not self._caller.may("past"):
            return []
        journal = self._stores.journal
        assistants = {name for name, *_ in journal.authors() if not _is_no_assistant(name)}
        wanted = Filter(authors=(*assistants,), but_for=_SHOWN_BY_CARDS)
        entries = history(self._stores, self._caller, wanted, _CHANGES_LOOKED_AT)
        settled = journal.marked(entry.change.id for entry in entries) | journal.undone()
        unsettled = (_without_facts(entry) for entry in entries if entry.change.id not in settled)
        return [entry for entry in unsettled if entry.edits]

    @operation
    def keep_changes(self, ids: Collection[str]) -> None:
        self._caller.require("write", "upkeep")
        self._stores.mark([key for key in ids if self._stores.journal.serial(key)])

    @operation
    def conflicts(self) -> list[Contradiction]:
        """Facts that two machines have revised in different ways, in any project within reach."""
        if not (pairs := open_conflicts(self._stores)):
            return []
        view, found = View(self._stores, self._caller).widened(), []
        with self.database.reading():
            for refs in pairs:
                with contextlib.suppress(NotFound):  # a retired note
                    items = [item for ref in refs for item in view.with_ref(ref)[:1]]
                    items.sort(key=lambda item: item.date or "")
                    if len(items) == 2:
                        found.append(Contradiction(view.fact(items[0]), view.fact(items[1]), 1.0))
        return found

    @operation
    def contradictions(
        self, most: int = 50, part: int = 1, size: int = PART_SIZE
    ) -> Contradictions:
        """Items with a probable newer version, most probable first, reviewed or not.

        A large memory is gone through in parts of `size` items, from the latest back.
        """
        if min(most, part, size) < 1:
            raise BadInput("most, part and size must each be at least 1.")
        view = View(self._stores, self._caller)
        by_meaning = view.index.vectors.get_ready()
        with self.database.reading():
            shelves = view.shelves()
            total = sum(shelf.size for shelf in shelves)
            skip, count = min((part - 1) * size, total), min(size, total)
            found = contradictions.pairs(view.index, shelves, skip, count, by_meaning)
            by_mark = {pair_mark(pair.older.ref, pair.newer.ref): pair for pair in found}
            settled = self._stores.journal.marked(by_mark)
            for refs in open_conflicts(self._stores):  # those have a list of their own
                settled |= {pair_mark(*refs), pair_mark(*reversed(refs))}
            found = [pair for mark, pair in by_mark.items() if mark not in settled]
            pairs = [
                Contradiction(view.fact(older, newer.ref), view.fact(newer), round(chance, 2))
                for chance, older, newer in found[:most]
            ]
        return Contradictions(pairs, len(found) - len(pairs), max(0, total - skip - count))

    @operation
    def keep_both(self, older: str, newer: str) -> None:
        """Stop listing these two refs as a contradiction."""
        self._caller.require("write", "upkeep")
        view = View(self._stores, self._caller).widened()
        with self.database.reading():
            if not all(view.with_ref(require_text("ref", ref)) for ref in (older, newer)):
                raise NotFound("No item has that ref, so nothing was changed.")
        self._stores.mark([pair_mark(older, newer), pair_mark(newer, older)])

    @operation
    def keep(self, ref: str) -> int:
        """Mark one item as reviewed. Returns the number of marked items, like `keep_all`."""
        return self._mark(
            lambda view: view.index.with_ref(require_text("ref", ref), view.shelves())
        )

    @operation
    def keep_all(self, newest: int = 1 << 62) -> int:
        """Mark all new items up to a queue's `newest`. Flagged text must be kept one by one."""

        def waiting(view: View) -> list[Item]:
            rows = view.index.unreviewed(view.shelves(), self._not_assistants())
            return view.index.get(key for key, _ in rows if key <= newest)

        return self._mark(waiting)

    @operation
    def see_losses(self) -> list[Loss]:
        """Stop telling of the losses so far, and return them."""
        self._caller.require("write", "upkeep")
        losses = self._stores.losses(View(self._stores, self._caller).stores.values())
        with self._stores.keeper.committing(whole=bool(losses)):
            self._stores.journal.see(losses)
        return losses

    def assistants(self) -> list[tuple[str, int, str]]:
        """Each assistant with the number of its changes and the time of the last."""
        return [row for row in self._stores.journal.authors() if not _is_no_assistant(row[0])]

    def _add_its_change(self, card: Card, item: Item, view: View) -> None:
        if not (item.by and item.date and self._caller.may("past")):
            return
        made = self._stores.journal.made_at(item.by, item.date)
        edits = [
            placed.edit
            for placed in made
            if placed.place in view.stores
            and view.stores[placed.place].shows(placed.edit, view.caller)
        ]
        card.new_entity = any(e.kind == ENTITY and e.about == item.about for e in edits)
        if sum(edit.after is not None and edit.kind != ENTITY for edit in edits) == 1:
            card.replaced = [e.before for e in edits if e.before and e.before != e.after]

    def _not_assistants(self) -> list[str]:
        authors = self._stores.journal.authors() if self._caller.space else []
        return [*NOT_ASSISTANTS, *(row[0] for row in authors if _is_no_assistant(row[0]))]

    def _mark(self, choose: Callable[[View], list[Item]]) -> int:
        self._caller.require("write", "upkeep")
        view = View(self._stores, self._caller)
        with self.database.reading():
            items = choose(view)
        self._stores.mark([item.mark for item in items], [item.ref for item in items])
        return len({item.ref for item in items})


def _similar(view: View, item: Item, by_meaning: bool) -> list[Fact] | None:
    start = (f"{item.about}: {item.text}" if item.about else item.text)[:_MOST_COMPARED_CHARACTERS]
    try:
        hits = rank(view.index, view.shelves(), start, NEIGHBOURS, by_meaning)
    except MerkwerkError:
        return None
    others = (hit for hit in hits if hit.item.ref != item.ref)
    rivals = [hit for hit in others if versions.share_project(item, hit.item)]
    return [view.fact(hit.item) for hit in versions.similar(versions.wording(item), rivals)]


def _without_facts(entry: Entry) -> Entry:
    """Without the edits that bring a fact, or that the card of such a fact shows as replaced."""
    facts = [p for p in entry.edits if p.edit.after and p.edit.kind not in (ENTITY, RELATION)]
    is_revision = bool(facts) and entry.change.action == "revise"
    return replace(entry, edits=[] if is_revision else [p for p in entry.edits if p not in facts])


def open_conflicts(stores: Stores) -> list[tuple[str, str]]:
    """The two refs of each sync conflict whose sides both exist and that nobody has settled."""
    pairs = stores.journal.ledger.conflicts().values()
    shelves = stores.index.all_shelves() if pairs else []
    there = (refs for refs in pairs if all(stores.index.with_ref(ref, shelves) for ref in refs))
    return [refs for refs in there if not stores.journal.marked([pair_mark(*refs)])]


def pair_mark(older: str, newer: str) -> str:
    return make_ref("", "both true", older, newer)


def _is_no_assistant(author: str) -> bool:
    """In a shared space, an author is like `anna/dashboard`."""
    return author in NOT_ASSISTANTS or author.endswith("/dashboard")
