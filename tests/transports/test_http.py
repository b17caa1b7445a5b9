import re
import socket
import time

import pytest

from support.clients import BEARER, TOKEN, over_http, run, serving
from support.graphs import entity, filler, records_in, write_graph

READ = ("read_graph", {})


def test_the_token_comes_in_three_ways_and_is_never_printed():
    with serving() as served:
        for path in ("/mcp", "/mcp/"):
            assert served.post(READ, path).status_code == 200
            assert served.post(READ, path, headers={"X-API-Key": TOKEN}).status_code == 200
            assert served.post(READ, f"{path}?token={TOKEN}", headers={}).status_code == 200
            for wrong in ({}, {"Authorization": "Bearer no"}, {"Authorization": f"Basic {TOKEN}"}):
                assert served.post(READ, path, headers=wrong).status_code == 401
        assert TOKEN not in served.stop()


def test_any_host_passes_but_no_foreign_origin():
    with serving() as served:
        assert served.post(READ, headers=BEARER | {"Host": "m.example"}).status_code == 200
        assert (
            served.post(READ, headers=BEARER | {"Origin": "http://localhost:3"}).status_code == 200
        )
        for origin in (
            "https://m.example",
            "https://claude.ai",
            "null",
            "http://localhost.example",
        ):
            refused = served.post(READ, headers=BEARER | {"Origin": origin})
            assert (refused.status_code, "MERKWERK_PUBLIC_URL" in refused.text) == (403, True)


def test_with_a_public_url_only_it_and_loopback_pass():
    own = {"Host": "m.example", "Origin": "https://m.example"}
    with serving(MERKWERK_PUBLIC_URL="https://m.example") as served:
        assert served.post(READ).status_code == 200
        assert served.post(READ, headers=BEARER | own).status_code == 200
        assert served.post(READ, headers=BEARER | {"Host": "other.example"}).status_code == 421


def test_health(graph_file):
    with serving() as served:
        assert served.http.get("/healthz").json() == {"status": "ok"}
        assert served.http.get("/healthz?token=wrong").status_code == 401
        graph_file.write_text("no graph")
        reply = served.http.get("/healthz")
        assert (reply.status_code, reply.json()) == (503, {"status": "error"})


def test_bad_bodies_are_refused():
    with serving() as served:
        assert served.post(("search_nodes", {"query": "x" * 2**22})).status_code == 413
        assert (
            "query holds a lone surrogate"
            in served.post(("search_nodes", {"query": "\udc00"})).text
        )
        assert served.post(b"{").status_code == 400


def test_without_a_token_one_is_made_kept_and_printed(home):
    for _ in range(2):
        with serving(MCP_AUTH_TOKEN="") as served:
            token = (home / "token").read_text().strip()
            with over_http(served.url, token) as client:
                assert client.call("read_graph")["entities"] == []
            assert f"Bearer {token}" in served.stop()


def test_sigterm_checkpoints_and_exits(graph_file):
    write_graph(graph_file, *filler())
    with serving() as served:
        served.post(("create_entities", {"entities": [entity("last")]}))
        served.stop()
        assert served.process.returncode == 0
    assert records_in(graph_file)[-1]["name"] == "last"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"MCP_AUTH_TOKEN": "short"}, "MCP_AUTH_TOKEN needs 16"),
        ({"MCP_HOST": "0.0.0.0"}, "MCP_AUTH_TOKEN must be set"),
        ({"MCP_PORT": "http"}, "MCP_PORT must be"),
        ({}, "is in use"),
    ],
)
def test_a_start_that_cannot_work_says_why(settings, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("serve", **{"MCP_PORT": str(taken.getsockname()[1])} | settings)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert words in done.stderr


@pytest.mark.parametrize("path", ["/mcp", "/transfer", "/sign-in"])
def test_a_client_that_leaves_during_its_upload_is_no_failure_of_the_server(path):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {TOKEN}\r\nContent-Length: 9"
    with serving() as served:
        with socket.create_connection(("127.0.0.1", served.http.base_url.port)) as connection:
            connection.sendall(f"{head}\r\n\r\nhalf".encode())
        while not (logged := re.search(f"POST {path} .*\n", served.printed())):
            time.sleep(0.02)
        logged = logged[0]
    assert "status=400" in logged
