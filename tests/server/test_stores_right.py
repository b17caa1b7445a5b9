"""`--stores` holds for every tool and resource."""

import json

import pytest
from mcp.shared.exceptions import MCPError

from merkwerk import Draft, Memory
from merkwerk.caller import STORES, TOOLSETS
from merkwerk.errors import NotAllowed
from merkwerk.mcp.catalog import TOOLS
from support.clients import TOKEN, in_process, over_http, over_stdio, run, serving

SECRETS = dict(zip(STORES, ("umber", "mauve", "garnet", "nougat", "cobalt"), strict=True))
GRAPH_TOOLS = {name for name, tool in TOOLS.items() if tool.toolset == "graph"}
GONE = {
    "graph": GRAPH_TOOLS | {"rename", "merge"},
    "notes": {"memory_save", "memory_search", "memory_read", "memory_doctor"},
    "conversations": {"search_conversations"},
}
RESOURCES = {"user": "user", "memory": "pinned", "graph": "knowledge-graph"}
WRITES = {
    "user": [{"target": "user"}],
    "memory": [{}, {"target": "project"}, {"pinned": True}],
    "graph": [{"about": "Quokka"}],
}


@pytest.fixture
def stored(tmp_path):
    """By store: the ref of its item, and the change that made it."""
    text = {store: f"The quokka likes {word}." for store, word in SECRETS.items()}
    message = {"sender": "human", "text": text["conversations"]}
    export = tmp_path / "conversations.json"
    export.write_text(json.dumps([{"uuid": "1", "name": "Zoo", "chat_messages": [message]}]))
    with Memory() as memory:
        memory.conversations.import_from([export])
        memory.remember("The quokka of this zoo is mauve.", target="project")
        done = {
            "user": memory.remember(text["user"], target="user"),
            "memory": memory.remember(text["memory"], pinned=True),
            "graph": memory.remember(text["graph"], about="Quokka"),
        }
        note = memory.notes.save(Draft("Quokka", text["notes"]))
    return {s: (d.ref, d.change) for s, d in done.items()} | {"notes": (note.note.id, note.change)}


def everything_read(client):
    calls = [
        ("start_session", {}),
        ("recall", {"query": "quokka"}),
        ("recall", {"query": "What did the quokka like before?"}),
        ("recall", {"query": "quokka", "project": "*", "as_of": "2999-01-01"}),
        ("recall", {"since": "2001-01-01"}),
        ("recall", {"about": "Quokka"}),
        *((tool, {"query": "quokka"}) for tool in TOOLS if "search" in tool),
        *((tool, {}) for tool in ("read_graph", "review", "memory_doctor")),
        ("open_nodes", {"names": ["Quokka"]}),
        ("forget", {"match": "quokka"}),
        ("remember", {"text": "The quokka likes figs."}),
        ("remember", {"text": "The quokka likes dates.", "target": "user"}),
    ]
    return "".join(client.result(tool, **sent).model_dump_json() for tool, sent in calls)


@pytest.mark.parametrize("closed", STORES)
def test_a_closed_store_is_neither_read_nor_written(stored, closed):
    rights = {"toolsets": frozenset(TOOLSETS), "stores": frozenset(STORES) - {closed}}
    with in_process(**rights) as client:
        assert TOOLS.keys() - client.tools().keys() == GONE.get(closed, set())
        read = everything_read(client)
        assert {store for store, word in SECRETS.items() if word in read} == rights["stores"]
        for tool in GONE.get(closed, ()):
            assert "closed" in client.refusal(tool)
        for sent in WRITES.get(closed, ()):
            assert "closed" in client.refusal("remember", text="It naps.", **sent)
        if closed in RESOURCES:
            with pytest.raises(MCPError):
                client.read(f"memory://{RESOURCES[closed]}")
        if closed in stored:
            ref, change = stored[closed]
            target = "memory" if closed == "user" else "user"
            refusals = [
                client.refusal("fetch", id=ref),
                client.refusal("revise", match=ref, new_text="It naps."),
                client.refusal("forget", match=ref),
                client.refusal("undo", change=change),
                client.refusal("remember", text="It naps.", target=target, replaces=ref),
            ]
            assert SECRETS[closed] not in "".join(refusals)


def test_the_library_keeps_a_closed_graph_closed(stored):
    with Memory() as memory:
        caller = memory.caller.narrowed("private", False, memory.caller.toolsets, ["memory"])
        limited = Memory.of(memory.home, caller)
        assert {edit.source for entry in limited.history() for edit in entry.edits} == {"memory"}
        for verb in (limited.graph.read_graph, limited.graph.entities, limited.graph.revision):
            with pytest.raises(NotAllowed):
                verb()


def test_the_flag_binds_stdio_the_server_its_tokens_and_its_dashboard(stored):
    def found(client):
        return {item["source"] for item in client.call("recall", query="quokka")["items"]}

    with over_stdio("--client", "a", "--stores", "graph") as client:
        assert found(client) == {"graph"}
    secret = run("token", "add", "bot", "--stores", "user,graph").stdout.strip()
    assert "stores: graph,user  projects: none" in run("token", "list").stdout
    with serving("--stores", "user,notes") as served:
        with over_http(served.url, secret) as client:
            assert found(client) == {"user"}
        served.http.get(f"/?token={TOKEN}")
        for path in ("/", "/?q=quokka", "/profile", "/history", "/review", "/access"):
            page = served.http.get(path)
            assert page.status_code == 200, path
            assert not any(word in page.text for word in ("mauve", "garnet", "cobalt")), path
        assert served.http.get("/graph").status_code == 403


def test_an_unknown_store_lists_the_known_ones():
    assert ",".join(STORES) in run("token", "add", "bot", "--stores", "graphs").stderr
    assert "No tokens" in run("token", "list").stdout
