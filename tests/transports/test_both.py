"""What must hold on stdio and HTTP, for clients of 2025 and of 2026."""

import contextlib

import anyio
import pytest

from support.clients import over_http, over_stdio, serving
from support.graphs import entity, names, write_graph

URI = "memory://knowledge-graph"


@contextlib.contextmanager
def connect(transport, mode):
    if transport == "stdio":
        with over_stdio(mode=mode) as client:
            yield client
    else:
        with serving() as served, over_http(served.url, mode=mode) as client:
            yield client


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_fact_is_found_again_after_a_restart(transport, mode):
    with connect(transport, mode) as client:
        assert client.sdk.protocol_version[:4] == {"legacy": "2025", "auto": "2026"}[mode]
        client.call("create_entities", entities=[entity("Jörg", "trinkt Kaffee ohne Zucker")])
    with connect(transport, mode) as client:
        assert names(client.call("search_nodes", query="Was trinkt Joerg?")) == ["Jörg"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_2026_listener_hears_of_writes_and_hand_edits(transport, graph_file):
    async def listen(sdk):
        with anyio.fail_after(20):
            async with sdk.listen(resource_subscriptions=[URI]) as events:
                await sdk.call_tool("create_entities", {"entities": [entity("A")]})
                first = await anext(events)
                write_graph(graph_file, entity("B"))
                return [first.uri, (await anext(events)).uri]

    with connect(transport, "auto") as client:
        assert client.portal.call(listen, client.sdk) == [URI, URI]


@pytest.mark.filterwarnings("ignore:resources/subscribe")
def test_a_2025_subscriber_hears_of_hand_edits(graph_file):
    with over_stdio(mode="legacy") as client:
        client.ask("subscribe_resource", URI)
        write_graph(graph_file, entity("B"))
        assert client.notifications.get(timeout=20).params.uri == URI
