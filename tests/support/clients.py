"""The SDK's own client, made synchronous, against a server in this process or in another."""

import contextlib
import json
import os
import queue
import socket
import ssl
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from merkwerk.caller import Caller
from merkwerk.mcp.service import Service
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.settings import Settings
from support import MERKWERK, warm

TOKEN = "test-token-" + "0123456789abcdef"
# No proxy, and no certificates, which are slow to read.
PLAIN_HTTP = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


class Refused(Exception):
    """A tool error."""


class Connection:
    def __init__(self, portal, sdk, notifications):
        self.portal, self.sdk, self.notifications = portal, sdk, notifications

    def ask(self, method, *args):
        return self.portal.call(getattr(self.sdk, method), *args)

    def result(self, tool, /, **arguments):
        return self.ask("call_tool", tool, arguments)

    def call(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        if result.is_error:
            raise Refused(result.content[0].text)
        return result.structured_content

    def refusal(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert result.is_error, f"{tool} went through: {result.structured_content}"
        return result.content[0].text

    def tools(self):
        return {tool.name: tool for tool in self.ask("list_tools").tools}

    def read(self, uri):
        return self.ask("read_resource", uri).contents[0].text


@contextlib.contextmanager
def connected(server, **options):
    notifications = queue.Queue()

    async def collect(message):
        notifications.put(message)

    client = Client(server, message_handler=collect, cache=None, **options)
    with start_blocking_portal() as portal:
        context = portal.wrap_async_context_manager(client)
        sdk = context.__enter__()
        try:
            yield Connection(portal, sdk, notifications)
        finally:
            # Without the test's exception, which would come back wrapped in groups.
            context.__exit__(None, None, None)


@contextlib.contextmanager
def in_process(name="tester", **rights):
    """Starts at once. `rights` are fields of `Caller`; the settings come from the environment."""
    caller = Caller(name, **{"project": Path.cwd(), "harness": name} | rights)
    service = Service(Memory.of(Home(Settings.load()), caller), lambda _: caller)
    with contextlib.closing(service), connected(service.server) as connection:
        yield connection


@contextlib.contextmanager
def over_stdio(*args, command=(MERKWERK, "stdio"), env=None, cwd=None, **options):
    server = StdioServerParameters(
        command=command[0], args=[*command[1:], *args], env={**os.environ, **(env or {})}, cwd=cwd
    )
    with connected(stdio_client(server, errlog=subprocess.DEVNULL), **options) as connection:
        yield connection


@contextlib.contextmanager
def over_http(url, token=TOKEN, auth=None, **options):
    @contextlib.asynccontextmanager
    async def transport():
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with (
            httpx2.AsyncClient(headers=headers, auth=auth, timeout=60, **PLAIN_HTTP) as http,
            streamable_http_client(url, http_client=http) as streams,
        ):
            yield streams

    with connected(transport(), **options) as connection:
        yield connection


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@dataclass
class Served:
    process: subprocess.Popen
    base: str
    http: httpx2.Client
    output: Path | None = None

    @property
    def url(self):
        return f"{self.base}/mcp"

    def post(self, body, path="/mcp", **options):
        """A JSON-RPC message as raw bytes, or a tool's name and arguments."""
        if isinstance(body, tuple):
            body = json.dumps(rpc(1, *body))
        headers = {"Content-Type": "application/json"} | options.pop("headers", BEARER)
        return self.http.post(path, content=body, headers=headers, **options)

    def printed(self):
        return self.output.read_text(encoding="utf-8")

    def stop(self):
        """End the server and return all that it printed."""
        self.process.terminate()
        self.process.wait(30)
        return self.printed()


BEARER = {"Authorization": f"Bearer {TOKEN}"}


def rpc(key, tool, arguments):
    params = {"name": tool, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": key, "method": "tools/call", "params": params}


@contextlib.contextmanager
def serving(*args, port=None, **settings):
    """`merkwerk serve` on a free loopback port."""
    port = port or free_port()
    base, settings = f"http://127.0.0.1:{port}", {"MCP_AUTH_TOKEN": TOKEN} | settings
    with (
        _started(["serve", *args], {"MCP_PORT": str(port)} | settings) as (process, output, _),
        httpx2.Client(base_url=base, timeout=60, **PLAIN_HTTP) as http,
    ):
        served = Served(process, base, http, output)
        while not _answers(http):
            assert process.poll() is None, served.printed()
            time.sleep(0.02)
        yield served


@contextlib.contextmanager
def _started(args, settings, stdin=None):
    """Yields the process and the files of its two outputs, which are one without `stdin`."""
    with tempfile.TemporaryDirectory() as folder:
        sent, out, err = (
            Path(folder, name) for name in ("in", "out", "err" if stdin is not None else "out")
        )
        sent.write_text(stdin or "", encoding="utf-8")
        with sent.open() as one, out.open("a") as two, err.open("a") as three:
            process = warm.start([MERKWERK, *args], {**os.environ, **settings}, one, two, three)
        try:
            yield process, out, err
        finally:
            process.terminate()
            process.wait()


def _answers(http):
    with contextlib.suppress(httpx2.TransportError):
        return http.get("/healthz")
    return False


def run(*args, stdin="", **settings):
    """Run a command to its end."""
    with _started([*map(str, args)], settings, stdin) as (process, *outputs):
        code = process.wait(120)
        printed = (path.read_text(encoding="utf-8") for path in outputs)
        return subprocess.CompletedProcess(process.args, code, *printed)
