"""From format 1, on a home that the installed release has made."""

import itertools
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from merkwerk import Memory
from merkwerk.access.grants import Grants
from merkwerk.errors import Conflict
from merkwerk.memory.upgrade import upgrade
from support import MERKWERK, ROOT, require
from support.clients import over_stdio, run
from support.damage import damage
from support.faults import killed_at

RELEASE = ROOT / ".tools/release-288583f/.venv" / ("Scripts" if os.name == "nt" else "bin")
SUFFIX = ".exe" * (os.name == "nt")
posix = pytest.mark.skipif(os.name == "nt", reason="It forks, or replaces a file that is open.")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    script = Path(__file__).with_name("released_home.py")
    env = {name: value for name, value in os.environ.items() if name in ("PATH", "SYSTEMROOT")}
    env |= {"HOME": str(folder), "USERPROFILE": str(folder), "MERKWERK_MODEL": "off"}
    command = [require(RELEASE / f"python{SUFFIX}"), "-P", script, folder / "home"]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True)
    return folder, json.loads(done.stdout)


@pytest.fixture
def facts(made, home):
    shutil.copytree(made[0] / "home", home, dirs_exist_ok=True)
    return made[1]


@pytest.fixture
def memory(facts, home):
    with opened(home) as memory:
        yield memory


def opened(home):
    return Memory(home, client="assistant", project=home)


def release(*args):
    return subprocess.run([RELEASE / "merkwerk", *args], capture_output=True, encoding="utf-8")


def rows(path, select):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(select).fetchall()


def assert_whole(memory, facts):
    for ref, text, by, date in facts["items"]:
        if "xanthoquill" not in text:  # that note is in another project
            fact = memory.fetch(ref)
            assert (fact.text.strip(), fact.by, fact.date) == (text, by, date and date[:10])
    assert [entry.as_json() for entry in memory.history()] == [
        without_layout(entry) for entry in facts["history"]
    ]
    assert sorted(card.fact.text for card in memory.review.queue().cards) == facts["waiting"]
    assert memory.home.tokens.verify(facts["token"]).read_only
    assert memory.notices() == []


def without_layout(entry):
    edits = [edit for edit in entry["edits"] if edit["kind"] != "layout"]
    return entry | {"edits": edits, "editCount": len(edits)}


def test_everything_survives_and_opening_changes_nothing(memory, facts, home):
    assert_whole(memory, facts)
    assert facts["waiting"] == ["Bleed them yearly.", "Repairs accordions"]
    assert memory.start_session(facts["session"]).user.strip() == "Prefers short answers."
    grants = Grants(memory.home.tokens)
    assert grants.of_access_token(grants.rotate(facts["refresh"]).access).client == "web-client"
    assert "tandem" in memory.search_conversations("tandem")[0].text
    assert memory.doctor().problems == []


@pytest.mark.parametrize("opened_before", [True, False])
def test_it_outlives_the_new_index_too(facts, home, opened_before):
    upgrade(home)
    if opened_before:
        with opened(home) as memory:
            memory.notices()
    (home / "index.db").unlink()
    with opened(home) as memory:
        assert_whole(memory, facts)
        found = memory.purge("xanthoquill", dry_run=True).found
        assert "whole note" in [finding.kind for finding in found]


def test_vectors_are_carried_over(memory, home):
    memory.notices()
    lacking = "FROM items JOIN shelves ON shelves.id = shelf WHERE items.id NOT IN"
    have, wait = "(SELECT item FROM vectors)", "(SELECT item FROM backlog)"
    # A block is now embedded with all its headings, so it waits for a new vector.
    sources = rows(home / "index.db", f"SELECT DISTINCT source {lacking} {have}")
    assert set(sources) <= {("user",), ("memory",)}
    assert not rows(home / "index.db", f"SELECT text {lacking} {have} AND items.id NOT IN {wait}")


def test_undoing_in_order_gives_the_same_bytes(memory, facts, home):
    for name in ("add", "save", "pin", "revise"):
        memory.undo(facts["changes"][name])
        now = {path.name: path.read_text() for path in home.glob("memory/*.md")}
        assert now == facts["files"][name], name


def test_undoing_after_later_changes_keeps_them(memory, facts):
    memory.remember("Likes rye bread.")
    memory.remember("Speaks Danish.", target="user")
    for name in ("pin", "revise", "save", "add"):
        memory.undo(facts["changes"][name])
    blocks = {(f.text, f.about or "") for f in memory.profile.blocks("memory").rows}
    assert ("- Rows on Sundays.", "Ida") in blocks
    assert {"The weekly review is on Monday.", "Likes rye bread."} <= dict(blocks).keys()
    assert memory.pinned() == []
    assert [f.text for f in memory.profile.blocks("user").rows][1:] == [
        "Lebt in Lübeck.",
        "Speaks Danish.",
    ]


def test_undoing_in_the_graph_brings_back_the_author(facts, home):
    with Memory(home, client="cli") as memory:
        for name in ("forget", "rename"):
            memory.undo(facts["changes"][name])
        graph = memory.graph.read_graph()
        assert [entity.name for entity in graph.entities] == ["Jörg", "Radladen"]
        assert [relation.triple for relation in graph.relations] == [("Jörg", "Radladen", "runs")]
        assert {memory.recall(word).items[-1].by for word in ("canoe", "nine")} == {"assistant"}


