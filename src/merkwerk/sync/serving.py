"""The server's side of a round. It alone gives parcels their order."""

import contextlib
import hmac
import json
import logging
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from merkwerk.access.link import Link
from merkwerk.caller import OWNER, Caller
from merkwerk.errors import BadInput, Conflict, MerkwerkError, NotAllowed, NotFound, StorageError
from merkwerk.journal.changes import Edit
from merkwerk.journal.log import Head
from merkwerk.journal.parcels import Parcel
from merkwerk.memory.home import Home
from merkwerk.spaces.folders import Label
from merkwerk.spaces.hosting import Hosting
from merkwerk.sync import checking
from merkwerk.sync.copy import Copy
from merkwerk.sync.protocol import (
    VERSION,
    Ask,
    Digests,
    Exchanged,
    InSpace,
    Kept,
    Message,
    Pull,
    Push,
    State,
    States,
    Texts,
    refusal,
)
from merkwerk.sync.routes import OF_A_PERSON
from merkwerk.text import compact_json, fingerprint

log = logging.getLogger(__name__)

T = TypeVar("T")
M = TypeVar("M", bound=Message)

_STATUSES = {BadInput: 400, NotAllowed: 403, NotFound: 404}
_PAGE_BYTES = 1024 * 1024
_PATIENCE_SECONDS = 30


class Server:
    """It answers the steps of a round, for the caller of a sync token."""

    def __init__(self, hosting: Hosting) -> None:
        self._hosting = hosting
        self._next_looks = weakref.WeakKeyDictionary[Home, float]()
        self.steps: dict[str, tuple[type[Message], Callable[[Caller, Any], Message]]] = {
            "states": (Ask, self.states),
            "pull": (Pull, partial(self._in_named, _Space.pull)),
            "push": (Push, partial(self._in_named, _Space.push)),
            "layouts": (Digests, partial(self._in_named, _Space.layouts)),
            "kept": (Pull, self.kept),
        }

    def answer(self, caller: Caller, step: str, body: bytes) -> tuple[int, str]:
        """Answer one request with its HTTP status and its JSON."""
        kind, take = self.steps[step]
        try:
            return 200, compact_json(take(caller, _parsed(body, kind)).model_dump())
        except StorageError as error:
            return 503, refusal(_told(error, caller), error.code)
        except MerkwerkError as error:
            return _STATUSES.get(type(error), 409), refusal(str(error), error.code)

    def states(self, caller: Caller, asked: Ask) -> States:
        spaces = []
        for name in [None] * caller.reaches_private + caller.spaces:
            try:
                spaces.append(self._in(caller, name, lambda space: space.settled(asked.look)))
            except StorageError as error:  # one space's trouble must not stop the others
                spaces.append(State(name=name, id="", read_only=True, trouble=_told(error, caller)))
        return States(person=caller.person, spaces=spaces)

    def kept(self, caller: Caller, asked: Pull) -> Kept:
        """Only a former member knows a space's id and chain, so nobody else learns anything."""
        with contextlib.suppress(MerkwerkError):
            if asked.space not in (None, OWNER):
                with self._hosting.open_one(caller.inside(asked.space or "")) as memory:
                    head = memory.home.journal.log.head(asked.position)
                    key = fingerprint(Label.at(memory.home.settings.home).id)
                return Kept(is_kept=(key, *head) == (asked.id, asked.position, asked.chain))
        return Kept(is_kept=False)

    def _in_named(self, step: Callable[["_Space", Any], M], caller: Caller, asked: InSpace) -> M:
        def take(space: _Space) -> M:
            if asked.id != space.id:
                raise Conflict("That space has been made anew meanwhile. Try again.")
            return step(space, asked)

        return self._in(caller, asked.space, take)

    def _in(self, caller: Caller, name: str | None, work: Callable[["_Space"], T]) -> T:
        caller = caller.bound_to(caller.person if name is None else name)
        caller.require("past", "upkeep")
        caller.require_whole()
        with self._hosting.open_one(caller) as memory:
            home = memory.home
            space = _Space(copy := Copy(home, caller.space), caller)
            if home.settings.is_cache:  # there, all who work on the log do so in one operation
                return home.database.run(lambda: work(space))
            if Link.of(home.settings.home):
                raise NotAllowed("That home has itself joined a server. Join that one instead.")
            copy.next_look = self._next_looks.get(home, 0)
            with copy.held(_PATIENCE_SECONDS):
                result = work(space)
            self._next_looks[home] = copy.next_look
            return result


