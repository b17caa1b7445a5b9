"""Any order of writes, undos, hand edits and restarts leaves what a set of facts predicts."""

import itertools
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from merkwerk import Relation
from merkwerk.errors import Conflict, NotFound
from proof import facts
from proof.facts import GRAPH, PROFILES, VAULT
from support.graphs import entity, records_in, write_graph

names = st.sampled_from(["Ada", "Bo", "Çem"])
targets = st.sampled_from(list(PROFILES))
picks = st.integers(0, 50)


class Stores(RuleBasedStateMachine):
    def __init__(self, parent):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self.memory = facts.open_memory(self.folder)
        self.model, self.changes, self.lost_changes = set(), [], []
        self.undoing = {}
        """By change, the undo that took it back."""
        self.texts = (f"fact {number} end" for number in itertools.count())

    @initialize(large=st.booleans())
    def prepare(self, large):
        facts.prepare(self.folder, large)

    def expect(self, change, added=(), removed=()):
        new = self.model - set(removed) | set(added)
        assert bool(change) == (new != self.model)
        if change:
            self.changes.append((change, new - self.model, self.model - new))
        self.model = new

    def stands(self, change):
        return change not in self.undoing or not self.stands(self.undoing[change])

    def statements(self):
        return sorted(fact for fact in self.model if fact[0] not in ("entity", "relation"))

    def pick(self, number):
        """A statement, and what names it in a call."""
        fact = self.statements()[number % len(self.statements())]
        if fact[0] != "note":
            return fact, fact[-1]
        return fact, next(n.id for n in facts.active_notes(self.memory) if n.body == fact[1])

    @rule(target_file=targets, pinned=st.booleans())
    def remember(self, target_file, pinned):
        text, pinned = next(self.texts), pinned and target_file == "memory"
        reply = self.memory.remember(text, target=target_file, pinned=pinned)
        self.expect(reply.change, [(target_file, text)])

    @rule(name=names)
    def observe(self, name):
        reply = self.memory.remember(text := next(self.texts), about=name)
        self.expect(reply.change, [("entity", name), ("observation", name, text)])

    @rule()
    def save_note(self):
        self.expect(facts.save_note(self.memory, text := next(self.texts)).change, [("note", text)])

    @rule(source=names, to=names)
    def relate(self, source, to):
        reply = self.memory.graph.create_relations([Relation(source, to, "knows")])
        self.expect(reply.change, [("relation", source, to)])

    @rule(name=names)
    def delete_entity(self, name):
        reply = self.memory.graph.delete_entities([name])
        self.expect(reply.change, removed=[fact for fact in self.model if name in fact])

    @precondition(statements)
    @rule(number=picks)
    def revise(self, number):
        (fact, match), text = self.pick(number), next(self.texts)
        self.expect(self.memory.revise(match, text).change, [(*fact[:-1], text)], [fact])

    @precondition(statements)
    @rule(number=picks)
    def forget(self, number):
        fact, match = self.pick(number)
        self.expect(self.memory.forget(match).change, removed=[fact])

    @precondition(lambda self: self.changes)
    @rule(number=picks)
    def undo(self, number):
        change, added, removed = self.changes[-1 - number % len(self.changes)]
        new = self.model - added | removed
        # An entity stays for the sake of what was observed later.
        needed = {("entity", fact[1]) for fact in new if fact[0] == "observation"}
        possible = self.stands(change) and added <= self.model and needed <= self.model | removed
        try:
            reply = self.memory.undo(change)
        except Conflict:
            assert not possible or removed & self.model or needed & added
        else:
            assert self.stands(change)
            assert added <= self.model
            self.undoing[change] = reply.change
            self.expect(reply.change, removed | needed, added)

    @precondition(lambda self: self.lost_changes)
    @rule()
    def undo_what_the_deleted_database_knew(self):
        with pytest.raises(NotFound):
            self.memory.undo(self.lost_changes.pop())

    @rule(target_file=targets)
    def add_a_block_by_hand(self, target_file):
        with (self.folder / PROFILES[target_file]).open("a") as file:
            file.write(f"\n- {(text := next(self.texts))}\n")
        self.model.add((target_file, text))

    @rule(name=names)
    def add_an_entity_by_hand(self, name):
        """Also while changes are pending, which the file does not show yet."""
        path, name = self.folder / GRAPH, f"{name} {next(self.texts).split()[1]}"
        with self.memory.database._turn:  # an edit that races a checkpoint has its own test
            write_graph(path, *(records_in(path) if path.exists() else ()), entity(name))
        self.model.add(("entity", name))

    @precondition(statements)
    @rule(number=picks, delete=st.booleans())
    def change_by_hand(self, number, delete):
        (fact, match), text = self.pick(number), next(self.texts)
        if fact[0] == "note":
            path = self.folder / VAULT / f"notes/{match}.md"
        elif fact[0] == "observation":
            self.memory.home.graph.checkpoint()
            path, delete = self.folder / GRAPH, False
        else:
            path = self.folder / PROFILES[fact[0]]
        lines = path.read_bytes().splitlines(keepends=True)
        old, new = fact[-1].encode(), text.encode()
        if not delete:
            path.write_bytes(b"".join(lines).replace(old, new))
            self.model.add((*fact[:-1], text))
        elif fact[0] == "note":
            path.unlink()
        else:
            path.write_bytes(b"".join(line for line in lines if old not in line))
        self.model.remove(fact)
        if fact[0] == "note":  # undo follows a note's id, which this model does not know
            self.changes = [c for c in self.changes if fact not in c[1] | c[2]]

    @rule(clean=st.booleans(), keep_database=st.booleans())
    def restart(self, clean, keep_database):
        if clean:
            self.memory.close()
            assert facts.in_files(self.folder) == self.model
        else:
            self.memory.home.graph._scheduler.close()
            self.memory.database.close()
            self.memory.home.journal.database.close()
        if not keep_database:
            facts.delete_database(self.folder)
            # The history of changes that are still pending comes back with them.
            self.lost_changes += [change for change, _, _ in self.changes if clean]
            self.changes = []
        self.memory = facts.open_memory(self.folder)

    @rule()
    def delete_the_database_while_it_is_open(self):
        self.memory.database.run(lambda: facts.delete_database(self.folder))
        self.changes = []

    @invariant()
    def the_stores_hold_the_model(self):
        assert facts.served(self.memory) == self.model

    @rule()
    def recall(self):
        found = self.memory.recall("fact", limit=100, budget=20_000).items
        texts = {item.text.removeprefix("- ") for item in found if item.source != "user"}
        assert texts <= {fact[-1] for fact in self.statements()}
        assert texts or all(fact[0] == "user" for fact in self.statements())

    def teardown(self):
        self.memory.close()


@pytest.mark.parametrize(
    ("examples", "steps"), [(8, 30), pytest.param(50, 50, marks=pytest.mark.long)]
)
def test_the_stores_follow_the_model(tmp_path, examples, steps):
    run_state_machine_as_test(
        seed(1)(lambda: Stores(tmp_path)),
        settings=settings(
            max_examples=examples,
            stateful_step_count=steps,
            deadline=None,
            database=None,
            phases=[Phase.generate],  # shrinking takes minutes, and the steps are printed anyway
            suppress_health_check=list(HealthCheck),
        ),
    )
