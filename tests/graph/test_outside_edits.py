import pytest

from support.clients import in_process
from support.graphs import as_lines, entity, eventually, filler, names, write_graph


def test_the_next_call_sees_an_edit_that_keeps_the_size(client, graph_file):
    for word in ("Tee", "Rum", "Gin"):
        write_graph(graph_file, entity("Ida", f"mag {word}"))
        assert names(client.call("search_nodes", query=word)) == ["Ida"]


def test_pending_changes_replay_on_top_of_an_edit(client, graph_file, monkeypatch):
    monkeypatch.setattr("merkwerk.stores.graph.checkpoint.Scheduler.request", lambda *_: None)
    write_graph(graph_file, *filler(), entity("Ida", "old", kind="person"))
    client.call("add_observations", observations=[{"entityName": "Ida", "contents": ["new"]}])
    write_graph(graph_file, *filler(), entity("by hand"))
    found = client.call("open_nodes", names=["Ida", "by hand"])
    assert found["entities"] == [entity("by hand"), entity("Ida", "new", kind="person")]


@pytest.mark.parametrize(
    "accident", [lambda path: path.write_bytes(b""), lambda path: path.unlink()]
)
def test_an_emptied_file_wins_and_the_loss_is_reported(accident, client, graph_file):
    client.call("create_entities", entities=[entity("Ida", "a")])
    accident(graph_file)
    found = client.call("read_graph")
    assert found["entities"] == []
    assert "undo change c" in found["notice"]


def test_a_large_file_follows_soon_after_the_reply(client, graph_file):
    write_graph(graph_file, *filler())
    client.call("create_entities", entities=[entity("new")])
    assert eventually(lambda: graph_file.read_text().endswith(as_lines(entity("new"))))


def test_two_graphs_under_one_home_stay_apart(client, monkeypatch, tmp_path):
    client.call("create_entities", entities=[entity("first", "shared word")])
    monkeypatch.setenv("MEMORY_FILE_PATH", str(tmp_path / "other.jsonl"))
    with in_process() as other:
        other.call("create_entities", entities=[entity("second", "shared word")])
        assert names(other.call("search_nodes", query="word shared")) == ["second"]
    assert names(client.call("search_nodes", query="shared")) == ["first"]


def test_a_link_that_an_editor_replaced_is_followed(graph_file, tmp_path):
    graph_file.symlink_to(tmp_path / "real.jsonl")
    with in_process() as client:
        client.call("create_entities", entities=[entity("first")])
        graph_file.unlink()
        write_graph(graph_file, entity("edited"))
        client.call("create_entities", entities=[entity("second")])
    assert graph_file.read_text() == as_lines(entity("edited"), entity("second"))


def test_a_delete_from_another_home_raises_no_alarm(client, graph_file, monkeypatch, tmp_path):
    client.call("create_entities", entities=[entity("Ida", *"abcdefghijkl")])
    monkeypatch.setenv("MEMORY_FILE_PATH", str(graph_file))
    monkeypatch.setenv("MERKWERK_HOME", str(tmp_path / "other"))
    with in_process() as other:
        other.call("delete_entities", entityNames=["Ida"])
    assert client.call("read_graph") == {"entities": [], "relations": []}
