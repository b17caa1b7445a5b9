"""Every verb in every store, wherever that store can be, by every kind of caller.

What a caller may do must be seen from the other side: by the server of a device, or by another
replica. What it may not do must be refused, and change nothing.
"""

import contextlib
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pytest
from replicas.conftest import cluster, fleet  # noqa: F401
from sync.conftest import world  # noqa: F401

from merkwerk.caller import STORES
from merkwerk.errors import MerkwerkError
from merkwerk.memory import Memory
from merkwerk.replicas import moving
from merkwerk.spaces import operator
from merkwerk.spaces.folders import Folders
from merkwerk.stores.notes.drafts import Draft
from merkwerk.transfer import backup
from merkwerk.transfer.exporting import export
from merkwerk.transfer.importing import import_path
from support.sync import Machine


class AtHome:
    def __init__(self, request, folder):
        self.machine = with_project(Machine(folder / "machine"))

    def open(self):
        return self.machine.open("cli")

    def other_side(self):
        return self.open()

    def back_up(self, archive):
        with self.open() as memory:
            backup.back_up(memory.home, archive)

    def restore(self, archive):
        with self.open() as memory:
            backup.restore(memory.home, archive, memory.caller.project)


class InASpace(AtHome):
    def __init__(self, request, folder):
        super().__init__(request, folder)
        with self.machine.open() as memory:
            operator.add_space(memory.home, "team")
            self._caller = replace(memory.caller, name="cli")

    def open(self):
        return operator.open_space(Folders.of_server(self.machine.settings), "team", self._caller)

    def restore(self, archive):
        with self.machine.open() as memory:
            backup.restore_space(memory.home, archive, "team")


class OnADevice(AtHome):
    def __init__(self, request, folder):
        super().__init__(request, folder)
        self._world = request.getfixturevalue("world")
        self._world.join(self.machine)

    def other_side(self):
        self._world.settle()
        return self._world.server.open()


class OnReplicas(AtHome):
    def __init__(self, request, folder):
        super().__init__(request, folder)
        self._one, self._other = (request.getfixturevalue("fleet").local() for _ in range(2))
        moving.load(self._one.replica, self.machine.settings)

    def open(self):
        return self._one.open("cli")

    def other_side(self):
        return self._other.open()

    def back_up(self, archive):
        with moving.as_plain_home(self._one.replica, self.machine.settings) as home:
            backup.back_up(home, archive)

    def restore(self, archive):
        moving.restore(self._one.replica, self.machine.settings, archive, None)


def with_project(machine):
    machine.clone()
    machine.do("remember", "The project exists.", target="project")
    return machine


@dataclass(frozen=True)
class Who:
    name: str
    audience: str = "private"
    read_only: bool = False
    lacks_the_store: bool = False


OWNER = Who("owner")
CALLERS = [
    OWNER,
    Who("group", audience="shared"),
    Who("reader", read_only=True),
    Who("narrow", lacks_the_store=True),
]
CROSSINGS = [
    (store, host)
    for store in ("user", "memory", "graph", "notes", "project")
    for host in (AtHome, InASpace, OnADevice, OnReplicas)
    if not (host is InASpace and store in ("user", "project"))  # a shared space has neither
]