def _parsed(body: bytes, kind: type[Message]) -> Message:
    try:
        data = json.loads(body)
        if data["protocol"] != VERSION:
            raise BadInput(f"This server speaks version {VERSION} of sync.", "protocol")
        return kind.model_validate(data)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise BadInput("The request is no message of sync.") from None


def _told(error: StorageError, caller: Caller) -> str:
    """The reason may hold paths, which are for the owner alone."""
    log.warning("%s", error)
    return str(error) if caller.person == OWNER else "The server cannot use that space right now."


class _Space:
    def __init__(self, copy: Copy, caller: Caller) -> None:
        self.copy, self.caller = copy, caller
        self._secret = Label.at(copy.home.settings.home).id
        self.id = fingerprint(self._secret)

    def pull(self, asked: Pull) -> Exchanged:
        state, log = self.settled(), self.copy.log
        fits = log.head(asked.position) == (asked.position, asked.chain)
        bodies = log.after(asked.position, _PAGE_BYTES).values() if fits else ()
        return Exchanged(fits=fits, state=state, parcels=[*map(self.sealed, bodies)])

    def push(self, asked: Push) -> Exchanged:
        """Take a device's parcels if it has the log's head.

        The server's own newest changes go after them, or a busy server would never take a push.
        """
        self.caller.require("write")
        parcels, log = [self.admitted(data) for data in asked.parcels], self.copy.log
        with self.copy.home.stores.keeper.committing():
            if fits := log.head() == Head(asked.position, asked.chain):
                ids = {parcel.id for parcel in parcels}
                if len(ids) < len(parcels) or any(map(log.is_placed, ids)):
                    raise BadInput("A change was sent that the log already has.")
                log.receive(parcels)
        return Exchanged(fits=fits, state=self.settled())

    def layouts(self, asked: Digests) -> Texts:
        return Texts(texts=self.copy.layouts_unlike(asked.digests))

    def settled(self, look: bool = False) -> State:
        copy = self.copy
        if not copy.home.settings.is_cache:
            copy.settle(look)
            copy.log.place(copy.log.unsent())
        elif copy.log.unsent():
            with copy.home.stores.keeper.committing():  # only the database gives them an order
                pass
        position, chain = copy.log.head()
        return State(
            name=self.caller.space,
            id=self.id,
            read_only=self.caller.read_only,
            position=position,
            chain=chain,
            digest=copy.ledger.digest(),
            layouts=copy.layouts_digest(),
            held=copy.held_items(),
        )

    def sealed(self, body: str) -> object:
        """With the seals, a member's device can bring others' changes back to a restored server."""
        if self.caller.is_member:
            parcel = Parcel.load(body)
            if trace := parcel.trace:  # its own, which outlives a later purge of the parcel
                parcel.trace = replace(trace, seal=self._seal(repr(replace(trace, seal=""))))
            body = replace(parcel, seal=self._seal(parcel.dump())).dump()
        return json.loads(body)

    def admitted(self, data: object) -> Parcel:
        parcel, caller = checking.read(data), self.caller
        seal, parcel.seal, trace = parcel.seal, "", parcel.trace
        is_trusted = not caller.is_member or self._is_sealed(parcel.dump(), seal)
        checking.require_harmless(parcel, is_shared=not is_trusted)
        if is_trusted:
            return parcel
        if not {address.partition(":")[0] for address, _ in parcel.edits}.isdisjoint(OF_A_PERSON):
            raise BadInput("A shared space has no USER.md and no user notes.")
        if trace and not self._is_sealed(repr(replace(trace, seal="")), trace.seal):
            raise NotAllowed("Only the server's operator can purge a shared space.")
        change = parcel.change
        identity = change.identity if caller.may_undo(change.identity) else caller.identity
        parcel.change = replace(change, by=self._signed(change.by), identity=identity)
        parcel.edits = [(address, self._with_signature(edit)) for address, edit in parcel.edits]
        return parcel

    def _signed(self, author: str) -> str:
        """Nobody writes in another member's name."""
        own = f"{self.caller.person}/"
        return author if f"{author}/".startswith(own) else own + author

    def _with_signature(self, edit: Edit) -> Edit:
        if not (by := edit.now.get("by")):
            return edit
        return replace(edit, detail=edit.detail | {"now": edit.now | {"by": self._signed(by)}})

    def _seal(self, text: str) -> str:
        return hmac.new(self._secret.encode(), text.encode(), "sha256").hexdigest()[:32]

    def _is_sealed(self, text: str, seal: str) -> bool:
        return hmac.compare_digest(seal.encode(), self._seal(text).encode())
