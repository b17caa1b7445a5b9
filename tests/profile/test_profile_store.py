import random

import pytest

from merkwerk import Memory
from merkwerk.errors import Conflict, NotFound
from merkwerk.stores.profile.document import Document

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
def path(profile):
    return profile["memory"]


@pytest.fixture
def memory():
    with Memory() as opened:
        yield opened


def blocks(memory):
    return [*memory.pinned(), *memory.profile.blocks("memory").rows]


def ref(memory, text, about=None):
    return next(b.ref for b in blocks(memory) if text in b.text and b.about == about)


def test_only_a_real_heading_ends_the_pinned_section():
    text = "a\n\n## PINNED\n- b\n  - c\n### Sub\n```\n## No\n```\n<!-- x -->\n## End\nd\n"
    blocks = [(b.raw, b.pinned) for b in Document.parse("memory", text).blocks]
    assert blocks == [("a", False), ("- b\n  - c", True), ("```\n## No\n```", True), ("d", False)]


def test_an_edit_keeps_every_other_byte(memory, path):
    path.write_bytes(FILES[1])
    memory.revise("one", "uno")
    assert not memory.remember("two").stored
    memory.remember("four")
    added = b"\r\n\r\n## Notes\r\n\r\nfour\r\n"
    assert path.read_bytes() == FILES[1].replace(b"one", b"uno") + added


@pytest.mark.parametrize("seed", [*range(60), 117, 129, 141])
def test_undoing_in_reverse_restores_every_byte(memory, path, seed):
    chance = random.Random(seed)
    if data := FILES[seed % len(FILES)]:
        path.write_bytes(data)

    def content():
        return path.read_bytes() if path.exists() else None

    steps = []
    for number in range(10):
        before, items, action, done = content(), blocks(memory), chance.randrange(4), None
        if not items or action == 0:
            done = memory.remember(chance.choice(TEXTS), pinned=chance.random() < 0.4)
        elif action == 1:
            done = memory.revise(chance.choice(items).ref, f"{chance.choice(TEXTS)} {number}")
        elif action == 2:
            done = memory.forget(chance.choice(items).ref)
        elif closed := [item for item in items if not item.text.startswith("```")]:
            done = memory.profile.pin(chance.choice(closed).ref, chance.random() < 0.5)
        parsed = Document.parse("memory", memory.profile.whole("memory").text).blocks
        in_order = sorted(parsed, key=lambda block: not block.pinned)
        assert [item.text for item in blocks(memory)] == [block.raw for block in in_order]
        if done and done.change:
            steps.append((done.change, before, content()))
    undone = []
    for change, before, after in reversed(steps):
        undone.append((memory.undo(change).change, after))
        assert content() == before
    for change, after in reversed(undone):
        memory.undo(change)
        assert content() == after


@pytest.mark.parametrize("above", ["# Memory\n\n", "one\n\n## Notes\n\n", "one\n\n"])
def test_a_block_goes_back_under_headings_that_name_nobody(memory, path, above):
    path.write_text(f"{above}two\n\n## Notes\n\nthree\n")
    change = memory.forget("two").change
    memory.remember("four")
    memory.undo(change)
    assert path.read_text() == f"{above}two\n\n## Notes\n\nthree\n\nfour\n"


def test_a_first_block_goes_back_under_its_heading_even_if_that_is_gone(memory, path):
    path.write_text("## Notes\n\none\n")
    change = memory.forget("one").change
    path.write_text("<!-- mine -->\n\n## Mara\n\ntwo\n")
    memory.undo(change)
    assert path.read_text() == "<!-- mine -->\n\n## Mara\n\ntwo\n\n## Notes\n\none\n"


def test_a_saved_heading_that_names_nobody_reaches_the_index(memory, path):
    path.write_text("one\n\ntwo\n\nthree\n")

    def found_after_saving(text):
        memory.profile.save("memory", text, memory.profile.whole("memory").digest)
        return sorted(fact.text for fact in memory.recall("notes").items)

    assert found_after_saving("one\n\n## Notes\n\ntwo\n\nthree\n") == ["three", "two"]
    assert found_after_saving("1\n\ntwo\n\n## Notes\n\nthree\n") == ["three"]
    assert found_after_saving("1\n\ntwo\n\nthree\n") == []