class Crossing:
    def __init__(self, store, host):
        self.store, self.host, self.last_seen = store, host, set()
        self.is_in_project = store in ("notes", "project") and not isinstance(host, InASpace)

    @contextlib.contextmanager
    def by(self, who):
        closed = {"memory" if self.store == "project" else self.store}
        stores = frozenset(STORES) - (closed if who.lacks_the_store else set())
        with self.host.open() as memory:
            memory = memory.within("shop", writing=True) if self.is_in_project else memory
            own = memory.caller
            caller = own.narrowed(who.audience, who.read_only, own.toolsets, stores)
            yield Memory.of(memory.home, replace(caller, name=who.name))

    def remember(self, memory, text):
        if self.store == "notes":
            return memory.notes.save(Draft(text, text, scope="project"))
        where = {"about": "Ada"} if self.store == "graph" else {"target": self.store}
        return memory.remember(text, **where)

    def ref(self, text):
        with self.by(OWNER) as memory:
            return next(f.ref for f in memory.recall(text, limit=99).items if f.text == text)

    def seen(self):
        with self.host.other_side() as memory:
            return kilns(memory.within("*") if self.is_in_project else memory)

    def attempt(self, who, is_allowed, act, comes=(), goes=()):
        before = self.last_seen
        outcome = contextlib.nullcontext() if is_allowed else pytest.raises(MerkwerkError)
        with outcome, self.by(who) as memory:
            act(memory)
        self.last_seen = self.seen()
        assert self.last_seen == ((before | {*comes}) - {*goes} if is_allowed else before)


def kilns(memory, **when):
    found = memory.recall("kiln", limit=99, budget=99_999, **when).items
    return {fact.text for fact in found if "kiln" in fact.text}


@pytest.fixture(params=CROSSINGS, ids=lambda pair: f"{pair[0]}-{pair[1].__name__}")
def crossing(request, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # only a power cut needs it
    store, host = request.param
    return Crossing(store, host(request, tmp_path))


def live(crossing, who, folder):
    """The owner does what the caller may not, so that each verb has something to act on."""
    reads = not who.lacks_the_store and (crossing.store, who.audience) != ("user", "shared")
    writes, is_private = reads and not who.read_only, who.audience == "private"
    old, new = (f"The kiln of the {who.name} is {state}." for state in ("cold", "glowing"))

    title = {"title": new} if crossing.store == "notes" else {}

    def step(is_allowed, act, **effect):
        crossing.attempt(who, is_allowed, act, **effect)
        if not is_allowed:
            crossing.attempt(OWNER, True, act, **effect)

    step(writes, lambda memory: crossing.remember(memory, old), comes=[old])
    then = datetime.now(UTC).isoformat()
    time.sleep(0.003)
    first = crossing.ref(old)
    step(writes, lambda memory: memory.revise(first, new, **title), comes=[new], goes=[old])
    with crossing.by(who) as memory:
        assert (new in kilns(memory)) == reads
        with contextlib.nullcontext() if is_private else pytest.raises(MerkwerkError):
            assert kilns(memory, as_of=then) & {old, new} == ({old} if reads else set())
    changes, second = [], crossing.ref(new)
    step(writes, lambda memory: changes.append(memory.forget(second).change), goes=[new])
    step(writes, lambda memory: memory.undo(changes[0]), comes=[new])

    with crossing.by(who) as memory, contextlib.suppress(MerkwerkError):
        export(memory, folder / "theirs")
    files = (path for path in (folder / "theirs").rglob("*") if path.is_file())
    assert any(new.encode() in path.read_bytes() for path in files) == (reads and is_private)
    with crossing.by(OWNER) as memory:
        export(memory, folder / "all")
    step(who == OWNER, lambda memory: memory.purge(f"of the {who.name}"), goes=[new])
    with crossing.by(OWNER) as memory:
        assert old not in kilns(memory, as_of=then)
    step(who == OWNER, lambda memory: import_path(memory, folder / "all"), comes=[new])


def test_every_verb(crossing, tmp_path):
    for who in CALLERS:
        live(crossing, who, tmp_path / who.name)
    before, text = crossing.seen(), "A later kiln."
    crossing.host.back_up(archive := tmp_path / "backup.zip")
    crossing.attempt(OWNER, True, lambda memory: crossing.remember(memory, text), comes=[text])
    crossing.host.restore(archive)
    # A device catches up with its server, and a project's notes are only ever added to.
    stays = isinstance(crossing.host, OnADevice) or (
        crossing.store == "notes" and type(crossing.host) is AtHome
    )
    assert crossing.seen() == before | ({text} if stays else set())
