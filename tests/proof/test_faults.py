"""A fault at each step of each kind of write: the reply is true, and nothing else is lost."""

import itertools
import os
import shutil
import signal

import pytest

from merkwerk import Entity, MerkwerkError
from merkwerk.journal.changes import Change
from merkwerk.stores.graph.edits import change_observation
from merkwerk.stores.notes.drafts import Draft
from proof.facts import delete_database, in_files, open_memory, prepare, save_note, served
from support import faults

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and resource limits")

_WAL_FRAME_BYTES = 4096 + 24


def across_stores(memory, text):
    def work():
        change = Change("test", "import")
        vault = memory.notes.store.open(memory.notes.vault_for_saving("project"))
        with memory.stores.editing(change, graph=True) as editors:
            editors.graph.apply(change_observation(Entity("Ada", "thing"), None, text))
            editors.profile.add("memory", text, False)
            editors.notes.create(vault, Draft("Title", text).admit("test", change.at)[0])
        return change.id

    return memory.database.run(work)


WRITES = {
    "graph-add": lambda memory, _: memory.remember("new", about="Ada"),
    "block-revise": lambda memory, _: memory.revise("old block", "new"),
    "note-revise": lambda memory, ids: memory.revise(ids["note"], "new"),
    "across-undo": lambda memory, ids: memory.undo(ids["change"]),
    "graph-delete": lambda memory, _: memory.graph.delete_entities(["Ada"]),
    "block-first": lambda memory, _: memory.remember("new", target="user"),
    "block-forget": lambda memory, _: memory.forget("old block"),
    "note-save": lambda memory, _: save_note(memory, "new"),
    "note-forget": lambda memory, ids: memory.forget(ids["note"]),
    "across-add": lambda memory, _: across_stores(memory, "new"),
}
_QUICK = [(name, False) for name in list(WRITES)[:4]]


class Scene:
    """A filled home that can be put back, and its facts before and after one write."""

    def __init__(self, tmp_path, name, large):
        self.folder, self._copy = tmp_path / "scene", tmp_path / "copy"
        self._write = WRITES[name]
        prepare(self.folder, large)
        with self.open() as memory:
            memory.remember("old block")
            memory.remember("old observation", about="Ada")
            note = save_note(memory, "old note").note.id
            self._ids = {"note": note, "change": across_stores(memory, "everywhere")}
            self.before = served(memory)
        shutil.copytree(self.folder, self._copy)
        with self.open() as memory:
            self.write(memory)
            self.after = served(memory)
        assert self.after != self.before

    def open(self):
        return open_memory(self.folder)

    def write(self, memory):
        self._write(memory, self._ids)

    def steps(self):
        for step in itertools.count():
            shutil.rmtree(self.folder)
            shutil.copytree(self._copy, self.folder)
            yield step

    def promised(self, memory):
        """Try the write. Returns the facts that its reply stands for."""
        try:
            self.write(memory)
        except MerkwerkError:
            return self.before
        return self.after


@pytest.fixture(
    params=[
        pytest.param(
            case,
            id=case[0] + "-large" * case[1],
            marks=() if case in _QUICK else pytest.mark.long,
        )
        for case in itertools.product(WRITES, (False, True))
        if not case[1] or case[0].startswith(("graph", "across"))
    ]
)
def scene(request, tmp_path, monkeypatch):
    # A checkpoint in the background would take the faults that are meant for the write.
    monkeypatch.setattr("merkwerk.stores.graph.checkpoint.Scheduler.request", lambda *_: None)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # still a step, but only a power cut needs it
    return Scene(tmp_path, *request.param)


@pytest.mark.parametrize("keep_database", [True, pytest.param(False, marks=pytest.mark.long)])
def test_a_kill_at_each_step_loses_nothing_and_leaves_no_lock(scene, keep_database):
    for step in scene.steps():
        killed = faults.killed_at(step, lambda: scene.write(scene.open()))
        if not keep_database:
            delete_database(scene.folder)
        with scene.open() as memory:
            now = served(memory)
            assert scene.before & scene.after <= now <= scene.before | scene.after, step
            now |= {("observation", "Bo", "later"), ("entity", "Bo")}
            memory.remember("later", about="Bo")
        assert in_files(scene.folder) == now, step
        if not killed:
            break
    assert step > 1
    assert now >= scene.after


@pytest.mark.parametrize(
    "calls",
    [
        pytest.param(("replace", "link", "unlink"), id="names"),
        pytest.param(("write", "fsync", "ftruncate"), id="content", marks=pytest.mark.long),
    ],
)
def test_with_one_failed_call_the_reply_is_true(scene, calls):
    for step in scene.steps():
        with scene.open() as memory:
            with faults.fault_at(step, faults.io_error, calls) as struck:
                promised = scene.promised(memory)
            assert served(memory) == promised, (step, struck)
        assert in_files(scene.folder) == promised, (step, struck)
        if not struck:
            break
    assert promised == scene.after


def test_with_a_disk_that_fills_at_each_step_and_stays_full_the_reply_is_true(scene):
    for step in scene.steps():
        with scene.open() as memory:
            with (
                faults.file_size_limit() as limit,
                faults.fault_at(step, lambda: limit(0), ("fsync",)) as struck,
            ):
                promised = scene.promised(memory)
            assert served(memory) == promised, step
        assert in_files(scene.folder) == promised, step
        if not struck:
            break
    assert step > 0


def test_with_a_database_that_is_full_at_each_page_the_reply_is_true(scene):
    next(scene.steps())
    with scene.open() as memory:
        for pages in itertools.count():
            memory.database.run(lambda: memory.database.value("PRAGMA wal_checkpoint(TRUNCATE)"))
            with faults.file_size_limit() as limit:
                limit(pages * _WAL_FRAME_BYTES + 1000)
                promised = scene.promised(memory)
            assert served(memory) == promised
            if promised == scene.after:
                break
    assert in_files(scene.folder) == scene.after


@pytest.mark.parametrize("stride", [29, pytest.param(1, marks=pytest.mark.long)])
def test_with_a_damaged_database_page_the_reply_is_true(scene, stride):
    database = scene.folder / "home/merkwerk.db"
    for step in scene.steps():
        if (offset := step * stride * 4096) >= database.stat().st_size:
            break
        with database.open("r+b") as file:
            file.seek(offset)
            file.write(b"\xa5" * 4096)
        with scene.open() as memory:
            promised = scene.promised(memory)
            assert served(memory) == promised, step
        assert in_files(scene.folder) == promised, step
    assert step > 1


def test_a_waiting_writer_goes_on_when_the_lock_holder_dies(scene):
    next(scene.steps())
    reader, writer = os.pipe()

    def hold_all_locks():
        memory = scene.open()

        def work():
            with memory.stores.editing(Change("test", "import"), graph=True) as editors:
                editors.profile.add("memory", "never acknowledged", False)
                os.write(writer, b".")
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                signal.pause()

        signal.signal(signal.SIGALRM, lambda *_: faults.die())
        memory.database.run(work)

    child = faults.in_child(hold_all_locks)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe, scene.open() as memory:
        assert pipe.read(1)
        scene.write(memory)
    assert faults.exit_code(child) == -signal.SIGKILL
    assert in_files(scene.folder) == scene.after
