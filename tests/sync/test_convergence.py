"""Whatever happens to three devices and their server, all end the same, and nothing is lost."""

import contextlib
import itertools
import random
import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from merkwerk import items
from merkwerk.errors import BadInput, Conflict, NotFound
from merkwerk.storage.database import Database
from merkwerk.stores.notes.drafts import Draft
from merkwerk.sync.copy import Copy
from merkwerk.sync.remote import Unreachable
from merkwerk.transfer.backup import back_up, restore
from proof import facts
from proof.life import Life, NothingThere
from support import faults

FACT = re.compile(r"fact \d+ end")
BESIDE = re.compile(r"mem_\w+-[0-9a-f]{8}")


class Day(Life):
    def do_remember_for_the_project(self):
        self.memory.remember(self.text(), target="project", project="shop")

    def do_replace(self):
        self.memory.remember(self.text(), replaces=self.pick(self.blocks()).ref)

    def do_save_note(self):
        scope = self.pick(["project", "user"])
        self.memory.save_note(Draft("Title", self.text(), scope=scope), "shop")

    def do_reword_a_note_in_place(self):
        path = self.pick(sorted(self.folder.glob("user/.ecc/memory/*/*.md"))[:3])
        path.write_text(FACT.sub(self.text(), path.read_text()))


class Run:
    def __init__(self, world, seed, monkeypatch):
        self.world, self.chance, self.patch = world, random.Random(seed), monkeypatch
        self.numbers, self.backup = itertools.count(), None
        self.written, self.taken, self.renewed, self.purged = set(), set(), set(), set()
        for name in ("laptop", "desktop", "tablet"):
            machine = world.machine(name)
            machine.clone()
            machine.profile.write_text(f"# Memory\n\n- fact {next(self.numbers)} end\n")
            machine.do("remember", f"fact {next(self.numbers)} end", target="project")
            self.written |= self.said(machine.content())
            world.join(machine)
        self.machines = [world.server, *world.devices]

    def said(self, rows):
        return {text for row in rows for text in FACT.findall(row[-1])}

    def step(self):
        kinds = {self.act: 60, self.sync: 22, self.lose_a_message: 8, self.kill: 5, self.purge: 1}
        kinds |= {self.back_up: 1, self.restore: 1, self.lose_a_database: 1, self.lose_the_index: 1}
        self.chance.choices([*kinds], [*kinds.values()])[0]()

    def device(self):
        return self.chance.choice(self.world.devices)

    def act(self):
        machine, offset = self.chance.choice(self.machines), self.chance.choice([0, 0, -900, 400])

        class Wrong(datetime):
            @classmethod
            def now(cls, zone=UTC):
                return datetime.now(zone) + timedelta(days=offset)

        before = machine.content()
        with self.patch.context() as patch, machine.open() as memory:
            patch.setattr(items, "datetime", Wrong)
            with contextlib.suppress(BadInput, Conflict, NotFound, NothingThere):
                Day(machine.folder, self.chance, self.numbers).act(memory)
        for source in machine.folder.glob("export-*"):
            shutil.rmtree(source)
        after = machine.content()
        come = self.said(after - before)
        self.renewed |= come & self.written
        self.written |= come
        self.taken |= self.said(before - after)

    def sync(self, device=None):
        (device or self.device()).sync(accept_removals=self.chance.random() < 0.5)

    def lose_a_message(self):
        countdown, arrives = itertools.count(self.chance.randrange(4), -1), self.chance.randrange(2)

        def network(_, send):
            if next(countdown):
                return send()
            if arrives:
                send()
            raise Unreachable("Lost.")

        with self.patch.context() as patch, contextlib.suppress(Unreachable):
            patch.setattr(self.world, "network", network)
            self.sync()

    def kill(self):
        """The device or the server, at a statement or at a call that writes a file."""
        device, at_a_file = self.device(), self.chance.randrange(2)
        countdown, execute = itertools.count(self.chance.randrange(1200), -1), Database.execute

        def work():
            if not at_a_file:
                Database.execute = lambda *sent: execute(*sent) if next(countdown) else faults.die()
            device.sync()

        faults.killed_at(self.chance.randrange(40) if at_a_file else -1, work)

    def purge(self):
        machine = self.chance.choice(self.machines)
        if texts := sorted(self.said(machine.content())):
            self.purged.add(text := self.chance.choice(texts))
            # A note goes whole, and a block with all its lines.
            before = machine.content()
            machine.do("purge", text)
            self.taken |= self.said(before - machine.content())

    def back_up(self):
        self.backup = self.world.folder / f"backup-{next(self.numbers)}.zip"
        with self.world.server.open() as memory:
            back_up(memory.home, self.backup)

    def restore(self):
        """What no device has fetched would be lost with the server, so one has fetched it."""
        if self.backup:
            self.accept_on_the_server()
            self.sync()
            with self.world.server.open() as memory:
                shutil.rmtree(restore(memory.home, self.backup).kept_in)
            shutil.rmtree(self.world.server.home / "from-outside", ignore_errors=True)
            # The user's vault lies outside the home, so its newer notes count as written again.
            for path in self.world.server.folder.glob("user/.ecc/memory/*/*.md"):
                self.renewed.update(FACT.findall(path.read_text()))

    def lose_a_database(self):
        (device := self.device()).sync(accept_removals=True)
        facts.delete_database(device.folder)
        device.sync()

    def lose_the_index(self):
        facts.delete_database(self.chance.choice(self.machines).folder, ["index.db"])

    def accept_on_the_server(self):
        with self.world.server.open() as memory, (copy := Copy(memory.home)).held():
            copy.accept_removals()

    def check(self):
        self.accept_on_the_server()
        for device in self.world.devices:
            device.sync(accept_removals=True)
        self.world.settle()
        there = self.said(self.world.server.content())
        assert self.written - self.taken - self.purged - there == set(), "lost"
        # The losing text of a note is kept beside it by whoever first sees both.
        beside = self.said(row for row in self.world.server.content() if BESIDE.fullmatch(row[1]))
        assert (there & self.taken) - self.renewed - beside == set(), "come back"
        for machine, text in itertools.product(self.machines, self.purged):
            assert machine.files_holding(text) == [], text
        assert len({machine.profile.read_text() for machine in self.machines}) == 1
        assert len({device.counts().conflicts for device in self.world.devices}) == 1


@pytest.mark.parametrize(
    ("seed", "steps"),
    [
        *((seed, 70) for seed in range(2)),
        *(pytest.param(seed, 250, marks=pytest.mark.long) for seed in range(100, 140)),
    ],
)
def test_all_end_with_the_same_items_and_every_write(world, monkeypatch, seed, steps):
    run = Run(world, seed, monkeypatch)
    for number in range(1, steps + 1):
        run.step()
        if number % 125 == 0 or number == steps:
            run.check()
