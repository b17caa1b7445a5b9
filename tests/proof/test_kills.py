"""Writers that are killed at random moments, while others go on in the same home."""

import itertools
import json
import os
import random
import select
import signal
import time

import pytest

from merkwerk import Entity
from proof.facts import delete_database, in_files, open_memory, prepare, save_note, served
from support.faults import exit_code, in_child

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

WRITERS = 3


def write_until_killed(folder, number, pipe):
    """Reports each write before it begins and once it is acknowledged."""
    memory, chance, own = open_memory(folder), random.Random(number), []

    def report(state, fact):
        os.write(pipe, json.dumps([state, fact]).encode() + b"\n")

    for count in itertools.count():
        if own and chance.random() < 0.5:
            fact, ref = own.pop(chance.randrange(len(own)))
            report("unsure", fact)
            if fact[0] == "entity":
                memory.graph.delete_entities([ref])
            else:
                memory.forget(ref)
            report("deleted", fact)
            continue
        kind = chance.choice(["entity", "entity", "user", "memory", "note"])
        fact = kind, (ref := f"w{number}n{count}")
        report("unsure", fact)
        if kind == "entity":
            memory.graph.create_entities([Entity(ref, "thing")])
        elif kind == "note":
            ref = save_note(memory, ref).note.id
        else:
            ref = memory.remember(ref, target=kind).ref
        report("stored", fact)
        own.append((fact, ref))
        if chance.random() < 0.2:  # a large graph would wait for a pause that never comes
            memory.home.graph.checkpoint()


class Writer:
    def __init__(self, folder, number):
        reader, writer = os.pipe()
        self._child = in_child(lambda: write_until_killed(folder, number, writer))
        os.close(writer)
        self._pipe, self._reports = os.fdopen(reader, "rb", buffering=0), b""

    def fileno(self):
        return self._pipe.fileno()

    def listen(self):
        """Returns how many reports it has made."""
        self._reports += (more := self._pipe.read(65536))
        assert more, "a writer failed"
        return self._reports.count(b"\n")

    def kill(self):
        """Returns the last word on each of its facts."""
        os.kill(self._child, signal.SIGKILL)
        code = exit_code(self._child)
        with self._pipe:
            lines = (self._reports + self._pipe.read()).splitlines()
        return code, {tuple(fact): state for state, fact in map(json.loads, lines)}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    ("homes", "kills"), [(1, 15), pytest.param(10, 50, marks=pytest.mark.long)]
)
def test_kills_lose_no_acknowledged_write_and_bring_nothing_back(tmp_path, homes, kills, large):
    for home in range(homes):
        folder = tmp_path / str(home)
        prepare(folder, large)
        with open_memory(folder) as memory:  # so that no child spends its life on imports
            memory.forget(memory.remember("warm").ref)
            memory.forget(save_note(memory, "warm").note.id)
        states = kill_writers(folder, range(home * kills, (home + 1) * kills))
        stored = {fact for fact, state in states.items() if state == "stored"}
        unsure = {fact for fact, state in states.items() if state == "unsure"}
        print(f"{len(stored)} stored, {len(states) - len(stored | unsure)} deleted")
        assert stored
        assert "deleted" in states.values()
        with open_memory(folder) as memory:
            now = served(memory)
        assert now - unsure == stored
        assert in_files(folder) == now
        delete_database(folder)
        with open_memory(folder) as memory:
            assert served(memory) == now


def kill_writers(folder, numbers):
    chance, waiting, running, ends = random.Random(numbers[0]), list(numbers), [], []
    try:
        while waiting or running:
            while waiting and len(running) < WRITERS:
                running.append(Writer(folder, waiting.pop()))
            # Progress picks the victim, not the clock: a slow machine tests as much.
            ready = select.select(running, [], [], 60)[0]
            assert ready, "all writers hang"
            if ready[0].listen() > chance.randrange(2, 24):
                time.sleep(chance.random() * 0.008)
                running.remove(ready[0])
                ends.append(ready[0].kill())
    finally:
        ends += [writer.kill() for writer in running]
    assert [code for code, _ in ends] == [-signal.SIGKILL] * len(numbers)
    return {fact: state for _, states in ends for fact, state in states.items()}
