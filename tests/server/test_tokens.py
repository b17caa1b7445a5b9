import contextlib
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import MCPError

from merkwerk import Memory
from merkwerk.access.tokens import Token
from support import ROOT
from support.clients import BEARER, TOKEN, in_process, over_http, run, serving
from support.notes import save

READ = ("recall", {"query": "quokka"})


def add(name, *flags):
    return json.loads(run("token", "add", name, *flags, "--json").stdout)["token"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_a_token_has_its_own_name_and_can_be_shut_out_alone(home):
    first, second = add("first"), add("second", "--expires", "90d")
    with serving() as served:
        with over_http(served.url, first) as client:
            client.call("remember", text="Has a quokka.")
            assert (
                client.call("memory_save", title="T", body="B")["memory"]["sourceHarness"]
                == "first"
            )
        assert run("token", "revoke", "first").returncode == 0
        assert served.post(READ, headers=bearer(first)).status_code == 401
        assert "Has a quokka." in served.post(READ, f"/mcp?token={second}", headers={}).text
        metrics = served.http.get("/metrics", headers=BEARER).text
        log = served.stop()
    assert 'merkwerk_tool_calls_total{caller="first",outcome="ok",tool="remember"} 1.0' in metrics
    assert "POST /mcp status=200 caller=first tool=remember outcome=ok ms=" in log
    assert not any(text in log + metrics for text in (first, second, TOKEN, "quokka"))
    assert json.loads(run("history", "--json").stdout)[0]["by"] == "first"
    assert [token["name"] for token in json.loads(run("token", "list", "--json").stdout)] == [
        "second"
    ]
    assert not any(second.encode() in path.read_bytes() for path in home.glob("merkwerk.db*"))


def test_the_check_without_a_wait_admits_only_what_the_full_one_would(home):
    with Memory() as server, Memory() as command, ThreadPoolExecutor(1) as pool:
        tokens, database = server.home.tokens, command.home.tokens.database

        def in_use(name):
            secret = command.home.tokens.add(Token(name))
            assert tokens.verify_at_once(secret) is None, "its use must be noted first"
            assert tokens.verify(secret).name == tokens.verify_at_once(secret).name == name
            return secret

        secret = in_use("revoked")
        assert tokens.verify_at_once(secret + "0") is None
        asking = tokens.database.run(lambda: pool.submit(tokens.verify_at_once, secret).result(10))
        assert asking is None, "another thread has the database"
        command.home.tokens.revoke("revoked")
        assert tokens.verify_at_once(secret) is None
        secret = in_use("expired")
        database.run(lambda: database.execute("UPDATE tokens SET expires = '2020'"))
        assert tokens.verify_at_once(secret) is None
        secret = in_use("deleted")
        (home / "access.db").unlink()
        assert tokens.verify_at_once(secret) is None


def test_tokens_and_grants_of_the_release_keep_all_stores_and_gain_no_project(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/promises/samples/home-0.1.0.zip") as archive:
        archive.extractall(tmp_path)
    with Memory(tmp_path / "home") as memory:
        callers = [token.caller(memory.caller) for token in memory.home.tokens.all()]
    assert [caller.name for caller in callers] == ["phone", "web"]
    for caller in callers:
        assert caller.stores == memory.caller.stores
        assert (caller.reach, caller.all_projects) == (frozenset(), False)


def test_rights_bind_tools_and_resources():
    bot = add("bot", "--tools", "core,research", "--audience", "shared", "--read-only")
    with serving() as served, over_http(served.url, bot) as client, over_http(served.url) as owner:
        assert client.tools().keys() == {"start_session", "recall", "search", "fetch"}
        assert "search" not in owner.tools()
        assert client.refusal("read_graph")
        assert client.refusal("remember", text="x")
        for uri in ("memory://user", "memory://knowledge-graph"):
            with pytest.raises(MCPError):
                client.read(uri)
        assert served.http.get("/metrics", headers=bearer(bot)).status_code == 401


def test_a_token_cannot_widen_the_server_or_outlive_its_expiry():
    with Memory() as memory:
        expired = memory.home.tokens.add(Token("old", expires="2001-01-01T00:00:00.000Z"))
    with serving("--tools", "graph", "--read-only") as served:
        assert served.post(READ, headers=bearer(expired)).status_code == 401
        with over_http(served.url, add("wide")) as client:
            assert client.tools().keys() == {"read_graph", "search_nodes", "open_nodes"}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["add", "My Bot"], "must be 1 to 64"),
        (["add", "file"], "meaning of its own"),
        (["add", "a", "--expires", "2001-01-01"], "future"),
        (["add", "a", "--tools", "web"], "--tools"),
        (["revoke", "nobody"], "No token is named"),
    ],
)
def test_bad_token_commands_say_why(args, words):
    assert words in run("token", *args).stderr


def test_limits_never_lock_out_another_token():
    noisy = add("noisy")
    with serving(MERKWERK_RATE_LIMIT="1") as served:
        assert {served.post(READ, headers=bearer("wrong")).status_code for _ in range(90)} == {
            401,
            429,
        }
        assert {served.post(READ, headers=bearer(noisy)).status_code for _ in range(20)} == {
            200,
            429,
        }
        assert served.post(READ).status_code == 200
        assert served.post(READ, headers={}).status_code == 401


def test_search_and_fetch_are_what_chatgpt_expects(client, monkeypatch):
    body = "Intro. " * 60 + "\n\nFeed the quokka."
    note = save(client, "Zoo", body)
    private = client.call("remember", text="Loves her quokka.", target="user")["ref"]
    monkeypatch.setenv("MERKWERK_PUBLIC_URL", "https://m.example")
    with in_process(toolsets=frozenset({"research"}), audience="shared") as research:
        result = research.result("search", query="quokka")
        wanted = {"id": note, "title": "Zoo", "url": f"https://m.example/item/{note}"}
        assert (
            json.loads(result.content[0].text) == result.structured_content == {"results": [wanted]}
        )
        assert research.call("fetch", id=note).items() >= (wanted | {"text": body}).items()
        assert research.refusal("fetch", id=private)


def test_a_restore_revives_no_revoked_token_but_fills_a_new_home(tmp_path):
    add("gone")
    run("backup", tmp_path / "b.zip")
    run("token", "revoke", "gone")
    add("new")
    for settings, name in (({}, "new"), ({"MERKWERK_HOME": str(tmp_path / "fresh")}, "gone")):
        assert run("restore", tmp_path / "b.zip", **settings).returncode == 0
        assert [
            t["name"] for t in json.loads(run("token", "list", "--json", **settings).stdout)
        ] == [name]


def test_a_subscription_ends_with_its_token():
    async def listen(sdk):
        events = []
        with anyio.fail_after(20), contextlib.suppress(SubscriptionLost):
            async with sdk.listen(resource_subscriptions=["memory://pinned"]) as stream:
                run("token", "revoke", "bot")
                run("remember", "News.", "--pinned")
                events = [event async for event in stream]
        return events

    token = add("bot")
    with serving() as served, over_http(served.url, token) as client:
        assert client.portal.call(listen, client.sdk) == []
