import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from merkwerk import Draft, Entity, Memory, Relation, purge
from merkwerk.erasing import Needle
from merkwerk.errors import BadInput, NotAllowed
from merkwerk.leftovers import leftovers
from support.clients import in_process, over_http, run, serving
from support.damage import damage
from support.notes import put, save

TEXT = "Zyxqüvornings"
SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


def entity(name, *texts, kind="person", **extra):
    return {"type": "entity", "name": name, "entityType": kind, "observations": [*texts], **extra}


def write(path, *records):
    path.write_text("".join((r if isinstance(r, str) else json.dumps(r)) + "\n" for r in records))


def holders(folder, part="zyxq"):
    forms = [part.encode(), part.encode("utf-16-le")]
    paths = (path for path in folder.rglob("*") if path.is_file())
    return [p.name for p in paths if any(form in p.read_bytes().lower() for form in forms)]


def erase(text=TEXT):
    with Memory() as memory:
        return memory.purge(text)


def test_nothing_is_left_and_a_running_server_carries_on(tmp_path, home):
    with serving() as served, over_http(served.url) as client:
        texts = ["likes tea", f"knows {TEXT.upper()}"]
        ann = {"name": "Ann", "entityType": "person", "observations": texts}
        client.call("create_entities", entities=[ann, ann | {"name": TEXT}])
        client.call(
            "create_relations", relations=[{"from": "Ann", "to": TEXT, "relationType": "x"}]
        )
        assert holders(tmp_path)
        done = run("purge", TEXT, "--yes", "--json")
        assert (done.returncode, json.loads(done.stdout)["left"]) == (0, [])
        assert "zyxq" not in done.stdout.lower()
        assert holders(tmp_path) == []
        client.call("add_observations", observations=[{"entityName": "Ann", "contents": ["rows"]}])
        found = client.call("search_nodes", query="tea")
        assert found == {
            "entities": [ann | {"observations": ["likes tea", "rows"]}],
            "relations": [],
        }
    assert holders(tmp_path) == []
    with closing(sqlite3.connect(home / "merkwerk.db")) as database:
        assert ("purge",) in database.execute("SELECT action FROM changes").fetchall()


def test_the_graphs_own_records_and_side_files(tmp_path, home, graph_file):
    records = [entity("Ann", "tea", TEXT, kind=TEXT, a=[TEXT], b=1), f'{{"cut {json.dumps(TEXT)}']
    names = ["memory.json", "other.jsonl", "memory.jsonl.rejected", "memory.jsonl.1-2.bak"]
    for name in [*names, "memory.jsonl", ".memory.jsonl.0123456789ab.tmp", "merkwerk.db.corrupt-1"]:
        write(home / name, *records)
    change = {"v": 1, "change": "c1", "at": "2026", "by": "x", "action": "add"}
    edit = ["observation", "Ann", None, f"also {TEXT}", {"type": "person"}]
    write(home / "memory.jsonl.pending", change | {"edits": [edit]})
    assert erase().left == []
    assert holders(tmp_path) == []
    assert json.loads(graph_file.read_text()) == entity("Ann", "tea", kind="unknown", b=1)


def test_a_secret_that_the_index_never_saw(tmp_path, graph_file):
    write(graph_file, entity("Ann", "tea", f"token {SECRET}"))
    put("facts/leak.md", f"token {SECRET}")
    assert len(erase(SECRET).found) == 2
    assert holders(tmp_path, SECRET.lower()) == []


def test_notes_of_another_project_and_in_other_encodings(tmp_path, monkeypatch):
    with in_process() as client:
        save(client, body=f"About {TEXT}")
        kept = save(client, body="Harmless")
    for encoding in ("utf-16", "cp1252"):
        put(f"facts/{encoding}.md", TEXT.encode(encoding), scope="project")
    vault = Path(".ecc/memory/project").absolute()
    monkeypatch.chdir(tmp_path / "user")
    assert erase().left == []
    assert holders(tmp_path) == []
    assert [path.stem for path in vault.rglob("*.md")] == [kept]


def test_the_scan_finds_the_text_in_an_index_and_in_any_encoding_elsewhere(tmp_path):
    (folder := tmp_path / "scanned").mkdir()
    with closing(sqlite3.connect(folder / "index.db")) as index, index:
        index.execute("CREATE TABLE items AS SELECT ? AS text", [json.dumps(TEXT.upper())])
    (folder / "other.db").write_bytes(b"\xff" + TEXT.encode("utf-16-be"))
    left = leftovers([folder], folder / "spaces", Needle(TEXT))
    assert sorted(left) == [f"{folder / n} still holds the text." for n in ("index.db", "other.db")]


def test_a_symlink_is_not_followed_and_a_stranger_is_named(tmp_path, home):
    (outside := tmp_path / "outside.md").write_text(TEXT, "utf-8")
    put("facts/a.md", "Harmless").with_name("link.md").symlink_to(outside)
    (home / "mine.txt").write_text(TEXT, "utf-8")
    assert erase().left == [f"{home / 'mine.txt'} still holds the text."]
    assert outside.exists()


