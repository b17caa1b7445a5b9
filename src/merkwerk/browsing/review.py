"""What the owner has not looked at yet, and the marks on what they have."""

import time
from dataclasses import dataclass, replace

from merkwerk.browsing.clients import NOT_ASSISTANTS
from merkwerk.errors import MerkwerkError
from merkwerk.items import Item
from merkwerk.memory import Memory
from merkwerk.memory.results import Fact
from merkwerk.search import selection
from merkwerk.search.index import id_list
from merkwerk.search.ranking import rank
from merkwerk.stores.graph.state import State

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


@dataclass(frozen=True)
class Unreadable:
    file: str
    lines: list[int]
    reason: str | None = None


@dataclass(frozen=True)
class Queue:
    cards: list[Card]
    page: int
    flagged: int
    new: int
    """Both counts stop at `MOST_COUNTED`."""
    newest: int
    """For `keep_all`, so that it spares what arrives after this look."""

    @property
    def has_more(self) -> bool:
        return self.page * PAGE_SIZE < self.flagged + self.new


class Review:
    """Use it inside an operation."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._database, self._index = memory, memory.database, memory.home.index
        self._view = memory.stores.view()
        self.notices = self._view.notices
        with self._database.reading():
            self._shelves = self._view.shelves()
        notes = id_list(shelf for shelf in self._shelves if shelf.source == "notes")
        # A mark must not cover a fact that is written again, or a note whose file has changed.
        self._version = (
            f"coalesce(iif(shelf IN ({notes}), (SELECT likeness FROM notes WHERE key = parent),"
            " date), '')"
        )
        self._visible = f"+shelf IN ({id_list(self._shelves)})"
        unmarked = (
            "NOT EXISTS (SELECT 1 FROM review_marks"
            f" WHERE review_marks.ref = items.ref AND version = {self._version})"
        )
        flagged = f"items INDEXED BY items_flagged WHERE flagged AND {self._visible}"
        self._flagged = f"{flagged} AND {unmarked}"
        self._new = (
            f"items NOT INDEXED WHERE author NOT IN {NOT_ASSISTANTS} AND {self._visible}"
            " AND id > coalesce((SELECT item FROM review_horizons AS h"
            " WHERE h.shelf = items.shelf), 0)"
            f" AND (position = 0 OR +shelf NOT IN ({notes}))"
            f" AND ref NOT IN (SELECT ref FROM {flagged}) AND {unmarked}"
        )

    def queue(self, page: int = 1, first: str = "") -> Queue:
        """Flagged text, then what is new, newest first. The ref `first` is always compared."""
        by_meaning = self._index.vectors.get_ready(wait=False)
        with self._database.reading():
            self._shelves = self._view.shelves()
            flagged = self._ids(f"SELECT min(id) FROM {self._flagged} GROUP BY ref")
            new = self._ids(f"SELECT id FROM {self._new}")
            waiting = flagged + new
            page = max(1, min(page, -(-len(waiting) // PAGE_SIZE)))
            ids = waiting[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
            items = sorted(self._index.get(ids), key=lambda item: ids.index(item.id))
            cards = [Card(self._whole(item), item.id in flagged) for item in items]
            deadline = time.monotonic() + _COMPARING_SECONDS
            for card in sorted(cards, key=lambda card: card.fact.ref != first):
                card.similar = self._similar(card.fact, by_meaning)
                if time.monotonic() > deadline:
                    break
        return Queue(cards, page, len(flagged), len(new), max(new, default=0))

    def unreadable(self) -> list[Unreadable]:
        """From what the stores noted when they last read the files."""
        graph, found = self._memory.home.graph, []
        with self._database.reading():
            state = State.load(self._database, graph.place)
            if state and state.unreadable_lines:
                found.append(Unreadable(graph.file.path.name, state.unreadable_lines))
            for location, fault in self._view.notes.faults():
                lines = [fault.line] if fault.line else []
                found.append(Unreadable(str(location), lines, fault.reason))
        return found

    def keep(self, ref: str) -> None:
        self._memory.caller.require_write()
        with self._database.writing():
            self._mark(f"items INDEXED BY items_by_ref WHERE ref = ? AND {self._visible}", ref)

    def keep_all(self, newest: int) -> None:
        """Flagged text is not among it: that takes a look of its own."""
        self._memory.caller.require_write()
        with self._database.writing():
            last = self._database.value("SELECT max(id) FROM items") or 0
            newest = max(0, min(newest, last))
            self._mark(f"{self._new} AND id <= ?", newest)
            # The marks alone would do, but then each look would ask for every one of them.
            self._database.execute_many(
                "INSERT INTO review_horizons VALUES (?, ?)"
                " ON CONFLICT DO UPDATE SET item = max(item, excluded.item)",
                [(shelf.id, newest) for shelf in self._shelves],
            )

    def _mark(self, rows: str, value: object) -> None:
        insert = f"INSERT OR IGNORE INTO review_marks SELECT ref, {self._version} FROM {rows}"
        self._database.execute(insert, value)

    def _ids(self, select: str) -> list[int]:
        rows = self._database.execute(f"{select} ORDER BY 1 DESC LIMIT ?", MOST_COUNTED)
        return [key for (key,) in rows]

    def _whole(self, item: Item) -> Fact:
        fact = self._view.fact(item)
        if fact.source == "notes":
            for stored in self._view.notes.with_keys([item.parent]):
                return replace(fact, text=stored.note.body)
        return fact

    def _similar(self, fact: Fact, by_meaning: bool) -> list[Fact] | None:
        try:
            text = fact.text[:_MOST_COMPARED_CHARACTERS]
            hits = rank(self._index, self._shelves, text, 30, by_meaning)
        except MerkwerkError:
            return None
        rivals = [hit for hit in hits if _may_clash(fact, self._view.fact(hit.item))]
        facts = (self._view.fact(hit.item) for hit in selection.similar(rivals))
        return list({other.ref: other for other in facts}.values())


def _may_clash(fact: Fact, other: Fact) -> bool:
    """Two people who both like tea are no duplicate."""
    apart = fact.source == other.source == "graph" and fact.about != other.about
    return other.ref != fact.ref and not apart
