"""One home as a copy of a space. A server and its devices do the same with theirs."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from merkwerk.caller import Caller
from merkwerk.errors import StorageError
from merkwerk.journal.changes import Change
from merkwerk.journal.ledger import FILES, HELD, LOG
from merkwerk.journal.log import DUE, REFOLD
from merkwerk.journal.parcels import MEND
from merkwerk.memory.home import Home
from merkwerk.memory.review import open_conflicts
from merkwerk.storage import files
from merkwerk.storage.locks import LOCK_TIMEOUT_SECONDS, Busy
from merkwerk.stores.profile.difference import digest_of
from merkwerk.stores.protocol import Store
from merkwerk.stores.routes import Route, hashed
from merkwerk.sync import conflicts, purging
from merkwerk.sync.following import FOLLOWED, Follower, arranged, count_items
from merkwerk.sync.mending import PAGE, Mender
from merkwerk.sync.packing import Packer
from merkwerk.sync.routes import Routes
from merkwerk.sync.surveying import Survey

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
"""Hears a step's name, how much of it is done, and how much there is."""

_REPLAYING, _LAYOUTS, _LAYOUTS_AT = "replaying", "layouts", "layouts at"
_TRIES = 3
# Looking for hand edits unasked may take one part in so many of the time.
_LOOKING_SHARE = 100


@dataclass(frozen=True)
class Counts:
    unsent: int = 0
    conflicts: int = 0
    held: int = 0
    behind: int = 0
    """What has come and is not in the files yet."""


class Work:
    """The parts of one pass, over the routes as they are at its start."""

    def __init__(self, home: Home, caller: Caller) -> None:
        self.routes = routes = Routes(home.stores, caller)
        self.packer = packer = Packer(home.journal, routes, caller.space is not None)
        self.follower = Follower(home.journal, routes, packer)
        self.mender = Mender(home.stores, caller, routes, packer, self.follower)