def test_the_profile_keeps_every_other_byte(tmp_path, home):
    (path := home / "memory" / "USER.md").parent.mkdir()
    text = f"# Me\r\n- tea<!-- {TEXT} -->\r\n- one\r\n  {TEXT}\r\n*  odd \r\n## {TEXT}\r\nEnd"
    path.write_bytes(text.encode())
    assert erase().left == []
    assert path.read_bytes() == b"# Me\r\n- tea\r\n*  odd \r\nEnd"
    assert holders(tmp_path) == []


def test_without_yes_or_a_terminal_it_only_shows(graph_file):
    write(graph_file, entity("Ann", f"knows {TEXT}"))
    before = graph_file.read_bytes()
    done = run("purge", TEXT)
    assert (done.returncode, graph_file.read_bytes()) == (1, before)
    assert "observation: Ann: knows […]" in done.stdout


@pytest.mark.parametrize("rights", [{"read_only": True}, {"audience": "shared"}])
@pytest.mark.parametrize("call", [purge.find, purge.erase])
def test_it_needs_a_private_writer(rights, call):
    with Memory(**rights) as memory, pytest.raises(NotAllowed):
        call(memory.home, memory.caller, TEXT)


@pytest.mark.parametrize("text", ["", "      ", " ab "])
def test_a_short_text_is_refused(text):
    with pytest.raises(BadInput):
        erase(text)


def test_history_keeps_other_changes_and_no_half_of_one(home, client):
    def create(*entities):
        fields = [{k: v for k, v in e.items() if k != "type"} for e in entities]
        client.call("create_entities", entities=fields)

    create(entity("Ann", "tea"))
    create(entity("Bob", "rows", TEXT))
    with closing(sqlite3.connect(home / "merkwerk.db", isolation_level=None)) as database:
        database.execute("INSERT INTO snapshots (text) VALUES (?)", [TEXT])
        assert erase().left == []
    with Memory() as memory:
        _, partly, whole = memory.history()
    assert [placed.edit.after for placed in partly.edits] == ["person", "rows"]
    assert "purged" in client.refusal("undo", change=partly.change.id)
    client.call("undo", change=whole.change.id)
    assert client.call("open_nodes", names=["Bob"])["entities"][0]["observations"] == ["rows"]


def test_a_read_only_graph_is_named_and_stays_readable(graph_file, client):
    write(graph_file, entity("Ann", "tea", kind=TEXT))
    before = client.call("read_graph")
    graph_file.chmod(0o400)
    assert f"{graph_file} still holds the text." in erase().left
    assert client.call("read_graph") == before


def test_undo_cannot_bring_it_back(tmp_path, client):
    change = client.call("remember", text=f"Knows {TEXT}", target="user")["change"]
    report = erase()
    for key in (change, report.change):
        assert "purged" in client.refusal("undo", change=key)
    assert (report.left, holders(tmp_path)) == ([], [])


def test_the_rest_of_the_journal_can_be_replayed(tmp_path, profile):
    def content(memory):
        blocks = [(fact.about, fact.text) for fact in memory.profile.blocks("memory").rows]
        notes = [fact.text for fact in memory.recall("note", sources=["notes"]).items]
        graph = memory.graph.read_graph()
        entities = sorted((e.name, e.entity_type, e.observations) for e in graph.entities)
        return sorted(blocks, key=str), notes, entities, graph.relations

    with Memory() as memory:
        memory.remember("Drinks tea.")
        memory.revise("Drinks tea", f"Drinks {TEXT}.")
        memory.remember(f"Rides {TEXT}.")
        memory.revise("Rides", "Rides a tandem.")
        with profile["memory"].open("a", encoding="utf-8") as file:
            file.write(f"\n\n## {TEXT}\n\n- Outlives its heading.\n\n## Ida\n\n- Keeps bees.\n")
        memory.graph.create_entities(
            [
                Entity("Ann", TEXT, ["rows", f"knows {TEXT}"]),
                Entity(TEXT, "person", ["goes whole"]),
                Entity("Bob", "person", ["sails"], {"project": TEXT}),
            ]
        )
        memory.graph.create_relations([Relation("Ann", end, "knows") for end in (TEXT, "Bob")])
        for body in (f"A note on {TEXT}.", "A harmless note."):
            memory.notes.save(Draft("Note", body))
        assert (memory.purge(TEXT).left, holders(tmp_path)) == ([], [])
        (project := tmp_path / "second").mkdir()
        with Memory(tmp_path / "copy", project=project) as copy:
            for entry in memory.changes():
                copy.replay(entry)
            assert content(copy) == content(memory)
        assert len(content(memory)[0]) == 3
    assert holders(tmp_path) == []


def test_other_review_marks_stay_even_without_an_index(home):
    with Memory(client="assistant") as memory:
        memory.remember("Drinks tea.")
        memory.remember("Rows", about="Ann")
        memory.notes.save(Draft("Note", "A harmless note."))
        assert memory.review.keep_all() >= 3
    (home / "index.db").unlink()
    erase()
    with Memory() as memory:
        assert memory.review.queue().cards == []


def test_a_journal_that_turns_out_damaged_is_deleted(tmp_path, home):
    with Memory() as memory:
        memory.remember(f"Knows {TEXT}")
    damage(home / "merkwerk.db", "marks")
    assert (erase().left, holders(tmp_path)) == ([], [])
