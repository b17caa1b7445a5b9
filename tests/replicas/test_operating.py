"""Starting, the operator's commands, and moving in and out."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from merkwerk.errors import BadSetting, Conflict
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.replicas import moving
from merkwerk.replicas.replica import Replica
from merkwerk.settings import Settings
from merkwerk.stores.notes.drafts import Draft
from support.clients import free_port, run
from support.graphs import entity, write_graph
from support.postgres import PASSWORD
from support.spaces import Team
from support.sync import Machine

CHAT = [
    {
        "uuid": "1",
        "name": "Kilns",
        "created_at": "2026-01-01T10:00:00Z",
        "chat_messages": [{"sender": "human", "text": "How hot is a kiln?"}],
    }
]


def refusal(fleet, url):
    with pytest.raises(BadSetting) as caught:
        Replica(Settings.load(os.environ | fleet.env() | {"MERKWERK_DATABASE_URL": url}))
    message = str(caught.value)
    assert "\n" not in message
    assert PASSWORD[:6] not in message
    return message


def test_a_wrong_url_is_named_without_its_password(fleet):
    url = fleet.cluster.url(fleet.name, pooled=False)
    assert "must look like" in refusal(fleet, url.replace("postgresql", "mysql"))
    assert "password is wrong" in refusal(fleet, url.replace(PASSWORD, PASSWORD + "x"))
    assert "no such database" in refusal(fleet, url + "x")
    assert "malformed" in refusal(fleet, url.replace(PASSWORD, PASSWORD + "%zz"))
    assert "nothing listens" in refusal(
        fleet, url.replace(str(fleet.cluster.port), str(free_port()))
    )


def test_missing_rights_a_newer_version_and_a_missing_driver_stop_the_start(fleet, monkeypatch):
    user = f"guest_{fleet.name}"
    fleet.ask(f"CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}'")
    fleet.ask("REVOKE CREATE ON SCHEMA public FROM public")
    url = fleet.cluster.url(fleet.name, pooled=False, user=user)
    assert "permission denied" in refusal(fleet, url)
    fleet.local()
    fleet.ask(f"GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA public TO {user}")
    assert "lacks the right DELETE" in refusal(fleet, url)
    fleet.ask("INSERT INTO merkwerk_version VALUES (99)")
    started = fleet.run("serve", "--port", free_port(), MCP_AUTH_TOKEN="x" * 20)
    assert (started.returncode, started.stderr.count("\n")) == (1, 1)
    assert "newer Merkwerk" in started.stderr
    monkeypatch.setitem(sys.modules, "psycopg_pool", None)
    assert "merkwerk[postgres]" in refusal(fleet, url)


def test_replicas_that_start_together_make_the_tables_once(fleet):
    with ThreadPoolExecutor(6) as pool:
        replicas = list(pool.map(lambda _: fleet.local(), range(6)))
    assert fleet.ask("SELECT count(*) FROM merkwerk_version") == [(1,)]
    assert [replica.texts() for replica in replicas] == [[]] * 6


def test_what_cannot_use_the_database_does_not_use_files_instead(fleet, monkeypatch):
    assert "only `serve` and the commands" in fleet.run("stdio", "--client", "a").stderr
    assert "MCP_AUTH_TOKEN" in fleet.run("serve").stderr
    monkeypatch.setenv("MERKWERK_DATABASE_URL", fleet.cluster.url(fleet.name))
    with pytest.raises(BadSetting):
        Memory()


def test_the_commands_work_against_the_database(fleet, tmp_path):
    def ok(*arguments):
        done = fleet.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (chat := tmp_path / "conversations.json").write_text(json.dumps(CHAT))
    ok("person", "add", "anna")
    ok("space", "add", "team")
    ok("space", "share", "team", "anna")
    ok("token", "add", "bot", "--person", "anna")
    ref = json.loads(ok("remember", "The kiln is hot.", "--space", "team", "--json"))["ref"]
    ok("conversations", "import", chat)
    ok("backup", tmp_path / "backup.zip")
    ok("forget", f"team:{ref}")
    ok("token", "revoke", "bot", "--person", "anna")
    assert "before-restore" in ok("restore", tmp_path / "backup.zip")
    assert "kiln is hot" in ok("recall", "kiln", "--space", "team")
    assert "No tokens" in ok("token", "list", "--person", "anna")
    assert "How hot" in ok("conversations", "search", "kiln")
    assert "PostgreSQL" in ok("doctor")
    ok("space", "remove", "team")
    assert "Found 0" not in ok("purge", "kiln is", "--all-spaces", "--yes")
    ok("space", "remove", "team", "--erase")
    assert fleet.ask("SELECT name FROM space_heads ORDER BY 1") == [("anna",), ("owner",)]
    assert [path for path in (tmp_path / "operator").rglob("*") if "zip" not in path.name] == [
        tmp_path / "operator/caches"
    ]


def test_load_and_dump_give_back_the_memories_history_and_tokens(fleet, tmp_path):
    old, new = Machine(tmp_path / "old"), Machine(tmp_path / "new")
    old.env["MEMORY_FILE_PATH"] = str(graph := tmp_path / "elsewhere.jsonl")
    write_graph(graph, entity("Ada", "Was there at first sight."))
    (chat := tmp_path / "conversations.json").write_text(json.dumps(CHAT))
    (old.home / "recipes.txt").write_text("Not a memory.")
    old.clone()
    with old.open() as memory:
        memory.remember("Uses pnpm.", target="project")
        memory.review.keep(memory.remember("Plays the cello.", about="Ada").ref)
        memory.forget(memory.remember("Forgotten.", target="user").ref)
        for scope in ("project", "user", "team"):
            memory.notes.save(Draft("Title", f"A {scope} note.", scope=scope))
        memory.conversations.import_from([chat])
        team = Team(memory.home)
        secret, session = team.token("anna"), memory.start_session().id
    run("remember", "Shared.", "--space", "team", **old.env)
    run("person", "remove", "dan", **old.env)

    def everything(machine):
        with Memory.of(home := Home(machine.settings), machine.open().caller) as memory:
            memory = memory.within("*")
            changes = [e.as_json() for e in memory.history() if "team note" not in str(e)]
            found = memory.search_conversations("kiln")[0].text, memory.start_session(session)
            accounts = home.tokens.of_everyone(), home.people.all()
        shared = run("history", "--space", "team", **machine.env).stdout
        aside = [path.name for path in machine.home.glob("spaces/.removed/*/*")]
        return machine.texts(), changes, found, accounts, shared, aside

    before = everything(old)
    loaded = fleet.run("database", "load", **old.env)
    assert [part in loaded.stdout for part in ("team notes", "recipes.txt")] == [True, True]
    assert "already" in fleet.run("database", "load", old.home).stderr
    one = fleet.local()
    assert len(one.texts()) == 4
    with one.open() as memory:
        assert [card.fact.text for card in memory.review.queue().cards].count(
            "Plays the cello."
        ) == 0
    (new.home / "memory").rmdir()
    assert fleet.run("database", "dump", new.home).returncode == 0
    assert everything(new) == before
    assert one.replica.home.tokens.verify(secret).person == "anna"
    with closing(Home(new.settings)) as home:
        assert home.tokens.verify(secret).person == "anna"
    new.do("undo", next(e for e in before[1] if "cello" in str(e))["change"])
    assert "Plays the cello." not in new.texts()


def test_a_restore_loses_neither_a_removed_space_nor_a_write_beside_it(
    fleet, tmp_path, monkeypatch
):
    fleet.run("person", "add", "anna")
    fleet.run("space", "add", "team")
    fleet.run("remember", "The kiln is hot.", "--space", "team")
    fleet.run("backup", archive := tmp_path / "backup.zip")
    fleet.run("space", "remove", "team", "--erase")
    assert "set aside" in fleet.run("restore", archive).stdout
    fleet.run("space", "add", "team")
    assert fleet.run("restore", archive, "--space", "team").returncode == 0
    assert "kiln is hot" in fleet.run("recall", "kiln", "--space", "team").stdout
    purged = json.loads(fleet.run("purge", "kiln is", "--all-spaces", "--yes", "--json").stdout)
    assert any("removed" in finding["place"] for finding in purged["found"])
    assert len(purged["backups"]) == 2

    def write_meanwhile(home, target):
        target.touch()
        fleet.run("remember", "Written meanwhile.")

    monkeypatch.setattr(moving.backup, "back_up", write_meanwhile)
    settings = Settings.load(os.environ | fleet.env())
    with closing(Replica(settings)) as replica, pytest.raises(Conflict, match="meanwhile"):
        moving.restore(replica, settings, archive, None)
    assert "Written meanwhile" in fleet.run("recall", "meanwhile").stdout
