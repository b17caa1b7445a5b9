"""The direct answer to a plain `tools/call` must be the one that the SDK would give."""

import json

import pytest
from filelock import FileLock
from starlette.requests import Request

from merkwerk.web.endpoint import plain_call
from support.clients import BEARER, rpc, serving
from support.graphs import entity, write_graph
from support.residents import RawWindow

PLAIN = {
    "Content-Type": "application/json",
    "accept": "application/json, text/event-stream",
    "mcp-protocol-version": "2025-11-25",
}
ROUNDABOUT = PLAIN | {"accept": "*/*"}
CALL = rpc(1, "read_graph", {})


def is_direct(message, headers=PLAIN, method="POST"):
    raw = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    request = Request({"type": "http", "method": method, "headers": raw})
    return plain_call(request, json.dumps(message)) is not None


def test_both_ways_give_the_same_reply(graph_file):
    write_graph(graph_file, entity("Jürgen", "Keeps bees 🐝"))
    meta = {"progressToken": 3, "claudecode/toolUseId": "t1"}
    messages = [
        CALL,
        CALL | {"params": {"name": "read_graph", "_meta": meta}},
        rpc("key", "search_nodes", {"query": "bees", "unknown": None}),
        rpc(2**70, "recall", {"query": "bees"}),
        rpc(0, "open_nodes", {"names": 7}),
        rpc(-1, "open_nodes", {"names": ["\ufffd"]}),
        rpc(2, "delete_entities", {"entityNames": ["Nobody"]}),
        rpc(3, "no_such_tool", {}),
    ]
    with serving() as served:

        def reply(message, headers):
            got = served.post(json.dumps(message), headers=BEARER | headers)
            return got.status_code, got.headers["content-type"], got.json()

        for version in ("2025-03-26", "2025-06-18", "2025-11-25"):
            own = {"mcp-protocol-version": version}
            for message in messages:
                assert is_direct(message, PLAIN | own)
                assert not is_direct(message, ROUNDABOUT | own)
                direct = reply(message, PLAIN | own)
                assert direct == reply(message, ROUNDABOUT | own)
                assert "result" in direct[2]
        assert served.stop().count("tool=open_nodes outcome=error") >= 6


def test_a_direct_call_keeps_to_the_callers_rights(graph_file):
    write = rpc(1, "create_entities", {"entities": [{"name": "A", "entityType": "thing"}]})
    with serving("--tools", "graph", "--read-only") as served:
        for message in (write, rpc(1, "recall", {"query": "a"})):
            reply = served.post(json.dumps(message), headers=BEARER | PLAIN)
            assert reply.json()["result"]["isError"]
        assert served.post(json.dumps(CALL), headers=PLAIN).status_code == 401
    assert not graph_file.exists()


@pytest.mark.parametrize(
    "change",
    [
        {"id": None},
        {"id": True},
        {"id": 1.5},
        {"jsonrpc": "1.0"},
        {"method": "ping"},
        {"result": {}},
        {"params": {"name": "read_graph", "arguments": None}},
        {"params": {"name": "read_graph", "task": {}}},
        {"params": {"name": "read_graph", "_meta": {"other": 1}}},
    ],
)
def test_an_unusual_message_is_left_to_the_sdk(change):
    assert not is_direct(CALL | change)


def test_an_unusual_request_is_left_to_the_sdk():
    assert not is_direct([CALL])
    assert not is_direct(CALL, method="PUT")
    assert not is_direct(CALL, PLAIN | {"mcp-protocol-version": "2026-07-28"})
    assert not is_direct(CALL, PLAIN | {"Content-Type": "text/plain"})


def test_over_stdio_too_both_ways_give_the_same_reply(graph_file):
    write_graph(graph_file, entity("Jürgen", "Keeps bees 🐝"))
    with RawWindow() as window:
        for name, arguments in [("recall", {"query": "bees"}), ("open_nodes", {"names": 7})]:
            plain = {"name": name, "arguments": arguments}
            unusual = plain | {"_meta": {"other": 1}}
            assert window.ask("tools/call", plain) == window.ask("tools/call", unusual)


def test_over_stdio_a_cancelled_call_that_has_not_begun_is_dropped(home):
    with RawWindow() as window:
        with FileLock(home / "write.lock"):
            window.begin("remember", text="The boat is blue.")
            window.write(rpc("late", "remember", {"text": "The ferry is red."}))
            window.write({"method": "notifications/cancelled", "params": {"requestId": "late"}})
            window.ask("ping", {})
        assert window.texts("boat ferry") == ["The boat is blue."]
    assert window.unasked == []
