"""What went from outside is told until the user has seen it, and who may undo what."""

import shutil

import pytest

from merkwerk import Draft, Memory
from merkwerk.errors import NotAllowed


@pytest.fixture
def memory():
    with Memory() as opened:
        yield opened


def told(memory):
    return " ".join(memory.recall("anything").notices)


def test_a_loss_is_told_to_every_private_caller_until_it_is_seen(memory, profile):
    memory.remember("The boat is blue.")
    profile["memory"].unlink()
    with Memory(audience="shared") as shared:
        assert "removed" not in told(shared)
    assert "removed 1 block" in told(memory)
    with Memory(client="other") as other:
        assert "merkwerk undo" in told(other)
    assert memory.doctor().problems
    assert len(memory.review.see_losses()) == 1
    assert "removed" not in told(memory)


def test_notes_that_come_back_by_themselves_are_no_loss(memory, tmp_path):
    vault = memory.notes.save(Draft("Plan", "Sail.", scope="team")).location.path.parent
    shutil.move(vault, tmp_path / "other-branch")
    assert "removed 1 note" in told(memory)
    shutil.move(tmp_path / "other-branch", vault)
    assert "removed" not in told(memory)


@pytest.mark.parametrize(
    "name", ["MEMORY 2.md", "MEMORY.sync-conflict-20260101-1-A.md", "MEMORY (conflicted copy).md"]
)
def test_a_conflicted_copy_is_told_while_it_is_there(memory, profile, name):
    (copy := profile["memory"].with_name(name)).write_text("Only here.\n")
    assert name in told(memory)
    copy.unlink()
    assert name not in told(memory)


def test_a_shared_caller_cannot_undo_a_private_change_of_the_same_name():
    with Memory(client="bot") as private, Memory(client="bot", audience="shared") as shared:
        with pytest.raises(NotAllowed):
            shared.undo(private.remember("Said in private.").change)
        assert shared.undo(shared.remember("Said in the group.").change).change


def test_a_revised_note_keeps_what_other_programs_wrote(memory, user):
    (user / ".ecc/memory").mkdir(parents=True)
    head = "---\nid: mem_abc\ntags: [Größe, a/b]\naliases:\n  - Plan B\nstars: 5\n---\n"
    (user / ".ecc/memory/plan.md").write_text(head + "Old.\n")
    new = memory.notes.read(memory.revise("mem_abc", "One  \ntwo.").ref, ["user"])
    assert (new.note.tags, new.note.body) == (("Größe", "a/b"), "One  \ntwo.")
    assert "\naliases:\n  - Plan B\nstars: 5\n---" in new.location.path.read_text()
