import json
import random

import pytest

from merkwerk.errors import Conflict
from merkwerk.journal.changes import Change, Edit
from merkwerk.journal.log import History
from merkwerk.search.index import Index
from merkwerk.storage.database import Database
from merkwerk.stores.profile.document import Document
from merkwerk.stores.profile.sessions import Sessions
from merkwerk.stores.profile.store import ProfileStore

FILES = [
    None,
    b"# Memory\r\n\r\n<!-- mine -->\r\n* one\r\n* two\r\n\r\n## Pinned\r\n\r\nthree",
    b"\xef\xbb\xbf## pinned\n\none\n\n\n\n## Other\ntwo\n\n```\nopen\n",
    "one\n§\ntwo\n\nmore\n§\nthree".encode(),
    "Käse\n\ntwo\n".encode("cp1252"),
    "one\n\n- two\n".encode("utf-16"),
]
TEXTS = ["plain", "## Pinned", "a\n\nb", "```\nopen", "<!-- open", "§", "---", "- x\n- y", "1. x"]


@pytest.fixture
def store(home):
    database = Database(home / "test.db")
    database.run(lambda: None)
    (home / "memory").mkdir()
    yield ProfileStore(home, Index(database), History(database))
    database.close()


def undo(store, change):
    rows = store.database.execute(
        "SELECT kind, about, before, after, detail FROM edits JOIN changes"
        " ON changes.serial = change WHERE id = ? ORDER BY edits.serial",
        change,
    )
    edits = [Edit(*row[:4], json.loads(row[4])) for row in rows]
    with store.editing(Change("test", "undo")) as editor:
        editor.reverse("memory", edits)
    return editor.change.id


def test_only_a_real_heading_ends_the_pinned_section():
    text = "a\n\n## PINNED\n- b\n  - c\n### Sub\n```\n## No\n```\n<!-- x -->\n## End\nd\n"
    blocks = [(b.raw, b.pinned) for b in Document.parse("memory", text).blocks]
    assert blocks == [("a", False), ("- b\n  - c", True), ("```\n## No\n```", True), ("d", False)]


def test_an_edit_keeps_every_other_byte(store):
    store.path("memory").write_bytes(FILES[1])
    with store.editing(Change("test", "edit")) as editor:
        editor.replace(store.blocks("memory")[0], "uno")
        assert not editor.add("memory", "two")[1]
        editor.add("memory", "four")
    added = b"\r\n\r\n## Notes\r\n\r\nfour\r\n"
    assert store.path("memory").read_bytes() == FILES[1].replace(b"one", b"uno") + added


@pytest.mark.parametrize("seed", [*range(60), 117, 129, 141])
def test_undoing_in_reverse_restores_every_byte(store, seed):
    chance, path = random.Random(seed), store.path("memory")
    if data := FILES[seed % len(FILES)]:
        path.write_bytes(data)

    def content():
        return path.read_bytes() if path.exists() else None

    steps = []
    for number in range(10):
        before = content()
        with store.editing(Change("test", "edit")) as editor:
            items, action = store.blocks("memory"), chance.randrange(4)
            if not items or action == 0:
                editor.add("memory", chance.choice(TEXTS), chance.random() < 0.4)
            elif action == 1:
                editor.replace(chance.choice(items), f"{chance.choice(TEXTS)} {number}")
            elif action == 2:
                editor.remove(chance.choice(items))
            elif closed := [item for item in items if not item.text.startswith("```")]:
                editor.set_pinned(chance.choice(closed), chance.random() < 0.5)
        parsed = Document.parse("memory", store.text("memory")[0])
        assert [i.text for i in store.blocks("memory")] == [b.raw for b in parsed.blocks]
        steps.append((editor.change.id, before, content()))
    undone = []
    for change, before, after in reversed(steps):
        undone.append((undo(store, change), after))
        assert content() == before
    for change, after in reversed(undone):
        undo(store, change)
        assert content() == after


def test_a_hand_edit_is_undone_in_place_after_the_file_moved_on(store):
    path = store.path("memory")
    path.write_text("a\n\nb\n\nc\n\nd\n")
    store.refresh()
    path.write_text("a\n\nc\n\nD\n")
    with store.editing(Change("test", "add")) as editor:
        editor.add("memory", "e")
    undo(store, store.database.value("SELECT id FROM changes WHERE author = 'file'"))
    assert path.read_text() == "a\n\nb\n\nc\n\nd\n\ne\n"


def test_a_hand_edit_during_a_write_wins(store):
    with pytest.raises(Conflict), store.editing(Change("test", "add")) as editor:  # noqa: PT012
        editor.add("user", "ours")
        store.path("user").write_text("theirs")
    assert store.path("user").read_text() == "theirs"


def test_a_snapshot_is_fixed_and_holds_no_secret(store):
    store.path("user").write_text("Metric.\n\nhttps://me:" + "x7Kq92mZp4@example.org\n")
    session, snapshot = Sessions(store).start(True)
    assert "Metric." in snapshot
    assert "x7Kq" not in snapshot
    assert [problem.line for problem in store.problems()] == [3]
    store.path("user").write_text("Imperial.")
    assert Sessions(store).start(True, session) == (session, snapshot)
    assert Sessions(store).start(False, session) == (session, None)


def test_a_thousand_adds_in_one_change(store):
    with store.editing(Change("test", "add")) as editor:
        for number in range(1000):
            editor.add("memory", f"Fact {number}.", pinned=number % 10 == 0)
    assert len(store.blocks("memory")) == 1000
