import json
import os
import subprocess
from pathlib import Path

import pytest

from support import MERKWERK
from support.clients import rpc, run
from support.graphs import entity, filler, records_in, write_graph

HELLO = (
    '{"jsonrpc":"2.0","id":"hello","method":"initialize","params":{"protocolVersion":"2025-06-18",'
    '"capabilities":{},"clientInfo":{"name":"raw","version":"1"}}}\n'
    '{"jsonrpc":"2.0","method":"notifications/initialized"}\n'
)


def create(key, name):
    return json.dumps(rpc(key, "create_entities", {"entities": [entity(name)]})) + "\n"


def test_all_requests_sent_before_the_end_of_input_are_answered_in_order(graph_file):
    write_graph(graph_file, *filler())
    done = run("stdio", stdin=HELLO + "".join(create(n, str(n)) for n in range(200)))
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 201)
    assert [r["name"] for r in records_in(graph_file)[100:]] == [str(n) for n in range(200)]


def test_a_lone_surrogate_is_named():
    reply = json.loads(run("stdio", stdin=HELLO + create(1, "a\ud83d")).stdout.splitlines()[1])
    assert "entities[0].name holds a lone surrogate" in reply["result"]["content"][0]["text"]


@pytest.mark.skipif(os.name == "nt", reason="no SIGTERM")
def test_sigterm_checkpoints_and_exits(graph_file):
    write_graph(graph_file, *filler())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([MERKWERK, "stdio"], **pipes) as process:
        process.stdin.write(HELLO + create(1, "last"))
        process.stdout.readline()
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 0
    assert records_in(graph_file)[-1]["name"] == "last"


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs /proc")
def test_the_input_is_not_read_from_descriptor_0():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([MERKWERK, "stdio"], **pipes) as process:
        process.stdin.write(HELLO)
        assert json.loads(process.stdout.readline())["id"] == "hello"
        assert Path(f"/proc/{process.pid}/fd/0").readlink() == Path(os.devnull)


@pytest.mark.parametrize(
    ("name", "value"),
    [("SEARCH_RESULT_LIMIT", "many"), ("MERKWERK_SEARCH", "fuzzy"), ("MEMORY_FILE_PATH", ".")],
)
def test_a_bad_setting_stops_the_start_with_one_line(name, value):
    done = run("stdio", **{name: value})
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert name in done.stderr
