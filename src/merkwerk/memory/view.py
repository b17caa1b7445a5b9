"""The one way out: the stores that a caller may read, caught up with the disk."""

import contextlib
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import cast

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, MerkwerkError, NotFound
from merkwerk.guard import require_text, without_hidden
from merkwerk.items import PINNED, Item, Shelf, Source, local_day
from merkwerk.memory.results import Fact
from merkwerk.search import selection
from merkwerk.search.literal import containing
from merkwerk.search.ranking import Corpus, Hit, rank, rank_together
from merkwerk.storage import files
from merkwerk.stores.collection import Stores
from merkwerk.stores.protocol import Store
from merkwerk.text import quoted, spellings

_MOST_CANDIDATES = 5
# Shares of the best fit.
_BELONGS_HERE = 0.1
_SAID_ELSEWHERE = 0.15
_MEANS_ANOTHER = 0.5
_THIS_PROJECT = re.compile(
    r"(?i)\b(this|the current|dies\w*|aktuelle\w*) (\w+[ -])?"
    r"((mono)?repo\w*|proje[ck]t\w*|code ?base|codebasis|workspace|folder|ordner|package|paket"
    r"|service|dienst|app|anwendung|library|bibliothek)\b"
)


class View:
    """Make it inside an operation. A store that cannot be read is told, and hides no other."""

    def __init__(
        self, stores: Stores, caller: Caller, sources: Collection[str] | None = None
    ) -> None:
        self.index, self.caller, self._all = stores.index, caller, stores
        self.stores: dict[str, Store] = {}
        """By place."""
        self.gaps: list[str] = []
        """Why a store is missing or behind."""
        self._shelves: dict[int, Shelf] = {}
        self._resolved = functools.cache(stores.projects.resolve)
        self._name = functools.cache(functools.partial(stores.projects.name_of, caller))
        wanted = stores.of(caller, sources)
        for store in wanted:
            try:
                self.gaps += stores.refresh(store)
                self.stores[store.place] = store
            except (MerkwerkError, OSError) as error:
                cause = files.explained(error) if isinstance(error, OSError) else error
                if len(wanted) == 1:
                    raise cause from None
                self.gaps.append(f"Part of the memory could not be searched: {cause}")

    def notices(self) -> list[str]:
        return self.gaps + self._all.notices(self.caller, list(self.stores.values()))

    def shelves(self) -> list[Shelf]:
        """Call it inside the transaction that reads them."""
        return [shelf for store in self.stores.values() for shelf in store.shelves(self.caller)]

    def shelves_matched_by_text(self) -> list[Shelf]:
        stores = (store for store in self.stores.values() if store.is_matched_by_text)
        return [shelf for store in stores for shelf in store.shelves(self.caller)]

    def shelf_of(self, item: Item) -> Shelf:
        if item.shelf not in self._shelves:
            self._shelves = {shelf.id: shelf for shelf in self.index.all_shelves()}
        return self._shelves[item.shelf]

    def store_of(self, item: Item) -> Store:
        return self.stores[self.shelf_of(item).place]

    def ranked(
        self, text: str, depth: int = 100, by_meaning: bool = False, unasked: bool = False
    ) -> list[Hit]:
        corpus = self.corpus(by_meaning)
        return self.placed(corpus, rank_together([corpus], text, depth)[0], unasked)

    def corpus(self, by_meaning: bool, wants_only_best: bool = False) -> Corpus:
        shelves = self.shelves()
        own = [shelf.id for shelf in shelves if self.stores[shelf.place].speaks_of_user]
        return Corpus(self.index, shelves, by_meaning, own, wants_only_best)

    def placed(self, corpus: Corpus, hits: list[Hit], unasked: bool = False) -> list[Hit]:
        """Of items that fit alike, those of this project come first."""
        homes = {shelf.id: self.stores[shelf.place].project for shelf in corpus.shelves}
        if not any(hit.item.project or homes.get(hit.item.shelf) for hit in hits):
            return hits
        kept = []
        is_at_work = bool(self._near) and not self.caller.all_projects
        for hit in hits:
            item, home = hit.item, homes.get(hit.item.shelf)
            said = home or (item.project and self._resolved(item.project))
            if said != item.project:
                item = hit.item = replace(item, project=said)
            if said and said not in self._near and self.means_another(item):
                if unasked:
                    continue
                hit.score -= _MEANS_ANOTHER * is_at_work
                hit.means_another = is_at_work
            elif said and is_at_work and said != self._near[0]:
                hit.score -= _SAID_ELSEWHERE
            elif home and home == self._near[0]:
                hit.score += _BELONGS_HERE
            kept.append(hit)
        return sorted(kept, key=lambda hit: -hit.score)

    def fact(self, item: Item, newer: str | None = None) -> Fact:
        shelf, day = self.shelf_of(item), item.date and local_day(item.date)
        source, pinned = cast(Source, shelf.source), shelf.kind == PINNED
        store, said = self.stores.get(shelf.place), item.project and self._resolved(item.project)
        home = store and store.project
        return Fact(
            *(item.ref, source, item.text, item.about or None, pinned, day, item.by),
            project=self._name(home),
            said_in=self._name(said) if said and not home and said not in self._near[:1] else None,
            newer=newer,
            moment=item.date,
        )

    def means_another(self, item: Item) -> bool:
        """Whether it belongs to another project, or was said there about "this repo"."""
        home = self.store_of(item).project
        said = home or (item.project and self._resolved(item.project))
        return bool(said and said not in self._near and (home or _THIS_PROJECT.search(item.text)))

    def widened(self) -> "View":
        """With every project in the caller's reach. A ref or a change names its project itself."""
        return View(self._all, replace(self.caller, all_projects=True))

    @functools.cached_property
    def _near(self) -> list[str]:
        """The ids of the caller's project and of those around it."""
        return [known.id for known in self._all.projects.near(self.caller)]

    def pinned(self, unasked: bool = False) -> list[Fact]:
        """The global pins and those of the project at hand, even with all projects in view."""
        stores = (s for s in self.stores.values() if not s.project or s.project in self._near)
        shelves = (s for store in stores for s in store.shelves(self.caller) if s.size)
        pins = [shelf for shelf in shelves if shelf.kind == PINNED]
        items = (item for shelf in pins for item in self.index.under(shelf.id, 0))
        return [self.fact(item) for item in items if not (unasked and self.means_another(item))]

    def with_ref(self, ref: str) -> list[Item]:
        """The whole item. Where stores share a ref, as clones do team notes, the nearest wins."""
        found: list[Item] = []
        failure = None
        for store in self.stores.values():
            if not (found and (store.right or self.caller.all_projects)):
                try:
                    found += store.with_ref(ref, self.caller)
                except NotFound as error:
                    failure = error
        if failure and not found:
            raise failure
        return found

    def matching(self, match: str) -> Item:
        """The item with this ref, or the only one that holds this text."""
        if not (text := without_hidden(require_text("match", match)).strip()):
            advice = "Send an item's ref, or a few words that only it holds."
            raise BadInput(f"match is empty. {advice}", "blank")
        found, stores = self.with_ref(text), self.stores.values()
        # A ref that is gone must not match an item that merely mentions it.
        if not any(re.fullmatch(store.ref_pattern, text) for store in stores):
            shelves = self.shelves_matched_by_text()
            for form in dict.fromkeys([*spellings(text), text.replace("\n", "\r\n")]):
                found = found or containing(self.index, form, shelves)
        if len(found) == 1:
            return found[0]
        if found:
            problem = f"{len(found)} items hold that text, so nothing was changed."
            raise BadInput(f"{problem} Send the ref of one:{self._candidates(found)}", "ambiguous")
        problem = "No item has that ref or holds that text, so nothing was changed."
        raise NotFound(" ".join([problem, *self.gaps, self.advice(text)]))

    def advice(self, text: str) -> str:
        """For a text that names no item."""
        close = [hit.item for hit in selection.good(rank(self.index, self.shelves(), text))]
        advice = f"If you mean one of these, send its ref:{self._candidates(close)}"
        return advice if close else "Find it with recall."

    @contextlib.contextmanager
    def rewound(self, moment: str) -> Iterator[None]:
        """Inside the block the index shows the past, so the same ranking answers."""
        index, journal = self.index, self._all.journal
        with index.database.trial():
            past: dict[tuple[str, str], list[Item]] = {}
            for entry in reversed(journal.entries_since(moment)):
                for placed in reversed(entry.edits):
                    if store := self.stores.get(placed.place):
                        past |= {(store.place, item.ref): [] for item in store.items(placed.edit)}
                        items = list(store.items(placed.edit.inverse()))
                        for item in items:
                            item.take_origin(placed.edit.was)
                        past |= {(store.place, item.ref): items for item in items[:1]}
            with index.writer() as writer:
                for place, ref in past:
                    shelves = index.shelves(self.stores[place].source, place)
                    for item in index.with_ref(ref, shelves):
                        writer.remove(item)
                for item in itertools.chain.from_iterable(past.values()):
                    writer.add(item)
            with index.writer() as writer:
                # Such a date reaches back further than the journal does.
                dated = (s for s in self.stores.values() if s.has_own_origins)
                shelves = [shelf for store in dated for shelf in store.shelves(self.caller)]
                for item in index.dated_after(moment, shelves):
                    writer.remove(item)
            yield

    def _candidates(self, items: Sequence[Item]) -> str:
        return "".join(
            f"\n- {fact.ref} ({fact.source}{f', {quoted(fact.about)}' if fact.about else ''}): "
            + quoted(fact.text, 160)
            for fact in map(self.fact, items[:_MOST_CANDIDATES])
        )
