"""A fault at each step of each kind of write: the reply is true, and nothing else is lost."""

import itertools
import os
import shutil
import signal

import pytest

from merkwerk import MerkwerkError
from merkwerk.storage.locks import Busy, ProcessLock
from merkwerk.storage.writes import Intent
from proof.facts import (
    across_stores,
    delete_database,
    in_files,
    indexed,
    open_memory,
    prepare,
    save_note,
    served,
)
from support import faults

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and resource limits")

_WAL_FRAME_BYTES = 4096 + 24


WRITES = {
    "graph-add": lambda memory, _: memory.remember("new", about="Ada"),
    "block-revise": lambda memory, _: memory.revise("old block", "new"),
    "note-revise": lambda memory, ids: memory.revise(ids["note"], "new"),
    "across-undo": lambda memory, ids: memory.undo(ids["change"]),
    "block-undo": lambda memory, ids: memory.undo(ids["forget"]),
    "graph-rename": lambda memory, _: memory.graph.rename("Ada", "Ida"),
    "graph-delete": lambda memory, _: memory.graph.delete_entities(["Ada"]),
    "block-first": lambda memory, _: memory.remember("new", target="user"),
    "block-forget": lambda memory, _: memory.forget("old block"),
    "note-save": lambda memory, _: save_note(memory, "new"),
    "note-forget": lambda memory, ids: memory.forget(ids["note"]),
    "across-add": lambda memory, _: across_stores(memory, "new"),
}
_QUICK = [(name, False) for name in list(WRITES)[:5]]


def story(memory):
    """Who wrote each item, and who made each change to which stores."""
    authors = [(source, text, by) for source, *_, text, by, _ in indexed(memory)]
    changes = [
        (entry.change.by, entry.change.action, {placed.source for placed in entry.edits})
        for entry in memory.changes()
    ]
    return sorted(authors, key=repr), changes


class Scene:
    """A filled home that can be put back, and its facts before and after one write."""

    def __init__(self, tmp_path, name, large):
        self.folder, self._copy = tmp_path / "scene", tmp_path / "copy"
        self._write = WRITES[name]
        prepare(self.folder, large)
        with self.open("earlier") as memory:
            memory.remember("old block")
            memory.remember("old observation", about="Ada")
            note = save_note(memory, "old note").note.id
            self._ids = {"note": note, "change": across_stores(memory, "everywhere")}
            self._ids["forget"] = memory.forget(memory.remember("gone").ref).change
            self.before, self.story_before = served(memory), story(memory)
        shutil.copytree(self.folder, self._copy)
        with self.open() as memory:
            self.write(memory)
            self.after, self.story_after = served(memory), story(memory)
        assert self.after != self.before

    def open(self, client="writer"):
        return open_memory(self.folder, client)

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
def test_a_change_killed_at_any_step_is_whole_under_its_author_or_not_there(scene, keep_database):
    for step in scene.steps():
        killed = faults.killed_at(step, lambda: scene.write(scene.open()))
        if not keep_database:
            delete_database(scene.folder)
        with scene.open("later") as memory:
            now = served(memory)
            assert now in (scene.before, scene.after), step
            if keep_database:
                wanted = scene.story_after if now == scene.after else scene.story_before
                assert story(memory) == wanted, step
            now |= {("observation", "Bo", "later"), ("entity", "Bo")}
            memory.remember("later", about="Bo")
        assert in_files(scene.folder) == now, step
        if not killed:
            break
    assert step > 1
    assert now >= scene.after


@pytest.mark.parametrize("commit", ["journal", "index"])
def test_a_change_killed_just_before_a_commit_is_whole_under_its_author(scene, commit):
    def doomed():
        memory = scene.open()
        served(memory)
        record = memory.home.journal.record

        def die_around(change, *rest):
            if commit == "index":
                record(change, *rest)
            faults.die()

        memory.home.journal.record = die_around
        scene.write(memory)

    next(scene.steps())
    assert faults.exit_code(faults.in_child(doomed)) == -signal.SIGKILL
    with scene.open("later") as memory:
        assert (served(memory), story(memory)) == (scene.after, scene.story_after)


def test_a_failure_is_taken_back_before_the_lock_is_let_go(scene, monkeypatch):
    take_back, seen = Intent.take_back, []

    def watched(intent):
        take_back(intent)
        with pytest.raises(Busy), ProcessLock(scene.folder / "home/write.lock").held(0):
            pass
        pending = scene.folder / "home/memory.jsonl.pending"
        seen.append((in_files(scene.folder), pending.read_bytes()))

    next(scene.steps())
    with scene.open() as memory:
        served(memory)
        with monkeypatch.context() as patch:
            patch.setattr(Intent, "take_back", watched)
            patch.setattr(memory.home.journal, "record", lambda *_: faults.full_disk())
            with pytest.raises(MerkwerkError, match="No space left"):
                scene.write(memory)
        assert seen == [(scene.before, b"")]
        assert (served(memory), story(memory)) == (scene.before, scene.story_before)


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


@pytest.mark.parametrize("name", ["index.db", "merkwerk.db"])
@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.long)])
def test_with_a_damaged_database_page_the_reply_is_true(scene, stride, name):
    database = scene.folder / "home" / name
    for step in scene.steps():
        if (offset := step * stride * 4096) >= database.stat().st_size:
            break
        with database.open("r+b") as file:
            file.seek(offset)
            file.write(b"\xa5" * 4096)
        with scene.open() as memory:
            promised = scene.promised(memory)
            assert served(memory) == promised, step
            if name == "index.db":  # which costs nothing else
                assert (promised, story(memory)) == (scene.after, scene.story_after), step
                assert not memory.notices(), step
            elif list(database.parent.glob("merkwerk.db.corrupt-*")):
                assert "merkwerk.db was damaged" in " ".join(memory.notices()), step
        assert in_files(scene.folder) == promised, step
    assert step > 1


def test_a_waiting_writer_goes_on_when_the_lock_holder_dies(scene):
    next(scene.steps())
    reader, writer = os.pipe()

    def hold_all_locks():
        memory = scene.open()

        def work():
            home = memory.home
            with home.stores.editing(memory.caller, "remember", home.profile("memory")) as editor:
                editor.add("never acknowledged", False)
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
