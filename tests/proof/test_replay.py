"""Whatever was done to a home, its journal makes the same of an empty one."""

import itertools
import random

import pytest

from proof import facts
from proof.facts import PROFILES
from proof.life import Life

COMMENT = "<!-- Only this copy has this line. -->\n\n"


def content(memory, other_bytes=False):
    items = facts.indexed(memory)
    if other_bytes:  # `## Notes` names nobody, so like spacing it reaches only an exact copy
        rows = ((*row[:3], row[3].replace("Notes", "").strip(), *row[4:]) for row in items)
        items = sorted(rows, key=repr)
    notes = facts.active_notes(memory)
    relations = sorted(found.triple for found in memory.graph.read_graph().relations)
    return items, relations, sorted(notes, key=lambda note: note.id)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.long) for n in range(4, 40))]
)
@pytest.mark.parametrize("other_bytes", [False, True])
def test_replaying_the_journal_gives_the_same_items_headings_and_authors(
    tmp_path, monkeypatch, seed, other_bytes
):
    monkeypatch.setattr("os.fsync", lambda _: None)  # only a power cut needs it
    life = Life(tmp_path / "first", random.Random(seed), itertools.count())
    folder, serial = tmp_path / "copy", 0
    facts.prepare(folder)
    facts.prepare(life.folder)
    clients = [facts.open_memory(life.folder, name) for name in ("claude", "codex")]
    facts.indexed(clients[0])  # what a store holds at first sight is no change
    for path in PROFILES.values() if other_bytes else ():
        (folder / path).write_text(COMMENT)
    with clients[0] as first, clients[1], facts.open_memory(folder, "sync") as copy:
        for number in range(60):
            done = life.act(life.pick(clients))
            for memory in clients:
                facts.indexed(memory)
            for entry in first.changes(serial):
                copy.replay(entry)
                serial = entry.serial
            assert content(copy, other_bytes) == content(first, other_bytes), (number, done)
        wanted, journal = {life.folder: content(first), folder: content(copy)}, copy.changes()
        assert not any(copy.replay(entry) for entry in first.changes())
        assert (content(copy), copy.changes()) == (wanted[folder], journal)
    for path in PROFILES.values() if other_bytes else ():
        assert COMMENT.strip() in (folder / path).read_text()
    for home, held in wanted.items():
        facts.delete_database(home, ["index.db"])
        with facts.open_memory(home) as rebuilt:
            assert content(rebuilt) == held
