"""A server answers while a large store is indexed. The tests hold the indexing still."""

import contextlib
import json
import os
import signal
import threading
import time
from pathlib import Path

import pytest

from merkwerk import Memory
from merkwerk.hooks.answer import answer
from merkwerk.memory.homes import Homes
from merkwerk.search.index import Index
from merkwerk.stores.graph.store import GraphStore
from merkwerk.stores.notes.store import VaultStore
from support import faults
from support.clients import Refused, in_process
from support.graphs import entity, eventually, names, records_in, relation, write_graph
from support.notes import put, titles

GOES_ON = "still being indexed"
RECORDS = [entity("Ada", "drinks green tea"), entity("Bob"), relation("Ada", "Bob")]
ADDITION = [{"entityName": "Ada", "contents": ["drinks green tea", "rows"]}]


@pytest.fixture(autouse=True)
def large(monkeypatch, graph_file, profile):
    """Every graph file counts as large, and so does a vault of two notes."""
    monkeypatch.setattr("merkwerk.stores.graph.store._QUICKLY_READ_BYTES", 0)
    monkeypatch.setattr("merkwerk.stores.notes.store._QUICKLY_READ_FILES", 1)
    monkeypatch.setattr("merkwerk.storage.locks.READER_PATIENCE_SECONDS", 0)
    write_graph(graph_file, *RECORDS)
    profile["user"].write_text("Buys tea in Kiel.\n")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("merkwerk.memory.homes.SERVER_PATIENCE_SECONDS", 0)
    monkeypatch.setattr("merkwerk.hooks.answer.HOOK_PATIENCE_SECONDS", 0)


def finish():
    eventually(lambda: all(thread.name != "indexer" for thread in threading.enumerate()))


@contextlib.contextmanager
def held(kind):
    """Indexing stops before its commit, and sets the event. After the block it runs to its end."""
    reached, released, catch_up = threading.Event(), threading.Event(), kind.catch_up

    def stopping(store, change):
        yield from catch_up(store, change)
        if threading.current_thread().name == "indexer":
            reached.set()
            assert released.wait(30)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kind, "catch_up", stopping)
        try:
            yield reached
        finally:
            released.set()
    finish()


def texts(recalled):
    return sorted(item["text"] for item in recalled["items"])


def test_reads_answer_with_what_is_ready_in_every_window(impatient):
    put("one.md", "# Tea shops\n\nThe best tea.")
    with in_process() as first, in_process() as second:
        with held(GraphStore) as reached:
            assert GOES_ON in first.call("open_nodes", names=["Ada"])["notice"]
            assert reached.wait(20)
            for window in (first, second):
                found = window.call("search_nodes", query="tea")
                assert (found["entities"], GOES_ON in found["notice"]) == ([], True)
                recalled = window.call("recall", query="tea")
                assert "Buys tea in Kiel." in texts(recalled)
                assert f"memory.jsonl is {GOES_ON}" in recalled["notice"]
                assert GOES_ON in window.refusal("read_graph")
                with pytest.raises(Exception, match=GOES_ON):
                    window.read("memory://knowledge-graph")
        for window in (first, second):
            found = window.call("open_nodes", names=["Ada"])
            assert found == {"entities": RECORDS[:1], "relations": RECORDS[2:]}


@contextlib.contextmanager
def merge_held():
    """Yields an event that lets the job's merge go on, and one that is set after it."""
    time.sleep(0.05)  # a file of this instant would be read once more, under the lock
    released, merged, settle = threading.Event(), threading.Event(), Index.settle

    def stopping(index):
        is_job = threading.current_thread().name == "indexer"
        assert not is_job or released.wait(30)
        settle(index)
        if is_job:
            merged.set()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("merkwerk.search.loading._FEWEST_FOR_REBUILDING", 0)
        patch.setattr(Index, "settle", stopping)
        try:
            yield released, merged
        finally:
            released.set()
    finish()


def test_reads_do_not_wait_for_the_merge_and_a_write_does(graph_file):
    with merge_held() as (released, merged), in_process() as client:
        recalled = client.call("recall", query="tea")
        assert texts(recalled) == ["Buys tea in Kiel.", "drinks green tea"]
        assert "notice" not in recalled
        found = client.call("open_nodes", names=["Ada"])
        assert found == {"entities": RECORDS[:1], "relations": RECORDS[2:]}
        assert not merged.is_set()
        threading.Timer(0.2, released.set).start()
        client.call("add_observations", observations=ADDITION)
        assert merged.is_set()
    assert records_in(graph_file)[0]["observations"] == ["drinks green tea", "rows"]


def test_a_hand_edit_during_the_merge_is_waited_for(profile):
    with merge_held() as (released, _), in_process() as client:
        client.call("open_nodes", names=["Ada"])
        profile["user"].write_text("Sails in Kiel.\n")
        threading.Timer(0.2, released.set).start()
        recalled = client.call("recall", query="sails")
        assert (texts(recalled), recalled.get("notice")) == (["Sails in Kiel."], None)


