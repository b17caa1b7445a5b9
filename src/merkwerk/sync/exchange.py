"""A device's round in one space: pull, apply, push, and compare."""

import json
from dataclasses import dataclass
from typing import Any

from merkwerk.errors import Conflict, MerkwerkError
from merkwerk.journal.log import DUE, REFOLD
from merkwerk.sync import checking
from merkwerk.sync.copy import Copy, Progress
from merkwerk.sync.protocol import Digests, Exchanged, Pull, Push, State, Texts
from merkwerk.sync.remote import Remote, TooLarge

_PUSH_BYTES = 512 * 1024
_MOST_SETBACKS = 20
_MOST_FRESH_STARTS = 2
_ALIGNED = "aligned"


@dataclass
class Exchange:
    copy: Copy
    remote: Remote
    state: State
    """The server's, as of its last reply."""
    progress: Progress
    received: int = 0
    sent: int = 0
    fresh_starts: int = 0

    def run(self, look: bool) -> None:
        copy, has_aligned = self.copy, False
        for _ in range(_MOST_SETBACKS):
            self._pull()
            copy.settle(look, self.progress)
            look = False
            if copy.log.unsent() and self.state.read_only:
                return
            if not self._push() or copy.log.head() != self.state.head:
                continue
            if copy.ledger.digest() != self.state.digest:
                self._start_over()
            elif has_aligned or not self._align():
                return
            else:
                has_aligned = True
        raise Conflict("Other devices kept getting in first. Nothing is lost: try again.")

    def _pull(self) -> None:
        log = self.copy.log
        while (head := log.head()) != self.state.head:
            self.progress("Fetching", head.position, self.state.position)
            reply = self._ask("pull", Pull(**self._place()))
            if not reply.fits:
                self._start_over()
                continue
            parcels = [*map(checking.read, reply.parcels)]
            for parcel in parcels:
                checking.require_harmless(parcel, is_shared=False)
            ids = {parcel.id for parcel in parcels}
            is_stuck = not parcels and head != self.state.head
            if is_stuck or len(ids) < len(parcels) or any(map(log.is_placed, ids)):
                raise MerkwerkError("The server's log contradicts itself. Run doctor there.")
            log.receive(parcels)
            self.received += len(parcels)

    def _push(self) -> bool:
        """Send the unsent parcels. Returns False if the server's log has grown meanwhile."""
        log, size = self.copy.log, _PUSH_BYTES
        total, before = len(log.unsent()), self.sent
        while bodies := log.to_send(size):
            self.progress("Sending", self.sent - before, total)
            parcels = [json.loads(body) for body in bodies.values()]
            try:
                reply = self._ask("push", Push(**self._place(), parcels=parcels))
            except TooLarge as error:
                if len(bodies) == 1:
                    ((key, body),) = bodies.items()
                    waits = f"Change {key}, of {len(body) // 1000:,} kB, and all after it wait"
                    raise TooLarge(f"{error} {waits} until then, or until it is purged.") from None
                size = sum(map(len, bodies.values())) // 2
                continue
            if not reply.fits:
                return False
            log.place(bodies)
            self.sent += len(bodies)
            self._pull()
            if log.get(DUE):  # a purge among those would cover what is left to send
                self.copy.settle(progress=self.progress)
        return True

    def _start_over(self) -> None:
        """Fetch the whole log again. What it lacks is then unsent, so nothing is overwritten."""
        if self.fresh_starts == _MOST_FRESH_STARTS:
            raise MerkwerkError("This home and the server still differ after a whole comparison.")
        self.fresh_starts += 1

        def forget_the_order() -> None:
            self.copy.log.unplace()
            self.copy.log.set(REFOLD, 1)
            self.copy.log.set(DUE, 1)

        self.copy.log.together(forget_the_order)

    def _align(self) -> bool:
        """Give the files the server's layout, and return whether the server had to be asked.

        Files that cannot be made the same are not asked about again.
        """
        copy, state = self.copy, self.state
        if copy.log.get(_ALIGNED) == f"{state.layouts} {copy.layouts_digest()}":
            return False
        texts = {}
        if differs := state.layouts != copy.layouts_digest():
            asked = Digests(space=state.name, id=state.id, digests=copy.layouts())
            texts = self.remote.ask("layouts", asked, Texts).texts
        copy.align(texts, may_send=not state.read_only)
        copy.log.set(_ALIGNED, f"{state.layouts} {copy.layouts_digest()}")
        return differs

    def _place(self) -> dict[str, Any]:
        return {"space": self.state.name, "id": self.state.id, **self.copy.log.head()._asdict()}

    def _ask(self, step: str, message: Pull) -> Exchanged:
        reply = self.remote.ask(step, message, Exchanged)
        self.state = reply.state
        return reply