class Copy:
    """A home as a copy of a log. Use it inside `held`.

    Each step is an operation of its own, so that the calls of assistants get in between.
    """

    def __init__(self, home: Home, shared_space: str | None = None) -> None:
        self.home, self.log, self.ledger = home, home.journal.log, home.journal.ledger
        caller = Caller.owner(MEND, None)
        self.caller = caller if shared_space is None else caller.inside(shared_space)
        self.refusal, self._unusable = "", set[str]()
        self.next_look = 0.0

    @contextlib.contextmanager
    def held(self, seconds: float = LOCK_TIMEOUT_SECONDS) -> Iterator[None]:
        try:
            with self.log.lock().held(seconds):
                self.log.keep()
                yield
        except OSError as error:
            raise files.explained(error) from error

    def settle(self, look: bool = False, progress: Progress = lambda *_: None) -> None:
        """Put what was done here into the log, and what has come into the files.

        Without `look`, it looks for hand edits only now and then.
        """
        log, look = self.log, look or time.monotonic() >= self.next_look
        if not (look or log.get(DUE) or log.get(FOLLOWED) != self.home.journal.last_serial()):
            return
        work = self._run(self._look if look else self._begin)
        stores = [store for route in work.routes.all for store in route.stores]
        self._run(purging.finish, self.home, self.caller, stores)
        purging.sift(log)
        if log.get(REFOLD):
            self._run(log.together, work.packer.refold)
        if log.get(_REPLAYING):  # a kill came between an edit and the look at what it did
            self.ledger.survey_again()
        self._run(self._follow, work)
        for _ in range(_TRIES):
            self._survey(work, progress)
            if not log.count_unfolded():
                break
            self._mend(work, [FILES], progress)
            self._replay(work, progress)
        self._mend(work, [FILES, LOG], progress)
        if log.count_unfolded():  # the copies that keep both sides of a conflict
            self._replay(work, progress)
            self._mend(work, [FILES, LOG], progress)
        self._run(self._finish, work)

    def keep_up(self, work: Work) -> None:
        """`settle` for a cache, whose files nobody edits and whose own changes are on top."""
        self._follow(work)
        for serial, parcel in self.log.unfolded():
            work.mender.replay(serial, parcel)
        self._mend(work, [FILES, LOG], lambda *_: None)
        conflicts.update(self.home.journal, work.routes, work.packer)

    def counts(self) -> Counts:
        """The counts as a round would find them now. What is packed for that is rolled back."""

        def count(work: Work) -> Counts:
            work.follower.follow()
            return self.standing()

        def counted() -> Counts:
            work = self._look()
            with self.home.stores.locked([]):
                return self.log.trying(lambda: count(work))

        return self._run(counted)

    def standing(self) -> Counts:
        behind = self.log.count_unfolded() + self.ledger.count_doubts(LOG)
        found = self._run(open_conflicts, self.home.stores)
        return Counts(
            len(self.log.unsent()), len(found), self.held_items(), behind or len(self._unusable)
        )

    def held_items(self) -> int:
        has_any = self.ledger.count_doubts(HELD)
        return count_items(self.ledger.doubts([HELD]).values()) if has_any else 0

    def accept_removals(self) -> None:
        def accept() -> None:
            work = self._look()
            with work.mender.caught_up():
                held = self.ledger.doubts([HELD]).values()
                self.log.together(lambda: work.follower.accept(held))
            self.log.set(DUE, 1)

        self.settle(look=True)
        self._run(accept)

    def withheld(self) -> list[str]:
        """Names for what the files hold that no search and no sync reaches."""

        def names() -> list[str]:
            stores = (store for route in self._look().routes.all for store in route.stores)
            return [name for store in stores for name in store.left_out(self.caller)]

        return self._run(names)

    def layouts_digest(self) -> str:
        if self.log.get(_LAYOUTS_AT) != (serial := self.home.journal.last_serial()):
            layouts = sorted(f"{at} {own}" for at, own in self.layouts().items() if own)
            self.log.set(_LAYOUTS, hashed(*layouts))
            self.log.set(_LAYOUTS_AT, serial)
        return str(self.log.get(_LAYOUTS) or "")

    def layouts(self) -> dict[str, str | None]:
        """By address, the digest of each file whose arrangement travels."""
        return self._run(lambda: _layouts(Routes(self.home.stores, self.caller)))

    def layouts_unlike(self, digests: dict[str, str | None]) -> dict[str, str | None]:
        def texts() -> dict[str, str | None]:
            routes = Routes(self.home.stores, self.caller)
            found = {at: r.stores[0].layout() for at in digests if (r := routes.at(at))}
            return {at: text for at, text in found.items() if digest_of(text) != digests[at]}

        return self._run(texts)

    def align(self, texts: dict[str, str | None], may_send: bool) -> None:
        """Come to one text with the server for each of these files. All others agree."""

        def align(work: Work, route: Route) -> None:
            store, keeps_own = route.stores[0], may_send and self.log.get(arranged(route.address))
            with work.mender.caught_up(route.stores):
                if edits := store.aligned(texts[route.address], bool(keeps_own)):
                    here, there = edits
                    if work.mender.apply_here([(store, here)]) and may_send and there.now["cuts"]:
                        change = Change(MEND, "arrange")
                        self.log.together(lambda: work.packer.pack(change, [(route, there)]))

        work = self._run(self._begin)
        for route in (route for route in work.routes.all if route.stores[0].has_layout):
            if route.address in texts:
                self._run(align, work, route)
            else:
                self.log.set(arranged(route.address), None)
        self._mend(work, [FILES, LOG], lambda *_: None)
        self._run(self._finish, work)

    def _run(self, step: Callable[..., T], *arguments: object) -> T:
        return self.home.database.run(functools.partial(step, *arguments))

    def _begin(self) -> Work:
        work = Work(self.home, self.caller)
        work.routes.unusable = self._unusable
        return work

    def _look(self) -> Work:
        began, work = time.monotonic(), self._begin()
        self._unusable.clear()
        behind = [route for route in work.routes.all if not all(map(_is_current, route.stores))]
        self.next_look = time.monotonic() + _LOOKING_SHARE * (time.monotonic() - began)
        for route in behind:
            try:
                with self.home.stores.locked(route.stores):
                    pass
            except Busy:
                raise
            except StorageError as error:  # one file that cannot be read must not stop the rest
                self._unusable.add(route.address)
                self.refusal, self.next_look = str(error), 0
        return work

    def _follow(self, work: Work) -> None:
        if work.follower.is_behind():
            with work.mender.caught_up():
                pass

    def _survey(self, work: Work, progress: Progress) -> None:
        def compare(route: Route) -> None:
            with work.mender.caught_up(route.stores):
                self.log.together(lambda: survey.of(route))

        survey, done = Survey(self.home.journal, work.packer), self.ledger.surveyed()
        usable = (route for route in work.routes.all if work.routes.at(route.address))
        due = [r for r in usable if done[r.address] != {s.place for s in r.stores}]
        if due:
            self.log.set(_LAYOUTS_AT, None)
        for number, route in enumerate(due):
            progress("Comparing", number, len(due))
            self._run(compare, route)

    def _replay(self, work: Work, progress: Progress) -> None:
        total, is_purged = self.log.count_unfolded(), False
        self.log.set(_REPLAYING, 1)
        for number, (serial, parcel) in enumerate(self.log.unfolded()):
            progress("Applying", number, total)
            self._run(work.mender.replay, serial, parcel)
            is_purged |= bool(parcel.trace)
        if is_purged:  # a purged parcel no longer says all that it did
            self.ledger.survey_again()
        self.log.set(_REPLAYING, None)

    def _mend(self, work: Work, trusts: list[str], progress: Progress) -> None:
        for attempt in range(1, _TRIES + 1):
            total, last, done = sum(map(self.ledger.count_doubts, trusts)), 0, 0
            if not total:
                return
            while done < total and (doubts := self.ledger.doubts(trusts, last, PAGE)):
                progress("Checking", done, total)
                self._run(work.mender.mend, doubts.values(), attempt == _TRIES)
                last, done = max(doubts), done + len(doubts)

    def _finish(self, work: Work) -> None:
        self._follow(work)
        conflicts.update(self.home.journal, work.routes, work.packer)
        self.log.set(DUE, None)
        self.refusal = work.mender.refusal or self.refusal


def _is_current(store: Store) -> bool:
    store.distrust()
    return store.is_current()


def _layouts(routes: Routes) -> dict[str, str | None]:
    stores = {route.address: route.stores[0] for route in routes.all}
    return {at: digest_of(store.layout()) for at, store in stores.items() if store.has_layout}
