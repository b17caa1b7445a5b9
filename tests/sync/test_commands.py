"""Real homes, a real server and a real proxy."""

import json
import time

import pytest

from merkwerk.resident import control
from support import nginx
from support.clients import BEARER, free_port, over_stdio, serving
from support.graphs import entity, write_graph
from support.sync import Machine


@pytest.fixture
def machines(tmp_path):
    return [Machine(tmp_path / name) for name in ("server", "laptop", "desktop")]


def token_for(server, name, *more):
    return server.run("token", "add", name, *more).stdout.strip()


def test_two_running_homes_sync_through_nginx_with_tls(machines, tmp_path):
    server, laptop, desktop = machines
    port, certificate = free_port(), nginx.certificate(tmp_path)
    url = f"https://127.0.0.1:{port}"
    laptop.do("remember", "Stored before joining.")
    with (
        serving(MERKWERK_PUBLIC_URL=url, **server.env) as served,
        nginx.proxying(tmp_path, port, served.base, tls=certificate),
    ):
        for machine in (laptop, desktop):
            join = "sync", "join", url, "--token", token_for(server, machine.folder.name, "--sync")
            assert "--ca-file" in machine.run(*join).stderr
            assert machine.run(*join, "--ca-file", certificate).returncode == 0
        assert desktop.texts() == ["Stored before joining."]
        try:
            with (
                over_stdio("--client", "a", env=laptop.env | {"MERKWERK_RESIDENT": "on"}) as writer,
                over_stdio("--client", "b", env=desktop.env) as reader,
            ):
                writer.call("remember", text="The kiln is fired on Tuesdays.")
                deadline = time.monotonic() + 60
                while not reader.call("recall", query="kiln")["items"]:
                    assert time.monotonic() < deadline
                    time.sleep(0.2)
        finally:
            control.stop(laptop.home)
        assert "Tuesdays" in served.post(("recall", {"query": "kiln"})).text
        assert laptop.run("purge", "before joining", "--yes").returncode == 0
        assert [m.run("sync", "now").returncode for m in (laptop, desktop)] == [0, 0]
        assert [path for m in machines for path in m.files_holding("before joining")] == []
        served.process.terminate()
        served.process.wait()
        laptop.do("remember", "Offline.")
        assert "(502)" in laptop.run("sync", "now").stderr
    status = json.loads(laptop.run("sync", "status", "--json").stdout)
    assert [status[key] for key in ("unsent", "conflicts", "held")] == [1, 0, 0]
    assert "has not got the last 1 change" in laptop.run("sync", "leave").stdout
    assert "joined no server" in laptop.run("sync", "now").stderr
    assert "Offline." in laptop.texts()


def test_a_proxy_with_a_small_limit_gets_smaller_requests_or_is_named(machines, tmp_path):
    (server, laptop, _), port = machines, free_port()
    with (
        serving(**server.env) as served,
        nginx.proxying(tmp_path, port, served.base, more="client_max_body_size 8k;"),
    ):
        for number in range(30):
            laptop.do("remember", f"Fact {number}.", about="Ada")
        join = "sync", "join", f"http://127.0.0.1:{port}/mcp"
        assert laptop.run(*join, "--token", token_for(server, "l", "--sync")).returncode == 0
        write_graph(laptop.graph, entity("Bo", "word " * 4000), entity("Ada", *laptop.texts()))
        assert "client_max_body_size" in laptop.run("sync", "now").stderr
    assert (len(server.texts()), laptop.counts().unsent) == (30, 1)


def test_only_a_sync_token_syncs_and_it_does_nothing_else(machines):
    server, laptop, _ = machines
    with serving(**server.env) as served:
        join, own = ("sync", "join", served.base, "--token"), token_for(server, "l", "--sync")
        for token in ("mwk_wrong", token_for(server, "claude"), BEARER["Authorization"][7:]):
            assert "no sync token" in laptop.run(*join, token).stderr
        assert not [*laptop.home.glob("*sync*.zip"), *laptop.home.glob("sync.json")]
        assert served.post(("recall", {}), headers={"x-api-key": own}).status_code == 401
        newer = served.post('{"protocol": 2}', "/sync/states", headers={"x-api-key": own})
        assert newer.json()["code"] == "protocol"
        assert "is a server" in server.run(*join, own).stderr
        assert laptop.run(*join, own).returncode == 0
        assert "joined a server" in laptop.run("person", "add", "anna").stderr
        server.run("token", "revoke", "l")
        assert "revoked" in laptop.run("sync", "now").stderr
        assert laptop.run(*join, token_for(server, "l", "--sync")).returncode == 0
    assert "--sync takes no" in server.run("token", "add", "x", "--sync", "--tools", "core").stderr


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://memory.example.org", "Plain HTTP"),
        ("memory.example.org", "must look like"),
        ("https://me:secret@memory.example.org", "must look like"),
    ],
)
def test_an_unsafe_address_is_refused_before_anything_is_sent(machines, url, cause):
    assert cause in machines[1].run("sync", "join", url, "--token", "mwk_x").stderr
