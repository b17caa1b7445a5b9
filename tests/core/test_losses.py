"""What went from outside is told until the user has seen it, and who may undo what."""

import shutil

import pytest

from merkwerk import Draft, Memory
from merkwerk.errors import Conflict, NotAllowed
from merkwerk.model import Path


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


def loss(memory):
    (found,) = memory.review.queue().losses
    return found.change


@pytest.mark.parametrize("name", ["memory.jsonl", "memory/MEMORY.md", "vault"])
def test_a_lost_index_hides_no_loss(home, name):
    with Memory(client="bot") as memory:
        memory.remember("Sails in May.")
        memory.remember("Sails in June.", about="Ada")
        vault = memory.notes.save(Draft("Plan", "Sails in July.")).location.path.parent
    shutil.rmtree(vault) if name == "vault" else (home / name).write_text("")
    (home / "index.db").unlink()
    with Memory() as memory:
        memory.undo(loss(memory))
        assert [fact.by for fact in memory.recall("sails").items] == ["bot"] * 3


def test_a_later_edit_keeps_no_lost_block_away(memory, profile):
    profile["memory"].write_text("".join(f"Fact {n}.\n\n" for n in range(12)) + "Rent is 100 now.")
    memory.pinned()
    profile["memory"].write_text("Rent is 200 now.")
    memory.revise("200", "Rent is 300 now.")
    memory.undo(loss(memory))
    texts = [fact.text for fact in memory.profile.blocks("memory").rows]
    assert texts == [*(f"Fact {n}." for n in range(12)), "Rent is 300 now."]


@pytest.mark.parametrize("accident", [Path.unlink, lambda path: path.write_text("")])
def test_a_note_comes_back_under_its_name_with_all_its_keys(memory, user, accident):
    (user / ".ecc/memory").mkdir(parents=True)
    (path := user / ".ecc/memory/trains.md").write_text("---\nowner: Ida\n---\nTrains.\n")
    memory.recall("trains")
    accident(path)
    memory.undo(loss(memory))
    assert "\nowner: Ida\n" in path.read_text()


def test_a_change_is_undone_once(memory):
    memory.undo(change := memory.remember("Sails.").change)
    memory.remember("Sails.")
    with pytest.raises(Conflict, match="already been undone"):
        memory.undo(change)
