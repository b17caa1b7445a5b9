import subprocess
import sys
from pathlib import Path

import pytest
from mcp.shared.exceptions import MCPError

from support import ROOT
from support.clients import in_process, over_stdio
from support.graphs import entity, relation
from support.notes import save
from support.recall import texts

PRIVATE = "zanzibar"


@pytest.fixture
def calls():
    """A call of every tool, aimed at private content wherever that is possible."""
    with in_process(user_scope=True) as owner:
        block = owner.call("remember", text=f"Holiday plans: {PRIVATE}.", target="user")
        note = save(owner, "Holiday plans", PRIVATE, scope="user")
        owner.call("remember", text="Holiday plans are made in May.", about="A")
        session = owner.call("start_session")["session"]
    return [
        ("start_session", {"session": session}),
        ("recall", {"query": "holiday plans"}),
        ("recall", {"query": "holiday plans", "sources": ["user"]}),
        ("recall", {"query": "holiday plans", "as_of": "2999-01-01"}),
        ("remember", {"text": "Holiday plans: none."}),
        ("remember", {"text": "Holiday plans: none.", "target": "user"}),
        ("revise", {"match": block["ref"], "new_text": "x"}),
        ("revise", {"match": note, "new_text": "x"}),
        ("forget", {"match": "Holiday plans"}),
        ("forget", {"match": "plans for the holiday"}),
        ("undo", {"change": block["change"]}),
        ("search_conversations", {"query": "holiday plans"}),
        ("create_entities", {"entities": [entity("B")]}),
        ("create_relations", {"relations": [relation("A", "B")]}),
        ("add_observations", {"observations": [{"entityName": "A", "contents": ["x"]}]}),
        ("delete_observations", {"deletions": [{"entityName": "A", "observations": ["x"]}]}),
        ("delete_relations", {"relations": [relation("A", "B")]}),
        ("delete_entities", {"entityNames": ["A"]}),
        ("read_graph", {}),
        ("search_nodes", {"query": "holiday"}),
        ("open_nodes", {"names": ["A"]}),
        ("memory_save", {"title": "T", "body": PRIVATE, "scope": "user"}),
        ("memory_search", {"query": "holiday", "scopes": ["user"]}),
        ("memory_read", {"id": note}),
        ("memory_doctor", {"scopes": ["user"]}),
    ]


def files_under(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: path.read_bytes() for path in paths if path.suffix in (".md", ".jsonl")}


def test_a_shared_audience_gets_nothing_private_from_any_tool(calls, user, profile):
    before = (files_under(user / ".ecc"), profile["user"].read_bytes())
    with in_process(audience="shared", user_scope=True) as shared:
        assert {tool for tool, _ in calls} - {"search_conversations"} == shared.tools().keys()
        for tool, arguments in calls:
            assert PRIVATE not in shared.result(tool, **arguments).model_dump_json(), tool
        assert "user" not in shared.call("start_session")
        with pytest.raises(MCPError):
            shared.read("memory://user")
    assert (files_under(user / ".ecc"), profile["user"].read_bytes()) == before


def test_a_read_only_caller_changes_nothing_with_any_tool(calls, user):
    before = files_under(user, Path.cwd())
    with in_process(read_only=True, user_scope=True) as reader:
        for tool, arguments in calls:
            assert reader.result(tool, **arguments).is_error == (tool not in reader.tools()), tool
    assert files_under(user, Path.cwd()) == before


def test_a_shared_audience_leaves_pins_and_the_changes_of_others(client):
    pinned = client.call("remember", text="No nuts.", pinned=True)
    other = client.call("remember", text="Standup at ten.")
    with in_process("bot", audience="shared") as shared:
        assert shared.refusal("remember", text="Mine.", pinned=True)
        assert shared.refusal("forget", match=pinned["ref"])
        assert shared.refusal("revise", match=pinned["ref"], new_text="Nuts.")
        assert shared.refusal("undo", change=other["change"])
        shared.call("undo", change=shared.call("remember", text="Standup is off.")["change"])
        assert texts(shared, "standup") == ["No nuts.", "Standup at ten."]


def test_recall_keeps_the_user_scope_locked(calls, client):
    assert PRIVATE not in texts(client, "holiday plans", sources=["notes"])


def test_the_flags_of_a_real_server_bind(calls):
    with over_stdio("--tools", "core", "--audience", "shared", "--read-only") as client:
        assert client.tools().keys() >= {"recall"}
        assert not client.tools().keys() & {"remember", "read_graph"}
        assert texts(client, "holiday") == ["Holiday plans are made in May."]


def test_the_example_host_builds_its_prompt(calls):
    command = [sys.executable, ROOT / "examples/host.py", "When are holiday plans made?"]
    system, context, _ = subprocess.check_output(command, text=True).split("[user]")
    assert f"Holiday plans: {PRIVATE}." in system
    assert "A: Holiday plans are made in May." in context
