"""Erasing a text for good: first the files, then the databases, then a check of every byte."""

import contextlib
import itertools
from collections.abc import Collection, Iterator
from pathlib import Path

from merkwerk.access.link import backups_in
from merkwerk.caller import Caller
from merkwerk.erasing import Finding, Needle, Report, Step, deleting
from merkwerk.errors import MerkwerkError, NotAllowed
from merkwerk.journal import purging
from merkwerk.journal.changes import BY_FILE, Change
from merkwerk.journal.log import BEGUN, DONE
from merkwerk.journal.traces import Trace
from merkwerk.leftovers import leftovers
from merkwerk.memory.home import Home
from merkwerk.storage.locks import LOCK_TIMEOUT_SECONDS, holding
from merkwerk.stores.collection import Stores
from merkwerk.stores.protocol import Store


def purge(home: Home, caller: Caller, text: str, dry_run: bool) -> Report:
    """Erase a text from this home, but not from its spaces, which are homes of their own."""
    caller.require("write", "upkeep")
    caller.require_whole()
    if caller.is_member:
        raise NotAllowed("Only the server's operator can purge a shared space, on the server.")
    needle, log = Needle(text), home.journal.log
    report = Report([], backups=[*map(str, backups_in(home.settings.home))])
    for step in _all_steps(home, caller, needle):
        with _noting(report.left):
            report.found += step.find()
    if not dry_run:
        change, travels = Change.of(caller, "purge"), log.is_kept()
        with (
            home.stores.keeper.committing(whole=True),
            holding([log.lock()] * travels, LOCK_TIMEOUT_SECONDS, home.database.pause),
        ):
            if trace := travels and Trace.of(needle):
                log.note_purge(change, trace, BEGUN)
            failures, left = erase(home, caller, needle, change)
            if trace and not failures:
                log.note_purge(change, trace, DONE)
        report.change = change.id
        report.left += failures + left
    report.left = [needle.masked(line) for line in dict.fromkeys(report.left)]
    return report


def erase(
    home: Home,
    caller: Caller,
    needle: Needle,
    change: Change,
    position: int | None = None,
    only: Collection[Store] | None = None,
) -> tuple[list[str], list[str]]:
    """Returns what failed, and what still holds the text. `position` is that in the log."""
    stores = home.stores.everywhere(caller) if only is None else only
    steps = {store: list(store.erase(needle)) for store in stores}
    rest, failures = _beside_the_stores(home, needle, position), list[str]()
    for store, own in steps.items():
        with _noting(failures):
            _erase(home.stores, store, own, change)
    with _noting(failures):
        home.journal.record(change, [])
    for step in rest:
        with _noting(failures):
            step.erase()
    paths = [path for step in itertools.chain(*steps.values(), rest) for path in step.paths]
    left = leftovers(paths, home.settings.spaces_folder, needle)
    return [*map(needle.masked, failures)], [*map(needle.masked, left)]


def show_everything(home: Home, caller: Caller, needle: Needle) -> None:
    """Let the needle see all that a purge would look at."""
    for step in _all_steps(home, caller, needle):
        list(step.find())
    home.index.holds(needle)


def _all_steps(home: Home, caller: Caller, needle: Needle) -> list[Step]:
    own = (step for store in home.stores.everywhere(caller) for step in store.erase(needle))
    return [*own, *_beside_the_stores(home, needle, None)]


def _beside_the_stores(home: Home, needle: Needle, position: int | None) -> list[Step]:
    return [*home.conversations.erase(needle), *_databases(home, needle, position)]


@contextlib.contextmanager
def _noting(failures: list[str]) -> Iterator[None]:
    try:
        yield
    except (MerkwerkError, OSError) as error:
        failures.append(str(error))


def _erase(stores: Stores, store: Store, steps: list[Step], change: Change) -> None:
    # Review marks stay only for what is indexed, so a lost index must not hide a store.
    own = stores.of(Caller.owner(BY_FILE, None))
    is_ours = store in own or store.place in stores.journal.places(store.source)

    def catch_up(change: Change) -> None:
        store.distrust()
        with contextlib.suppress(MerkwerkError, OSError):  # then the index is made anew
            if store.is_indexed() or (is_ours and store.path.exists()):
                stores.catch_up(store, change)

    with stores.locked([store] if store.path.exists() else [], catch_up=False):
        catch_up(Change(BY_FILE, "edit"))  # earlier hand edits keep their place in history
        for step in steps:
            step.erase()
        catch_up(change)  # a replay needs what outlives an erased heading


def _databases(home: Home, needle: Needle, position: int | None) -> Iterator[Step]:
    index, journal, folder = home.index, home.journal, home.settings.home

    def erase() -> None:
        with home.stores.locked([]):
            marks = [item.mark for item in index.reviewable(index.all_shelves())]
            journal.database.run(lambda: purging.erase(journal.database, needle, marks, position))
            # From a file that is gone or could not be changed. Half a mirror would be a wrong one.
            if index.holds(needle):
                index.database.replace(None)
            with index.database.bulk(), index.database.writing():
                index.rebuild_terms()
            index.database.scrub()

    def find() -> list[Finding]:
        return journal.database.run(lambda: [*purging.find(journal.database, needle)])

    def damaged() -> list[Path]:
        return sorted([*folder.glob("*.db.corrupt-*"), *folder.glob("*/*.db.corrupt-*")])

    yield Step([folder], find, erase)
    # Always deleted, since the text may be there as stems. Last, since erasing may meet damage.
    kind = "damaged database, which cannot be searched"
    yield deleting([], damaged, lambda path: needle.finding(path, kind))
