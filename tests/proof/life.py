"""What people and assistants do to a home, in an order that a seed decides."""

import contextlib
import re

from merkwerk import Relation
from merkwerk.errors import Conflict
from merkwerk.stores.notes.drafts import Draft
from merkwerk.transfer.importing import import_path
from proof import facts
from proof.facts import GRAPH, PROFILES, VAULT
from support.graphs import entity, records_in, relation, write_graph

NAMES = ["Ada", "Bo", "Çem", "Dov"]


class Life:
    """Each method that starts with `do_` is one thing that a person or an assistant may do."""

    def __init__(self, folder, chance, numbers):
        self.folder, self.chance, self._numbers, self.memory = folder, chance, numbers, None

    def act(self, memory):
        """One of them, by chance. Returns its name."""
        self.memory = memory
        name = self.pick([name for name in dir(self) if name.startswith("do_")] + ["do_undo"] * 3)
        with contextlib.suppress(NothingThere):
            getattr(self, name)()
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
        if not path.exists():
            raise NothingThere
        if self.pick([True, False]):
            path.write_text(re.sub(r"fact \d+ end", self.text(), path.read_text()))
        else:
            path.unlink()


class NothingThere(Exception):
    """The home has nothing yet that the step could work on."""
