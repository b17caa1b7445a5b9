"""Readers answer beside a writer that is stopped, wherever it stands."""

import os
import signal

import pytest

from proof.facts import across_stores, open_memory, prepare, served
from support import faults

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def stop(*_):
    os.kill(os.getpid(), signal.SIGSTOP)


def before_any_file(memory):
    memory.home.stores._intent.carry_out = stop


def between_two_files(memory):
    replace = os.replace

    def stop_after_the_profile(source, target):
        replace(source, target)
        if str(target).endswith("MEMORY.md"):
            stop()

    os.replace = stop_after_the_profile


def before_the_journal(memory):
    memory.home.journal.record = stop


def inside_the_journal(memory):
    memory.home.journal.keep_origins = stop


@pytest.mark.parametrize(
    "place", [before_any_file, between_two_files, before_the_journal, inside_the_journal]
)
def test_readers_answer_with_what_was_acknowledged(tmp_path, monkeypatch, place):
    def write():
        served(memory := open_memory(folder))
        place(memory)
        across_stores(memory, "black tea")

    prepare(folder := tmp_path / "scene")
    with open_memory(folder) as memory:
        memory.remember("Lives in Kiel", target="user")
        across_stores(memory, "green tea")
        before, moment = served(memory), memory.history()[0].change.at
    # A reader that waits then fails, rather than pass two minutes later.
    monkeypatch.setattr("merkwerk.storage.database.LOCK_TIMEOUT_SECONDS", 1)
    child = faults.in_child(write)
    assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
    with open_memory(folder) as memory:
        try:
            session = memory.start_session()
            assert "Lives in Kiel" in session.user
            for options in ({}, {"as_of": moment}, {"session": session.id}):
                texts = [fact.text for fact in memory.recall("tea", **options).items]
                assert texts
                assert all("green tea" in text for text in texts)
            assert memory.graph.read_graph().entities[0].observations == ["green tea"]
            assert len(memory.notes.search("tea").matches) == 1
            assert served(memory) == before
        finally:
            os.kill(child, signal.SIGKILL)
            faults.exit_code(child)
        memory.recall("tea", session=session.id)
    with open_memory(folder) as memory:
        assert memory.start_session(session.id) == session
