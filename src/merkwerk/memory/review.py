"""What the owner has not looked at yet, and the marks on what they have."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError
from merkwerk.guard import require_text
from merkwerk.items import Item, Paged
from merkwerk.journal.changes import BY_FILE, Loss
from merkwerk.memory.results import Fact
from merkwerk.memory.view import View
from merkwerk.search import versions
from merkwerk.search.ranking import rank
from merkwerk.storage.database import operation
from merkwerk.stores.collection import Stores

NOT_ASSISTANTS = ("dashboard", "cli", BY_FILE)
PAGE_SIZE = 10
MOST_COUNTED = 1000
_COMPARING_SECONDS = 0.08
_MOST_COMPARED_CHARACTERS = 300


@dataclass
class Card:
    fact: Fact
    """For a note, with its whole body."""
    flagged: bool
    similar: list[Fact] | None = None
    """What it may repeat or contradict. None if there was no time to look."""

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
    """For `keep_all`, so that it spares what arrives after this look."""

    losses: list[Loss]
    left_out: list[str]
    """The files that no search reaches, whole or in part."""
    notices: list[str]

    @property
    def has_more(self) -> bool:
        return self.page * PAGE_SIZE < self.flagged + self.new

    def as_json(self) -> dict[str, Any]:
        return {
            "items": [card.as_json() for card in self.cards],
            **{name: getattr(self, name) for name in ("page", "flagged", "new", "newest")},
            "losses": [vars(loss) for loss in self.losses],
            "leftOut": self.left_out,
        }


class Review:
    def __init__(self, stores: Stores, caller: Caller) -> None:
        self.database, self._stores, self._caller = stores.database, stores, caller

    @operation
    def queue(self, page: int = 1, first: str = "") -> Queue:
        """Flagged text, then what is new, newest first. The ref `first` is always compared."""
        view, index = View(self._stores, self._caller), self._stores.index
        by_meaning, stores = index.vectors.get_ready(wait=False), view.stores.values()
        with self.database.reading():
            shelves = view.shelves()
            flagged = {ref: key for key, ref in index.unreviewed(shelves, None)}
            new: dict[str, int] = {}
            for key, ref in index.unreviewed(shelves, NOT_ASSISTANTS, 10 * MOST_COUNTED):
                if ref not in flagged and len(new) < MOST_COUNTED:
                    new.setdefault(ref, key)
            waiting = [*flagged.values(), *new.values()]
            paged = Paged[Item](len(waiting), page, PAGE_SIZE)
            ids = waiting[paged.offset : paged.offset + PAGE_SIZE]
            items = sorted(index.get(ids), key=lambda item: ids.index(item.id))
            wholes = (view.store_of(i).with_ref(i.ref, self._caller)[0] for i in items)
            cards = [Card(view.fact(item), item.ref in flagged) for item in wholes]
            deadline = time.monotonic() + _COMPARING_SECONDS
            for card in sorted(cards, key=lambda card: card.fact.ref != first):
                card.similar = _similar(view, card.fact, by_meaning)
                if time.monotonic() > deadline:
                    break
            left_out = [name for store in stores for name in store.left_out(self._caller)]
        told = (self._stores.losses(stores), left_out) if self._caller.may("upkeep") else ([], [])
        counts = min(len(flagged), MOST_COUNTED), len(new), max(new.values(), default=0)
        return Queue(cards, paged.number, *counts, *told, view.gaps)

    @operation
    def keep(self, ref: str) -> int:
        """Mark one item as reviewed. Returns the number of marked items, like `keep_all`."""
        return self._mark(
            lambda view: view.index.with_ref(require_text("ref", ref), view.shelves())
        )

    @operation
    def keep_all(self, newest: int = 1 << 62) -> int:
        """All up to a queue's `newest`. Flagged text is not among it: that takes its own look."""

        def waiting(view: View) -> list[Item]:
            rows = view.index.unreviewed(view.shelves(), NOT_ASSISTANTS)
            return view.index.get(key for key, _ in rows if key <= newest)

        return self._mark(waiting)

    @operation
    def see_losses(self) -> list[Loss]:
        """Stop telling of the losses so far, and return them."""
        self._caller.require("write", "upkeep")
        losses = self._stores.losses(View(self._stores, self._caller).stores.values())
        self._stores.journal.see(losses)
        return losses

    def assistants(self) -> list[tuple[str, int, str]]:
        """Each assistant with the number of its changes and the time of the last."""
        return [row for row in self._stores.journal.authors() if row[0] not in NOT_ASSISTANTS]

    def _mark(self, choose: Callable[[View], list[Item]]) -> int:
        self._caller.require("write", "upkeep")
        view = View(self._stores, self._caller)
        with self._stores.locked([]), self.database.writing():
            items = choose(view)
            self._stores.journal.mark(item.mark for item in items)
            view.index.set_reviewed(items)
        return len({item.ref for item in items})


def _similar(view: View, fact: Fact, by_meaning: bool) -> list[Fact] | None:
    start = fact.text[:_MOST_COMPARED_CHARACTERS]
    try:
        hits = rank(view.index, view.shelves(), start, 30, by_meaning)
    except MerkwerkError:
        return None
    rivals = [hit for hit in hits if _may_clash(view, fact, hit.item)]
    facts = (view.fact(hit.item) for hit in versions.similar(rivals))
    return list({other.ref: other for other in facts}.values())


def _may_clash(view: View, fact: Fact, other: Item) -> bool:
    """Two people who both like tea are no duplicate."""
    store = view.store_of(other)
    alike = store.source == fact.source and store.is_matched_by_text
    is_about_another = alike and fact.about and other.about not in ("", fact.about)
    return other.ref != fact.ref and not is_about_another
