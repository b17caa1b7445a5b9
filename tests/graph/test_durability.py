import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from merkwerk import Entity, Memory, MerkwerkError
from support.clients import over_stdio
from support.faults import fault_at, full_disk, killed_at
from support.graphs import entity, filler, records_in, write_graph


def stored(memory):
    return [e.name for e in memory.graph.read_graph().entities if not e.name.startswith("old")]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("without_database", [False, True])
def test_a_kill_at_each_step_of_a_checkpoint_loses_nothing(
    in_place, without_database, tmp_path, monkeypatch
):
    monkeypatch.setattr("merkwerk.stores.graph.checkpoint.Scheduler.request", lambda *_: None)
    for step in itertools.count():
        home = tmp_path / str(step)
        home.mkdir()
        write_graph(home / "memory.jsonl", entity("gone", "x"), *filler())
        writer = Memory(home)
        writer.graph.create_entities([Entity("kept", "thing", ["y"])])
        writer.graph.delete_entities(["gone"])
        writer.home.database.close()
        writer.home.journal.database.close()

        def checkpoint(home=home):
            store = Memory(home).home.graph
            store.file.in_place = in_place
            store.checkpoint()

        killed = killed_at(step, checkpoint)
        if not in_place:
            assert len(records_in(home / "memory.jsonl")) == 101  # others can read it at any time
        for path in home.glob("*.db*") if without_database else ():
            path.unlink()
        with Memory(home) as memory:
            assert stored(memory) == ["kept"]
        assert records_in(home / "memory.jsonl")[-1]["name"] == "kept"
        assert not (home / "memory.jsonl.pending").read_bytes()
        if not killed:
            break
    assert step > 5


def test_with_a_full_disk_at_each_step_the_reply_tells_the_truth(tmp_path):
    for step in itertools.count():
        with Memory(tmp_path / str(step)) as memory:
            memory.graph.create_entities([Entity("first", "thing")])
            wanted = ["first", "second"]
            with fault_at(step, full_disk) as struck:
                try:
                    memory.graph.create_entities([Entity("second", "thing")])
                except MerkwerkError as error:
                    wanted = ["first"] if "No space left" in str(error) else None
            assert stored(memory) == wanted
        assert [r["name"] for r in records_in(tmp_path / str(step) / "memory.jsonl")] == wanted
        if not struck:
            break
    assert step > 5


def test_a_stuck_checkpoint_shows_in_replies(client, monkeypatch):
    monkeypatch.setattr("merkwerk.storage.files.rename", lambda *_: full_disk())
    assert "cannot be updated" in client.call("create_entities", entities=[entity("A")])["notice"]


def test_a_read_only_file_refuses_writes(client, graph_file):
    write_graph(graph_file, entity("A"))
    graph_file.chmod(0o444)
    assert "read-only" in client.refusal("create_entities", entities=[entity("B")])
    assert client.call("read_graph")["entities"] == [entity("A")]


@pytest.mark.parametrize("large", [False, True])
def test_processes_of_several_homes_share_one_file(large, graph_file, tmp_path):
    def write(number):
        env = {
            "MERKWERK_HOME": str(tmp_path / f"{number % 2}"),
            "MEMORY_FILE_PATH": str(graph_file),
        }
        with over_stdio(env=env) as client:
            for count in range(25):
                client.call("create_entities", entities=[entity(f"{number}/{count}")])

    write_graph(graph_file, *(filler() if large else ()))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert len(records_in(graph_file)) == 75 + 100 * large


@pytest.mark.parametrize("name", ["index.db", "merkwerk.db"])
def test_a_corrupt_database_starts_anew_and_only_the_journal_is_missed(home, name):
    with Memory() as memory:
        memory.graph.create_entities([Entity("kept", "thing")])
    (home / name).write_bytes(b"not a database" * 500)
    with Memory() as memory:
        assert stored(memory) == ["kept"]
        assert bool(memory.history()) == (name == "index.db")
        assert bool(memory.notices()) == (name == "merkwerk.db")
    assert bool(list(home.glob("*.corrupt-*"))) == (name == "merkwerk.db")


@pytest.mark.parametrize("without_index", [False, True])
def test_an_old_pending_file_is_not_replayed(home, graph_file, monkeypatch, without_index):
    monkeypatch.setattr("merkwerk.stores.graph.checkpoint.Scheduler.request", lambda *_: None)
    pending = home / "memory.jsonl.pending"
    write_graph(graph_file, *filler())
    with Memory() as memory:
        memory.graph.create_entities([Entity("gone", "thing")])
        old = pending.read_bytes()
    with Memory() as memory:
        memory.graph.delete_entities(["gone"])
    assert b"gone" in old
    pending.write_bytes(old)
    for path in home.glob("index.db*") if without_index else ():
        path.unlink()
    with Memory() as memory:
        assert stored(memory) == []
        memory.graph.create_entities([Entity("new", "thing")])
        assert stored(memory) == ["new"]
    assert b"gone" not in graph_file.read_bytes() + pending.read_bytes()
