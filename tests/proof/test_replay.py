"""Whatever was done to a home, its journal makes the same of an empty one."""

import contextlib
import itertools
import random
import re

import pytest

from merkwerk import Relation
from merkwerk.errors import Conflict
from merkwerk.stores.notes.drafts import Draft
from merkwerk.transfer.importing import import_path
from proof import facts
from proof.facts import GRAPH, PROFILES, VAULT
from support.graphs import entity, records_in, relation, write_graph

NAMES = ["Ada", "Bo", "Çem", "Dov"]
COMMENT = "<!-- Only this copy has this line. -->\n\n"


class Life:
    """Each method that starts with `do_` is one thing that a person or an assistant may do."""

    def __init__(self, folder, seed):
        self.folder, self.chance = folder, random.Random(seed)
        facts.prepare(folder)
        self.clients = [facts.open_memory(folder, name) for name in ("claude", "codex")]
        self.memory, self._numbers = self.clients[0], itertools.count()
        facts.indexed(self.memory)  # what a store holds at first sight is no change

    def step(self):
        self.memory = self.pick(self.clients)
        name = self.pick([name for name in dir(self) if name.startswith("do_")] + ["do_undo"] * 3)
        with contextlib.suppress(NothingThere):
            getattr(self, name)()
        for memory in self.clients:
            facts.indexed(memory)
        return name

    def pick(self, choices):
        if not (choices := list(choices)):
            raise NothingThere
        return self.chance.choice(choices)

    def text(self):
        return f"fact {next(self._numbers)} end"

    def blocks(self, targets=PROFILES):
        rows = [fact for target in targets for fact in self.memory.profile.blocks(target).rows]
        return rows + self.memory.pinned()

    def entities(self):
        return self.memory.graph.read_graph().entities

    def notes(self):
        return sorted(facts.active_notes(self.memory), key=lambda note: note.body)

    def match(self):
        observations = [text for found in self.entities() for text in found.observations]
        refs = [fact.ref for fact in self.blocks()] + [note.id for note in self.notes()]
        return self.pick(observations + refs)

    def reworded(self, text):
        """The text of a profile file after one edit of the kinds that people make."""
        lines = text.splitlines(keepends=True)
        blocks = [n for n, line in enumerate(lines) if "fact" in line]
        headings = [n for n, line in enumerate(lines) if line.startswith("## ")]
        match self.pick(["section", "section", "rename", "move", "reword", "delete", "unhead"]):
            case "section":
                lines.append(f"\n## Topic {next(self._numbers)}\n\n- {self.text()}\n")
            case "rename":
                lines[self.pick(headings)] = f"## Topic {next(self._numbers)}\n"
            case "move":
                line = lines.pop(self.pick(blocks))
                lines.insert(self.chance.randint(0, len(lines)), line)
            case "reword":
                lines[self.pick(blocks)] = f"- {self.text()}\n"
            case "delete":
                del lines[self.pick(blocks)]
            case "unhead":
                del lines[self.pick(headings)]
        return "".join(lines)

    def do_remember(self):
        self.memory.remember(self.text(), target=self.pick(PROFILES))

    def do_remember_pinned(self):
        self.memory.remember(self.text(), pinned=True)

    def do_observe(self):
        self.memory.remember(self.text(), about=self.pick(NAMES))

    def do_pin_or_unpin(self):
        fact = self.pick(self.blocks(["memory"]))
        self.memory.profile.pin(fact.ref, not fact.pinned)

    def do_revise(self):
        self.memory.revise(self.match(), self.text())

    def do_forget(self):
        self.memory.forget(self.match())

    def do_undo(self):
        with contextlib.suppress(Conflict):
            self.memory.undo(self.pick(self.memory.changes()[-4:]).change.id)

    def do_rename_or_merge(self):
        names = [found.name for found in self.entities()]
        name = self.pick(names)
        other = self.pick(other for other in NAMES if other != name)
        (self.memory.graph.merge if other in names else self.memory.graph.rename)(name, other)

    def do_retype(self):
        self.memory.graph.retype(self.pick(self.entities()).name, self.pick(["person", "place"]))

    def do_delete_entity(self):
        self.memory.graph.delete_entities([self.pick(NAMES)])

    def do_relate(self):
        self.memory.graph.create_relations([Relation(self.pick(NAMES), self.pick(NAMES), "knows")])

    def do_change_relation(self):
        old = self.pick(self.memory.graph.read_graph().relations).triple
        self.memory.graph.relate(old[0], old, self.pick([None, (*old[:2], "likes")]))

    def do_save_note(self):
        facts.save_note(self.memory, self.text())

    def do_edit_note(self):
        draft = Draft("New title", self.text(), tags=["edited"])
        self.memory.notes.edit(self.pick(self.notes()).id, "", "", draft)

    def do_import(self):
        source = self.folder / f"export-{next(self._numbers)}"
        (source / "memory").mkdir(parents=True)
        (source / "merkwerk-export.json").write_text('{"format": 1}')
        (source / "memory/MEMORY.md").write_text(f"## {self.pick(NAMES)}\n\n- {self.text()}\n")
        write_graph(source / "memory.jsonl", entity(self.pick(NAMES), self.text()))
        assert import_path(self.memory, source).change

    def do_save_whole_file(self):
        whole = self.memory.profile.whole(target := self.pick(PROFILES))
        self.memory.profile.save(target, self.reworded(whole.text), whole.digest)

    def do_edit_profile_by_hand(self):
        path = self.folder / self.pick(PROFILES.values())
        path.write_text(self.reworded(path.read_text() if path.exists() else ""))

    do_edit_profile_by_hand_again = do_edit_profile_by_hand

    def do_edit_graph_by_hand(self):
        path, name = self.folder / GRAPH, self.pick(NAMES)
        records = records_in(path) if path.exists() else []
        kept = [record for record in records if self.chance.random() < 0.8]
        write_graph(path, *kept, entity(name, self.text()), relation(name, "Ada", "met"))

    def do_edit_note_by_hand(self):
        path = self.folder / VAULT / f"notes/{self.pick(self.notes()).id}.md"
        if self.pick([True, False]):
            path.write_text(re.sub(r"fact \d+ end", self.text(), path.read_text()))
        else:
            path.unlink()


class NothingThere(Exception):
    """The home has nothing yet that the step could work on."""


def content(memory):
    items = facts.indexed(memory)
    notes = facts.active_notes(memory)  # a copy retires a note whose file was deleted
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
    life, folder, serial = Life(tmp_path / "first", seed), tmp_path / "copy", 0
    facts.prepare(folder)
    for path in PROFILES.values() if other_bytes else ():
        (folder / path).write_text(COMMENT)
    with life.clients[0] as first, life.clients[1], facts.open_memory(folder, "sync") as copy:
        for number in range(60):
            done = life.step()
            for entry in first.changes(serial):
                copy.replay(entry)
                serial = entry.serial
            assert content(copy) == content(first), (number, done)
        wanted, journal = content(first), copy.changes()
        assert not any(copy.replay(entry) for entry in first.changes())
        assert (content(copy), copy.changes()) == (wanted, journal)
    for path in PROFILES.values() if other_bytes else ():
        assert COMMENT.strip() in (folder / path).read_text()
    for home in (life.folder, folder):
        facts.delete_database(home, ["index.db"])
        with facts.open_memory(home) as rebuilt:
            assert content(rebuilt) == wanted
