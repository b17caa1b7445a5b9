"""A new kind of store is one file. Recall, undo, `as_of`, purge and export need no word on it."""

import pytest

from merkwerk import Memory
from merkwerk.caller import Caller
from merkwerk.erasing import Step
from merkwerk.errors import Conflict
from merkwerk.items import Item, make_ref
from merkwerk.journal.changes import Edit
from merkwerk.memory.home import KINDS, Home
from merkwerk.settings import Settings
from merkwerk.storage import files
from merkwerk.storage.writes import Replacement
from merkwerk.stores.protocol import Editor, Export, Store
from merkwerk.transfer.exporting import export


class Toy(Store):
    """A shopping list, with one item a line."""

    sources = ("toy",)

    @classmethod
    def find(cls, stores, caller):
        return [stores.get(cls, "toy", "toy.txt", stores.settings.home / "toy.txt")]

    def lines(self):
        return files.read_bytes(self.path).decode().splitlines()

    def indexed(self):
        shelves = self.index.shelves(self.source, self.place)
        return {item.text: item for shelf in shelves for item in self.index.under(shelf.id, 0)}

    def is_current(self):
        return self.is_indexed() and set(self.indexed()) == set(self.lines())

    def catch_up(self, change):
        self.index.make_shelf(self.source, self.place, "line")
        editor, old, new = ToyEditor(self, change), set(self.indexed()), set(self.lines())
        editor.apply_all(Edit("line", "", text, None) for text in old - new)
        editor.apply_all(Edit("line", "", None, text) for text in new - old)
        return [editor]

    def editor(self, change, caller):
        return ToyEditor(self, change, caller)

    def items(self, edit):
        if edit.after is not None:
            shelf = self.index.make_shelf(self.source, self.place, "line")
            yield Item(shelf, 0, 0, make_ref("t", edit.after), "", edit.after)

    def erase(self, needle):
        def find():
            return [needle.finding(self.path, "line", t) for t in self.lines() if needle.in_text(t)]

        def erase():
            files.replace(self.path, dump(t for t in self.lines() if not needle.in_text(t)))

        return [Step([self.path], find, erase)]

    def export(self, caller):
        return Export({self.name: dump(self.indexed())})


class ToyEditor(Editor):
    def apply(self, edit):
        known = self.store.indexed()
        if old := known.get(edit.before):
            self.writer.remove(old)
        new = [item for item in self.store.items(edit) if item.text not in known]
        for item in new:
            self.writer.add(self.stamped(item, edit.now))
        if old or new:
            detail = edit.detail | {"was": old and old.origin}
            self.edits.append(Edit("line", "", edit.before, edit.after, detail))

    def revise(self, item, text):
        self.apply_all([Edit("line", "", item.text, text)], checked=True)
        return make_ref("t", text or "")

    def writes(self):
        path = self.store.path
        return [Replacement(path, files.content(path), dump(self.store.indexed()))]


def dump(lines):
    return "".join(f"{line}\n" for line in sorted(lines)).encode()


def open_memory(home):
    return Memory.of(Home(Settings.load(home=home), [*KINDS, Toy]), Caller.owner("claude", None))


def found(memory, query, **options):
    return [(fact.source, fact.text, fact.by) for fact in memory.recall(query, **options).items]


@pytest.fixture
def memory(home):
    with open_memory(home) as memory:
        memory.remember("Ida likes tea")
        (home / "toy.txt").write_text("buy green tea\nbuy oat milk\n")
        memory.notices()
        yield memory


def test_it_is_recalled_beside_the_others(memory):
    assert {source for source, _, _ in found(memory, "tea")} == {"toy", "memory"}
    assert found(memory, "tea", sources=["toy"]) == [("toy", "buy green tea", "file")]


def test_its_changes_are_undone_with_their_authors(memory, home):
    change = memory.revise("oat milk", "buy soy milk").change
    assert found(memory, "milk") == [("toy", "buy soy milk", "claude")]
    memory.undo(change)
    assert found(memory, "milk") == [("toy", "buy oat milk", "file")]
    assert (home / "toy.txt").read_text() == "buy green tea\nbuy oat milk\n"
    with pytest.raises(Conflict):
        memory.undo(change)


def test_it_has_a_past(memory):
    entry = memory.history(source="toy")[0]
    memory.revise("oat milk", "buy soy milk")
    assert found(memory, "milk", as_of=entry.change.at) == [("toy", "buy oat milk", "file")]


def test_its_loss_is_told_and_undone(memory, home):
    (home / "toy.txt").write_text("")
    assert "toy.txt removed 2 lines" in memory.notices()[0]
    memory.undo(memory.history()[0].change.id)
    assert (home / "toy.txt").read_text() == "buy green tea\nbuy oat milk\n"
    assert not memory.notices()


def test_it_is_purged(memory, home):
    report = memory.purge("oat milk")
    assert (report.found[0].kind, report.left) == ("line", [])
    assert (home / "toy.txt").read_text() == "buy green tea\n"
    assert not found(memory, "milk")
    assert not memory.history(item="oat milk")


def test_it_is_exported(memory, tmp_path):
    export(memory, tmp_path / "out")
    assert (tmp_path / "out/toy.txt").read_text() == "buy green tea\nbuy oat milk\n"


def test_it_is_replayed(memory, tmp_path):
    with open_memory(tmp_path / "copy") as copy:
        assert all(copy.replay(entry) for entry in memory.changes())
        assert found(copy, "milk") == [("toy", "buy oat milk", "file")]