def test_a_hand_edit_is_undone_in_place_after_the_file_moved_on(memory, path):
    path.write_text("a\n\nb\n\nc\n\nd\n")
    memory.pinned()
    path.write_text("a\n\nc\n\nD\n")
    memory.remember("e")
    memory.undo(memory.history(by="file")[0].change.id)
    assert path.read_text() == "a\n\nb\n\nc\n\nd\n\ne\n"


def test_an_emptied_file_comes_back_to_the_byte(memory, path):
    path.write_bytes(FILES[1])
    memory.pinned()
    path.write_bytes(b"")
    (loss,) = memory.review.queue().losses
    assert "3 blocks" in loss.message
    memory.undo(loss.change)
    assert path.read_bytes() == FILES[1]
    assert not memory.notices()


def test_a_renamed_heading_is_a_change_that_keeps_the_authors(memory, path):
    path.write_text("## Mara\n\n- sings\n")
    memory.revise("sings", "rows")
    path.write_text("## Mara Lind\n\n- rows\n")
    assert [(b.about, b.by) for b in blocks(memory)] == [("Mara Lind", "python")]
    change = memory.history(by="file")[0].change.id
    memory.remember("Later.")
    memory.undo(change)
    assert path.read_text() == "## Mara\n\n- rows\n\n## Notes\n\nLater.\n"


def test_a_hand_edit_during_a_write_wins(memory, profile):
    def write():
        with memory.home.stores.editing(
            memory.caller, "add", memory.home.profile("user")
        ) as editor:
            editor.add("ours")
            profile["user"].write_text("theirs")

    with pytest.raises(Conflict):
        memory.database.run(write)
    assert profile["user"].read_text() == "theirs"


def test_a_snapshot_is_fixed_and_holds_no_secret(memory, profile):
    profile["user"].write_text("Metric.\n\nhttps://me:" + "x7Kq92mZp4@example.org\n")
    session = memory.start_session()
    assert "Metric." in session.user
    assert "x7Kq" not in session.user
    assert [problem.line for problem in memory.doctor().problems] == [3]
    profile["user"].write_text("Imperial.")
    assert memory.start_session(session.id) == session
    with Memory(audience="shared") as shared:
        assert shared.start_session(session.id).user is None


def test_a_ref_stays_with_its_owner(memory, path):
    path.write_text("## Mara\n\n- tea\n\n## Timo\n\n- tea\n")
    hers = ref(memory, "tea", "Mara")
    memory.profile.pin(hers)
    assert [(fact.ref, fact.about) for fact in memory.pinned()] == [(hers, "Mara")]
    memory.profile.pin(hers, False)
    assert path.read_text().startswith("## Mara\n\n- tea\n\n## Timo\n\n- tea\n")
    memory.forget(hers)
    with pytest.raises(NotFound):
        memory.forget(hers)
    assert [block.about for block in blocks(memory)] == ["Timo"]


@pytest.mark.parametrize("whole", [False, True])
def test_one_changed_word_changes_no_other_byte(memory, path, whole):
    data = "- one\r\n  \u202btwo\u202c red\n  three\r- four\n".encode()
    path.write_bytes(data)
    if whole:
        seen = memory.profile.whole("memory")
        typed = "\r\n".join(seen.text.replace("red", "blue").splitlines()) + "\r\n"
        memory.profile.save("memory", typed, seen.digest)
    else:
        memory.revise("red", "- one\n  two blue\n  three")
    assert path.read_bytes() == data.replace(b"red", b"blue")


def test_both_sides_of_a_merge_conflict_are_found_and_told(memory, path):
    path.write_text("<<<<<<< HEAD\nDr Wolf.\n=======\nDr Fox.\n>>>>>>> c0e1dae\n")
    assert [block.text for block in blocks(memory)] == ["Dr Wolf.", "Dr Fox."]
    assert "merge conflict" in memory.notices()[0]
    assert [problem.line for problem in memory.doctor().problems] == [1]


def test_a_thousand_adds_in_one_change(memory):
    def write():
        with memory.home.stores.editing(
            memory.caller, "add", memory.home.profile("memory")
        ) as editor:
            for number in range(1000):
                editor.add(f"Fact {number}.", pinned=number % 10 == 0)

    memory.database.run(write)
    assert (len(memory.pinned()), memory.profile.blocks("memory").total) == (100, 900)
