"""One caller, or one other process, cannot keep a server from serving the rest."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from mcp.shared.exceptions import MCPError

from merkwerk.mcp.subscriptions import MOST_STREAMS_EACH
from support.clients import over_http, over_stdio, run, serving

HOLD = """
import pathlib, sys
from merkwerk.storage.locks import ProcessLock
with ProcessLock(pathlib.Path(sys.argv[1])).held():
    print(flush=True)
    sys.stdin.read()
"""


@contextlib.contextmanager
def held_by_another_process(lock):
    command, pipe = [sys.executable, "-c", HOLD, lock], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline()
        yield


def test_a_waiting_write_holds_up_no_read_token_check_or_health_check(home):
    named = {"Authorization": f"Bearer {run('token', 'add', 'bot').stdout.strip()}"}
    with serving() as served, ThreadPoolExecutor(1) as pool:
        served.post(("remember", {"text": "The boat is blue."}))
        with held_by_another_process(home / "write.lock"):
            write = pool.submit(served.post, ("remember", {"text": "The sail is red."}))
            assert not wait([write], timeout=1).done
            assert "blue" in served.post(("recall", {"query": "boat"}), headers=named).text
            assert served.http.get("/healthz").status_code == 200
            assert not write.done()
        assert write.result().json()["result"]["structuredContent"]["stored"]


def test_each_token_has_its_own_share_of_streams():
    def listen(stack, client):
        stream = client.sdk.listen(resource_subscriptions=["memory://pinned"])
        stack.enter_context(client.portal.wrap_async_context_manager(stream))

    secret = run("token", "add", "bot").stdout.strip()
    with (
        serving() as served,
        over_http(served.url, secret) as bot,
        over_http(served.url) as owner,
        contextlib.ExitStack() as streams,
    ):
        for _ in range(MOST_STREAMS_EACH):
            listen(streams, bot)
        with pytest.raises(MCPError, match="streams open already"):
            listen(streams, bot)
        listen(streams, owner)


def test_a_huge_query_is_cut_and_answered():
    with over_stdio() as client:
        assert "Only the first" in client.call("recall", query="a" * 3_000_000)["notice"]