def test_a_server_that_ends_lets_the_merge_finish(graph_file):
    with merge_held() as (released, merged):
        with in_process() as client:
            client.call("open_nodes", names=["Ada"])
            threading.Timer(0.3, released.set).start()
        assert merged.is_set()
        assert not graph_file.with_name("index.db-wal").exists()


def test_small_stores_come_first(impatient):
    put("one.md", "# Tea shops\n\nThe best tea.")
    with in_process() as client, held(GraphStore) as reached:
        client.call("recall", query="tea")
        assert reached.wait(20)
        assert titles(client, "tea") == ["Tea shops"]


def test_a_vault_is_indexed_to_its_end_unasked(impatient):
    put("one.md", "# Tea shops\n\nThe best tea.")
    put("two.md", "# Coffee\n\nBitter.")
    with in_process() as client:
        with held(VaultStore):
            found = client.call("memory_search", query="tea")
            assert (found["results"], GOES_ON in found["notice"]) == ([], True)
            assert GOES_ON in client.refusal("memory_read", id="mem_20260101_abcdef")
        assert titles(client, "tea") == ["Tea shops"]


def test_a_write_meanwhile_is_refused_and_never_applied_later(impatient, graph_file, profile):
    with in_process() as first, in_process() as second:
        with held(GraphStore) as reached:
            assert GOES_ON in first.refusal("add_observations", observations=ADDITION)
            assert reached.wait(20)
            for window in (first, second):
                assert "index" in window.refusal("create_entities", entities=[entity("Ada")])
                for _ in range(2):  # the second finds a job that waits for the lock
                    refusal = window.refusal("remember", text="Rows.", target="user")
                    assert "Another process keeps" in refusal
        assert "Rows" not in profile["user"].read_text()
        first.call("add_observations", observations=ADDITION)
    assert records_in(graph_file)[0]["observations"] == ["drinks green tea", "rows"]


def test_a_call_with_patience_gets_all_and_a_hand_edit_can_be_undone(client, graph_file):
    added = client.call("add_observations", observations=ADDITION)
    assert added["results"][0]["addedObservations"] == ["rows"]
    write_graph(graph_file, entity("Ada", "drinks green tea", "rows", "sails"), *RECORDS[1:])
    assert names(client.call("search_nodes", query="sails")) == ["Ada"]
    with Memory() as memory:
        (edit,) = memory.history(by="file")
        memory.undo(edit.change.id)
    assert "sails" not in graph_file.read_text()


def test_a_long_hand_edit_is_told_beside_the_last_state(impatient, graph_file):
    with Memory() as memory:
        memory.recall("tea")
    write_graph(graph_file, entity("Ada", "sails"), *RECORDS[1:])
    with in_process() as client:
        with held(GraphStore):
            found = client.call("open_nodes", names=["Ada"])
            assert (found["entities"], GOES_ON in found["notice"]) == (RECORDS[:1], True)
            assert GOES_ON in client.refusal("add_observations", observations=ADDITION)
        assert client.call("open_nodes", names=["Ada"])["entities"] == [entity("Ada", "sails")]


def test_a_failure_in_the_background_reaches_the_next_call(impatient, graph_file):
    graph_file.write_text("A shopping list\n")
    with in_process() as client:
        with contextlib.suppress(Refused):
            client.call("open_nodes", names=["Ada"])
        finish()
        assert "wrong file" in eventually(lambda: refusal_or_none(client))
        finish()
        write_graph(graph_file, *RECORDS)
        eventually(lambda: not refusal_or_none(client))
        finish()
        assert names(client.call("open_nodes", names=["Ada"])) == ["Ada"]


def refusal_or_none(client):
    result = client.result("open_nodes", names=["Ada"])
    return result.content[0].text if result.is_error else None


def test_a_hook_gives_the_profile_meanwhile(impatient):
    with contextlib.closing(Homes()) as homes, held(GraphStore):
        output = answer(["SessionStart"], b"{}", os.environ, Path.cwd(), homes).output
    context = json.loads(output)["hookSpecificOutput"]["additionalContext"]
    assert "Buys tea in Kiel." in context
    assert GOES_ON in context


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_server_takes_over_from_a_process_that_is_killed(impatient, graph_file):
    def index():
        GraphStore.save = lambda _: os.kill(os.getpid(), signal.SIGSTOP)
        Memory().graph.read_graph()

    before, child = graph_file.read_bytes(), faults.in_child(index)
    assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
    with in_process() as client:
        try:
            assert GOES_ON in client.call("search_nodes", query="tea")["notice"]
        finally:
            os.kill(child, signal.SIGKILL)
            faults.exit_code(child)
        finish()
        assert client.call("read_graph") == {"entities": RECORDS[:2], "relations": RECORDS[2:]}
    assert graph_file.read_bytes() == before
