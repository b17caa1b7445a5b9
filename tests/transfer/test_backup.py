import hashlib
import itertools
import json
import threading
import zipfile

import pytest

from merkwerk import Memory
from support.clients import in_process, run
from support.graphs import filler, write_graph
from support.notes import save
from support.recall import texts


def test_a_restore_under_a_running_server_keeps_what_was_there(client, home, tmp_path):
    change = client.call("remember", text="Likes tea.")["change"]
    client.call("remember", text="Likes trains.", about="Ada")
    assert run("backup", tmp_path / "b.zip").returncode == 0
    assert "exists already" in run("backup", tmp_path / "b.zip").stderr
    client.call("revise", match="tea", new_text="Likes coffee.")
    client.call("forget", match="trains")
    assert run("restore", tmp_path / "b.zip").returncode == 0
    assert sorted(texts(client, "likes")) == ["Likes tea.", "Likes trains."]
    client.call("undo", change=change)
    (kept,) = home.glob("before-restore-*")
    with Memory(kept) as old:
        assert [fact.text for fact in old.recall("likes").items] == ["Likes coffee."]


def test_a_backup_is_consistent_while_a_server_writes(client, graph_file, tmp_path):
    def write():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            client.call("remember", text=f"Number {number}.", about="Counter")
            started.set()

    write_graph(graph_file, *filler())
    started, done = threading.Event(), threading.Event()
    (writer := threading.Thread(target=write)).start()
    started.wait(30)
    run("backup", tmp_path / "b.zip")
    done.set()
    writer.join()
    assert run("restore", tmp_path / "b.zip", MERKWERK_HOME=str(tmp_path / "new")).returncode == 0
    with Memory(tmp_path / "new") as memory:
        facts = memory.graph.open_nodes(["Counter"]).entities[0].observations
        assert facts == [f"Number {number}." for number in range(len(facts))]
        assert [entry.change.by for entry in memory.history(limit=9999)] == ["tester"] * len(facts)


def test_what_lives_outside_comes_back_inside_the_home(home, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMORY_FILE_PATH", str(tmp_path / "graph.jsonl"))
    with in_process(user_scope=True) as client:
        client.call("remember", text="Likes trains.", about="Ada")
        note = save(client, scope="user")
    run("backup", tmp_path / "b.zip")
    (tmp_path / "graph.jsonl").unlink()
    assert "merkwerk import" in run("restore", tmp_path / "b.zip").stdout
    assert not (tmp_path / "graph.jsonl").exists()
    assert "Likes trains." in (home / "from-outside/memory.jsonl").read_text()
    assert (home / f"from-outside/notes/notes/{note}.md").exists()


@pytest.mark.parametrize(
    ("name", "signed"),
    [("../escape", b"x"), ("memory.jsonl", b"other"), ("merkwerk.db", b"x"), ("runtime/a", b"x")],
)
def test_an_unsound_archive_changes_nothing(name, signed, client, home, tmp_path):
    client.call("remember", text="Likes tea.")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        sums = {name: hashlib.sha256(signed * 2000).hexdigest()}
        archive.writestr("merkwerk-backup.json", json.dumps({"format": 1, "files": sums}))
        archive.writestr(name, b"x" * 2000)
    done = run("restore", tmp_path / "b.zip")
    assert (done.returncode, done.stderr[:7]) == (1, "Error: ")
    assert not [*home.glob("before-restore-*"), *tmp_path.rglob("escape")]
    assert texts(client, "tea") == ["Likes tea."]


def test_a_home_that_is_a_volume_is_backed_up_without_its_lost_and_found(client, home, tmp_path):
    client.call("remember", text="Likes tea.")
    (folder := home / "lost+found").mkdir()
    (folder / "#12").write_text("Recovered by fsck.")
    folder.chmod(0)
    try:
        assert run("backup", tmp_path / "b.zip").returncode == 0
    finally:
        folder.chmod(0o700)
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        assert "lost+found/#12" not in archive.namelist()
