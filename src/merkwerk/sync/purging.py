"""Carrying out here the purges that were made on other machines."""

import functools
import secrets

from merkwerk.caller import Caller
from merkwerk.erasing import Needle
from merkwerk.errors import StorageError
from merkwerk.journal import purging
from merkwerk.journal.journal import EVERYWHERE
from merkwerk.journal.log import BEGUN, DONE, UNSIFTED, Log
from merkwerk.journal.traces import Seeker
from merkwerk.memory.home import Home
from merkwerk.memory.purge import erase, show_everything

_UNSCRUBBED = "unscrubbed"


def finish(home: Home, caller: Caller) -> None:
    """Those that have come, and any that was cut short. It goes before all else in a round."""
    log = home.journal.log
    if not (open_purges := [own for own in log.purges() if own.stage != DONE]):
        return
    seeker = Seeker(own.trace for own in open_purges)
    show_everything(home, caller, seeker)
    for change, trace, stage, position in open_purges:
        # After a kill, the text may be left only in the databases' free pages.
        needle = seeker.found().get(trace) or (stage == BEGUN and Needle(secrets.token_hex(16)))
        if needle:
            log.note_purge(change, trace, BEGUN)
            failures, left = erase(home, caller, needle, change, position)
            if failures:
                raise StorageError(f"A purge cannot be finished. {' '.join(failures)}")
            if left and not any(purging.is_in(parcel, needle) for _, parcel in log.placed()):
                message = f"A purge from another machine is incomplete. {' '.join(left)}"
                home.journal.add_loss(EVERYWHERE, message)
        log.note_purge(change, trace, DONE)


def sift(log: Log) -> None:
    """An own purge will stand after all that has come while it was unsent, so it covers that."""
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
