"""The rows under "Writing"."""

from pathlib import Path
from unittest import mock

from limits import KIB, inputs, refused_if, row
from limits.inputs import prose, words
from merkwerk import Draft, Memory
from merkwerk.stores.notes import editor
from merkwerk.transfer.importing import import_path

HUGE = 20_000_000


def opened():
    """Its stores are in use already, so that making them is not measured."""
    memory = Memory()
    memory.remember("Ada owns a teapot.")
    memory.notes.save(Draft("Tea", "Steep it."))
    return memory


@row("A text for `remember` or `revise`", usual=6500, beyond=[65_537, HUGE])
def remembered_characters(size, measured):
    memory, text = opened(), prose(size)
    with measured():
        with refused_if(size > 65_536, "longer than 65536 characters"):
            memory.remember(text, target="user")
        with refused_if(size > 65_536, "longer than 65536 characters"):
            memory.revise("Ada owns a teapot.", text)
    assert bool(memory.recall("teapot").items) == (size > 65_536)


@row("A note's title", usual=20, beyond=[201, HUGE])
def title_units(size, measured):
    memory, title = opened(), "🫖" + prose(size - 2)
    with measured(), refused_if(size > 200, "title must have 1 to 200"):
        memory.notes.save(Draft(title, "Body"))


@row("A note's body", usual=6500, beyond=[64 * KIB + 1, HUGE])
def body_bytes(size, measured):
    memory, body = opened(), "ü" + prose(size - 2)
    with measured(), refused_if(size > 64 * KIB, "64 KiB"):
        memory.notes.save(Draft("Title", body))


@row("A note's body", beyond=[200 * KIB])
def imported_body_bytes(size, measured):
    memory, marks = Memory(), words(size // 1000)
    Path("long.md").write_text("\n\n".join(f"{mark} {prose(990)}" for mark in marks))
    with measured():
        import_path(memory, Path("long.md"), scope="team")
    parts = memory.notes.newest(["team"])
    assert len(parts) > size // (64 * KIB)
    assert all(len(part.body.encode()) <= 64 * KIB for part in parts)
    assert set(marks) <= {word for part in parts for word in part.body.split()}
    linked = {key for part in parts for link in part.links for key in (link, part.id)}
    assert linked == {part.id for part in parts}


@row("A note's tags, targets, links", usual=3, beyond=[33, 65, 500_000])
def listed_entries(size, measured):
    memory, entries = opened(), [f"mem_{n:03}" for n in range(size)]
    with measured():
        for field, most in (("tags", 32), ("targets", 32), ("links", 64)):
            with refused_if(size > most, f"(?i){field[:-1]}.* {most}"):
                memory.notes.save(Draft(field, "Body", **{field: entries}))


@row("A note's tags, targets, links", beyond=[HUGE])
def link_characters(size, measured):
    memory, link = opened(), prose(size)
    with measured(), refused_if(True, "must be a note's id"):
        memory.notes.save(Draft("Title", "Body", links=[link]))


@row("A project's short name", usual=6, beyond=[61, 100_000])
def project_name_characters(size, measured):
    inputs.repository("k" * size)
    memory = Memory()
    with measured():
        memory.remember("The kiln is hot.", target="project")
        assert [project.name for project in memory.projects.all()] == ["k" * min(size, 60)]
        with refused_if(size > 60, "cannot be a project's name"):
            memory.projects.rename("k" * min(size, 60), "m" * size)


@row("Notes in a vault", usual=500)
def notes_in_a_vault(size, measured):
    inputs.notes(size)
    memory = Memory()
    with measured(), refused_if(size >= editor.MOST_NOTES, "The vault is full"):
        memory.notes.save(Draft("One more", "Body", scope="team"))


@row("Notes in a vault", beyond=[100])
def notes_in_a_full_vault(size, measured):
    """The limit is made smaller, since writing and indexing 100,000 notes takes minutes."""
    assert editor.MOST_NOTES == 100_000
    with mock.patch.object(editor, "MOST_NOTES", size):
        notes_in_a_vault(size, measured)
