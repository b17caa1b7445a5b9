"""Carrying out here the purges that were made on other machines."""

import functools
import secrets
from collections.abc import Collection

from merkwerk.access.link import backups_in
from merkwerk.caller import Caller
from merkwerk.erasing import Needle
from merkwerk.errors import StorageError
from merkwerk.journal import purging
from merkwerk.journal.changes import Change
from merkwerk.journal.journal import BY_SYNC, EVERYWHERE
from merkwerk.journal.log import BEGUN, DONE, JOINED, UNSIFTED, Log
from merkwerk.journal.traces import Seeker
from merkwerk.memory.home import Home
from merkwerk.memory.purge import erase, show_everything
from merkwerk.stores.protocol import Store

_UNSCRUBBED = "unscrubbed"


def finish(home: Home, caller: Caller, travelling: Collection[Store]) -> None:
    """Carry out the purges that have come or were cut short. A round does this first."""
    log = home.journal.log
    if not (open_purges := [own for own in log.purges() if own.stage != DONE]):
        return
    seeker, is_joining = Seeker(own.trace for own in open_purges), not log.get(JOINED)
    show_everything(home, caller, seeker)
    for change, trace, stage, position in open_purges:
        # After a kill, the text may be left only in the databases' free pages.
        needle = seeker.found().get(trace) or (stage == BEGUN and Needle(secrets.token_hex(16)))
        is_repeat = log.was_done_here(change)
        # With only the database lost, whatever has the text now was written afterwards.
        if needle and not (is_repeat and home.journal.is_loss(EVERYWHERE)):
            log.note_purge(change, trace, BEGUN)
            only = travelling if is_repeat or is_joining else None
            if is_joining and not is_repeat and home.index.holds(needle):
                _tell_of_an_older_purge(home, change)
            failures, left = erase(home, caller, needle, change, position, only)
            if failures:
                raise StorageError(f"A purge cannot be finished. {' '.join(failures)}")
            if left and not any(purging.is_in(parcel, needle) for _, parcel in log.placed()):
                message = f"A purge from another machine is incomplete. {' '.join(left)}"
                home.journal.add_loss(BY_SYNC, message)
        log.note_purge(change, trace, DONE)


def _tell_of_an_older_purge(home: Home, purge: Change) -> None:
    """Tell the user of a purge from before joining, which may not have meant this home's text."""
    backups = "".join(f" {path} has it." for path in backups_in(home.settings.home)[-1:])
    message = (
        f"A text was purged on {purge.at[:10]}, before this home joined. All that held it here, "
        f"but for team notes, has been erased too.{backups}"
    )
    home.journal.add_loss(BY_SYNC, message)


def sift(log: Log) -> None:
    """Apply this home's unsent purges to the parcels that have come, which they will follow."""
    if not log.get(UNSIFTED):
        return
    if unsent := [own.trace for own in log.purges() if own.position is None]:
        seeker = Seeker(unsent)
        for _, parcel in log.placed():
            purging.is_in(parcel, seeker)
        for needle in seeker.found().values():
            log.set(_UNSCRUBBED, 1)
            log.together(functools.partial(purging.erase_parcels, log, needle, log.placed()))
    if log.get(_UNSCRUBBED):
        log.database.run(log.database.scrub)
    log.set(_UNSCRUBBED, None)
    log.set(UNSIFTED, None)
