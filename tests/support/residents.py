"""Windows that speak raw MCP, and the resident behind them."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path

from merkwerk.resident import control
from support import MERKWERK
from support.clients import Refused
from support.graphs import eventually

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "raw", "version": "1"},
}


@contextlib.contextmanager
def resident_on(home, monkeypatch):
    """Yields the folder of its socket, which is not under `tmp_path`: that path may be too long."""
    folder = Path(tempfile.mkdtemp(prefix="mw-"))
    monkeypatch.setenv("MERKWERK_RESIDENT", "on")
    monkeypatch.setenv("MERKWERK_RUN_DIR", str(folder))
    try:
        yield folder
    finally:
        monkeypatch.setenv("MERKWERK_RUN_DIR", str(folder))
        folder.chmod(0o700)
        control.stop(home)
        shutil.rmtree(folder)


def pid_of(home):
    (found,) = control.running(home)
    return found.pid


def state_of(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1]


def is_alive(pid):
    return state_of(pid) not in ("", "Z")


def freeze(pid):
    """A process works on until one of its threads has got the signal."""
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: state_of(pid) == "T")


class RawWindow:
    def __init__(self, *flags, command=(MERKWERK,), cwd=None, capabilities=None, **settings):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = {**os.environ, "ECC_MEMORY_HARNESS": "tester", **settings}
        self.process = subprocess.Popen([*command, "stdio", *flags], env=env, cwd=cwd, **pipes)
        self.unasked, self._waiting, self._count = [], {}, 0
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._hello = self.send("initialize", HELLO | {"capabilities": capabilities or {}})

    def __enter__(self):
        self._hello.result(60)
        self.write({"method": "notifications/initialized"})
        self.tools = [tool["name"] for tool in self.ask("tools/list", {})["tools"]]
        return self

    def __exit__(self, *_):
        try:
            self.process.stdin.close()
            self.process.wait(60)
            self._reader.join()
            self.errors = self.process.stderr.read().decode()
        finally:
            self.process.kill()
            self.process.stdout.close()
            self.process.stderr.close()

    def write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def send(self, method, params):
        self._count += 1
        self._waiting[self._count] = future = Future()
        self.write({"id": self._count, "method": method, "params": params})
        return future

    def ask(self, method, params):
        return self.send(method, params).result(60)["result"]

    def begin(self, tool, /, **arguments):
        return self.send("tools/call", {"name": tool, "arguments": arguments})

    def call(self, tool, /, **arguments):
        result = self.begin(tool, **arguments).result(60)["result"]
        if result.get("isError"):
            raise Refused(result["content"][0]["text"])
        return result["structuredContent"]

    def texts(self, query, **arguments):
        return [item["text"] for item in self.call("recall", query=query, **arguments)["items"]]

    def _read(self):
        for message in map(json.loads, self.process.stdout):
            if "method" not in message and message["id"] in self._waiting:
                self._waiting.pop(message["id"]).set_result(message)
            else:
                self.unasked.append(message)