def test_undoing_a_rename_makes_no_second_entity(memory, facts):
    memory.remember("Sells tandems", about="Radwerk")
    with pytest.raises(Conflict):
        memory.undo(facts["changes"]["rename"])


@posix
def test_a_running_release_refuses_and_its_pending_write_survives(facts, home, graph_file):
    # A large graph is written later, and here never, so that the write stays pending.
    filler = {"type": "entity", "name": "Big", "entityType": "x", "observations": ["a " * 150_000]}
    graph_file.write_text(graph_file.read_text().rstrip() + "\n" + json.dumps(filler))
    never = "import merkwerk.graph.scheduler as s; s.QUIET_SECONDS = s.LONGEST_DELAY_SECONDS = 999"
    command = (str(RELEASE / "python"), "-c", f"{never}; import merkwerk.__main__", "stdio")
    with over_stdio(command=command) as old:
        change = old.call("remember", text="Tunes pianos", about="Jörg")["change"]
        assert "pianos" not in graph_file.read_text()
        upgrade(home)
        with opened(home) as memory:
            later = memory.remember("Likes rye bread.").change
            assert "newer Merkwerk" in old.refusal("remember", text="Lost", about="Jörg")
            assert "newer Merkwerk" in old.refusal("recall", query="pianos")
            assert "Tunes pianos" in [fact.text for fact in memory.recall("pianos").items]
    with opened(home) as memory:
        assert [entry.change.id for entry in memory.history(limit=2)] == [later, change]
        assert memory.doctor().problems == []
    assert graph_file.read_text().count("pianos") == 1
    assert "Lost" not in graph_file.read_text()


def test_a_release_that_starts_afterwards_refuses_and_damages_nothing(memory, facts, tmp_path):
    memory.notices()
    for args in (("remember", "Lost"), ("purge", "cello", "--yes")):
        done = release(*args)
        assert (done.returncode, "newer Merkwerk" in done.stderr) == (1, True)
    assert_whole(memory, facts)


@posix
def test_a_kill_at_any_step_loses_nothing(made, tmp_path):
    for step in itertools.count():
        shutil.copytree(made[0] / "home", home := tmp_path / str(step))
        was_killed = killed_at(step, lambda home=home: upgrade(home))
        with opened(home) as memory:
            assert_whole(memory, made[1])
        assert not list(home.glob(".*.tmp*"))
        if not was_killed:
            break
    assert step > 6


@pytest.mark.parametrize("table", [None, "sqlite_master", "edits", "items", "tokens", "vectors"])
def test_a_damaged_database_costs_only_what_was_hit(facts, home, table):
    damage(home / "merkwerk.db", table)
    with opened(home) as memory:
        assert memory.recall("cello").items[-1].text == "Plays the cello"
        assert bool(memory.doctor().problems) == (table != "vectors")
        assert bool(list(home.glob("merkwerk.db.corrupt-*"))) == (table != "vectors")
        if table in ("edits", "items", "vectors"):
            assert memory.home.tokens.verify(facts["token"])
        if table in ("items", "tokens", "vectors"):
            memory.undo(facts["changes"]["forget"])


def test_a_backup_of_the_release_restores(facts, tmp_path):
    assert release("backup", tmp_path / "b.zip").returncode == 0
    done = run("restore", tmp_path / "b.zip", MERKWERK_HOME=str(tmp_path / "new"))
    assert (done.returncode, done.stderr) == (0, "")
    with opened(tmp_path / "new") as memory:
        assert_whole(memory, facts)


@posix
def test_the_clients_and_hooks_that_the_release_installed_go_on(facts, user, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)  # so that no real client is asked to register
    mine = {"hooks": [{"type": "command", "command": "echo mine"}]}
    for folder in (".claude", ".cursor"):
        (user / folder).mkdir()
    (settings := user / ".claude/settings.json").write_text(json.dumps({"hooks": {"Stop": [mine]}}))
    servers = [user / ".claude.json", user / ".cursor/mcp.json"]
    done = release("install", "claude-code", "cursor", "--hooks", "--no-runtime")
    assert done.returncode == 0, done.stderr

    def installed():
        entries = [json.loads(path.read_text())["mcpServers"]["merkwerk"] for path in servers]
        events = json.loads(settings.read_text())["hooks"]
        groups = [*events["SessionStart"], *events["UserPromptSubmit"]]
        hooks = [shlex.split(hook["command"]) for group in groups for hook in group["hooks"]]
        return [[entry["command"], *entry["args"]] for entry in entries], hooks

    def assert_they_work(commands, hooks):
        for _, *arguments in commands:
            with over_stdio(command=(MERKWERK, *arguments)) as client:
                assert "Plays the cello" in str(client.call("recall", query="cello"))
        sent = json.dumps({"prompt": "Who plays the cello?"})
        start, prompt = (run(*arguments, stdin=sent).stdout for _, *arguments in hooks)
        assert ("Prefers short answers." in start, "Plays the cello" in prompt) == (True, True)

    assert_they_work(*installed())  # as after `pipx upgrade`, which keeps the program's path
    assert run("install", "claude-code", "cursor", "--no-runtime").returncode == 0
    commands, hooks = installed()
    assert {program for program, *_ in (*commands, *hooks)} == {MERKWERK}
    assert_they_work(commands, hooks)
    assert run("uninstall").returncode == 0
    assert json.loads(settings.read_text()) == {"hooks": {"Stop": [mine]}}
    assert not any("merkwerk" in path.read_text() for path in servers if path.exists())
