"""Notes, hooks and backups where there are several projects."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from merkwerk import Memory
from merkwerk.caller import Caller
from merkwerk.hooks.context import Context
from merkwerk.memory.home import Home
from merkwerk.settings import Settings
from merkwerk.stores.notes.drafts import Draft
from support.clients import in_process, run
from support.notes import git, save, titles
from support.recall import texts


@pytest.fixture
def repo(tmp_path):
    def make(name, remote=None):
        git("init", "-q", str(folder := tmp_path / name))
        git("-C", str(folder), "commit", "--allow-empty", "-m", name)
        git("-C", str(folder), "remote", "add", "origin", f"git@example.org:a/{remote or name}")
        return folder

    return make


def note(folder, title, body="Body", kind="note", scope="project"):
    with Memory(project=folder) as memory:
        return memory.notes.save(Draft(title, body, kind, scope)).note.id


def start(folder):
    with Memory(project=folder) as memory:
        return start_text(memory)


def start_text(memory):
    context = Context(memory)
    context.add_start()
    return context.text


def test_a_second_clone_finds_project_notes_and_a_copy_counts_once(repo, tmp_path):
    first = repo("shop")
    deploy = note(first, "Deploy")
    note(first, "Branch", "Not pushed", scope="team")
    with in_process(project=repo("second", "shop")) as client:
        assert titles(client) == ["Deploy"]
    shutil.copytree(first, tmp_path / "copy")
    with in_process(project=tmp_path / "copy") as client:
        assert titles(client) == titles(client, project="*") == ["Branch", "Deploy"]
        assert titles(client, "deploy") == ["Deploy"]
        assert client.call("memory_read", id=deploy)["memory"]["title"] == "Deploy"
        assert client.call("memory_doctor")["ok"]


def test_a_submodule_sees_the_project_around_it_but_saves_in_its_own(repo):
    outer = repo("outer")
    git("-C", str(outer), "-c", "protocol.file.allow=always", "submodule", "add", str(repo("lib")))
    note(outer, "Outer", kind="handoff")
    with in_process(project=outer / "lib") as client:
        save(client, "Inner")
        results = client.call("memory_search")["results"]
        assert [result.get("project") for result in results] == [None, "outer"]
    with in_process(project=outer) as client:
        assert titles(client) == ["Outer"]
    assert "Outer" not in start(outer / "lib")


def test_another_project_is_named_within_the_reach(repo):
    shop, blog = repo("shop"), repo("blog")
    theirs = note(blog, "Blog")
    with in_process(project=shop) as client:
        assert (titles(client), titles(client, project="blog")) == ([], ["Blog"])
        assert client.call("memory_read", id=theirs, project="*")["project"] == "blog"
        added = save(client, "Added", project="blog")
        assert (blog / f".ecc/memory/project/notes/{added}.md").exists()
        assert "blog, shop" in client.refusal("memory_search", project="nope")
        assert "one project" in client.refusal("memory_save", title="T", body="B", project="*")
    with in_process(project=shop, reach=frozenset()) as client:
        assert titles(client, project="*") == []
        assert "blog" not in client.refusal("memory_search", project="nope")
        client.refusal("memory_save", title="T", body="B", replaces=theirs)
    with in_process(project=shop, audience="shared") as client:
        assert "shared" in client.refusal("memory_search", project="*")
    with in_process(project=None, all_projects=True) as client:
        assert "no project here" in client.refusal("memory_save", title="T", body="B")
    with chdir(shop):
        assert "project blog" in run("notes", "search", "--project", "*").stdout


def test_the_notes_of_projects_from_before_the_list_stay_in_reach(repo, home):
    note(repo("blog"), "Blog")
    (home / "projects.json").unlink()
    with in_process(project=repo("shop")) as client:
        assert titles(client, project="blog") == ["Blog"]


def test_without_the_right_no_call_reaches_notes():
    hidden = note(Path.cwd(), "Hidden", kind="handoff")
    with in_process(stores=frozenset({"memory"})) as client:
        assert not [name for name in client.tools() if name.startswith("memory_")]
        client.refusal("remember", text="New.", replaces=hidden)
        assert texts(client, "hidden") == []
    caller = Caller("a", project=Path.cwd(), harness="a", stores=frozenset({"memory"}))
    with Memory.of(Home(Settings.load()), caller) as memory:
        assert start_text(memory) == ""


def test_a_note_replaces_a_note_or_a_fact_in_one_change_that_can_be_undone(client):
    fact = client.call("remember", text="Deploy with the red script.")["ref"]
    old = save(client, "Deploy", "Deploy with the blue script.", replaces=fact)
    assert texts(client, "deploy") == ["Deploy with the blue script."]
    done = client.call("memory_save", title="Deploy", body="Deploy by hand.", replaces=old)
    assert client.call("memory_read", id=old)["memory"]["status"] == "superseded"
    assert (done["memory"]["links"], texts(client, "deploy")) == ([old], ["Deploy by hand."])
    client.refusal("memory_save", title="Again", body="Again", replaces=old)
    client.call("undo", change=done["change"])
    assert texts(client, "deploy") == ["Deploy with the blue script."]
    client.call("remember", text="Deploy on Mondays.", replaces=old)
    assert (titles(client), texts(client, "deploy")) == ([], ["Deploy on Mondays."])


def test_similar_names_the_note_that_is_probably_replaced(client):
    old = save(client, "Staging port", "The staging database listens on port 5433.")
    new = {"title": "Staging port", "body": "The staging database listens on port 6000."}
    assert [fact["ref"] for fact in client.call("memory_save", **new)["similar"]] == [old]


def test_the_notes_tools_alone_neither_show_nor_retire_a_fact(client):
    fact = client.call("remember", text="The staging database listens on port 5433.")["ref"]
    new = {"title": "Staging port", "body": "The staging database listens on port 6000."}
    with in_process(toolsets=frozenset({"notes"})) as narrow:
        assert "5433" not in narrow.refusal("memory_save", **new, replaces=fact)
        assert narrow.call("memory_save", **new)["similar"] == []


def test_a_note_gets_a_new_title():
    old = note(Path.cwd(), "Old")
    with Memory() as memory:
        new = memory.notes.read(memory.revise(old, title="New").ref).note
    assert (new.title, new.body, new.links) == ("New", "Body", (old,))


def test_a_session_starts_with_the_handoff_and_the_pins_of_its_project(repo, home):
    shop, blog = repo("shop"), repo("blog")
    note(shop, "First", kind="handoff")
    note(shop, "Cart", kind="handoff", scope="user")
    note(blog, "Feed", kind="handoff", scope="user")
    with Memory(project=shop) as memory:
        memory.remember("Uses pnpm.", target="project", pinned=True)
        memory.remember("No nuts.", pinned=True)
    (home / "index.db").unlink()
    for folder, expected in (
        (shop, ["No nuts.", "[project shop] Uses pnpm.", "Cart", "Body"]),
        (blog, ["No nuts.", "Feed", "Body"]),
        (repo("new"), ["No nuts."]),
    ):
        assert re.findall(r"(?m)^> (.*)", start(folder)) == expected


def test_project_notes_come_back_after_git_clean(repo, tmp_path, home):
    shop = repo("shop")
    lost = shop / f".ecc/memory/project/notes/{note(shop, 'Deploy')}.md"
    before = lost.read_bytes()
    run("backup", tmp_path / "b.zip")
    git("-C", str(shop), "clean", "-fdx")
    with in_process(project=shop) as client:
        change = re.search(r"merkwerk undo (\w+)", client.call("memory_search")["notice"])[1]
        client.call("undo", change=change)
        assert titles(client) == ["Deploy"]
    git("-C", str(shop), "clean", "-fdx")
    elsewhere = run("restore", tmp_path / "b.zip", MERKWERK_HOME=str(tmp_path / "other")).stdout
    assert not lost.exists()
    assert "1 lost file" in run("restore", tmp_path / "b.zip").stdout
    assert (lost.read_bytes(), git("-C", str(shop), "status", "--porcelain")) == (before, "")
    with Memory(project=shop) as memory:
        assert memory.notices() == []
        assert all("before-restore" in line for line in memory.purge("Deploy").left)
    assert not lost.exists()
    with chdir(moved := repo("moved")):
        run("import", elsewhere.split()[-1])
    assert (moved / lost.relative_to(shop)).read_bytes() == before


def test_a_restore_overwrites_no_project_note(client, tmp_path):
    gone = save(client, "Gone")
    run("backup", tmp_path / "b.zip")
    client.call("forget", match=gone)
    save(client, "Later", "Other")
    assert run("restore", tmp_path / "b.zip").returncode == 0
    assert titles(client) == ["Later"]


@pytest.mark.parametrize("commands", [("backup", "restore"), ("export", "import")])
def test_the_facts_of_all_projects_move_to_another_home(commands, repo, tmp_path, home):
    folders = {"pnpm": repo("shop"), "yarn": repo("yarn.lock")}
    for tool, folder in folders.items():
        with Memory(project=folder) as memory:
            memory.remember(f"Install with {tool}.", target="project", pinned=True)
    run(commands[0], tmp_path / "out")
    assert run(commands[1], tmp_path / "out", MERKWERK_HOME=str(tmp_path / "new")).returncode == 0
    for path in home.glob("projects/*/MEMORY.md"):
        assert (tmp_path / "new" / path.relative_to(home)).read_bytes() == path.read_bytes()
    for tool, folder in folders.items():
        with Memory(tmp_path / "new", project=repo(f"{tool}-clone", folder.name)) as memory:
            assert [fact.text for fact in memory.pinned()] == [f"Install with {tool}."]


def test_an_import_matches_projects_by_identity_and_can_be_undone(repo, tmp_path, monkeypatch):
    with Memory(project=repo("shop")) as memory:
        memory.remember("Install with pnpm.", target="project")
    run("export", tmp_path / "out")
    monkeypatch.setenv("MERKWERK_HOME", str(tmp_path / "new"))
    with Memory(project=repo("namesake", "b/shop")) as memory:
        memory.remember("Install with yarn.", target="project")
        assert "Would add blocks" in run("import", tmp_path / "out", "--dry-run").stdout
        assert [project.name for project in memory.projects.all()] == ["shop"]
        change = json.loads(run("import", tmp_path / "out", "--json").stdout)["change"]
        assert [(p.name, p.facts) for p in memory.projects.all()] == [("shop", 1), ("shop-2", 1)]
        assert "Added nothing" in run("import", tmp_path / "out").stdout
        memory.undo(change)
        assert [project.facts for project in memory.projects.all()] == [1, 0]
