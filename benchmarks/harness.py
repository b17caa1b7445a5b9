"""What the benchmarks share: a throwaway home, a bare stdio client, invented text and tables."""

import contextlib
import itertools
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

HOST = "127.0.0.1"
ROOT = Path(__file__).parents[1]
MERKWERK = str(Path(sys.executable).with_name("merkwerk"))
RELEASE = str(ROOT / ".tools/release-288583f/.venv/bin/merkwerk")
REFERENCE = [
    "node",
    str(ROOT / ".tools/reference/node_modules/@modelcontextprotocol/server-memory/dist/index.js"),
]


class Sandbox:
    """A home and a project, thrown away unless `kept` names their folder.

    Only the model cache is the real one.
    """

    def __init__(self, program: str = MERKWERK, kept: Path | None = None, **settings: str) -> None:
        self.program, self._folder = program, tempfile.TemporaryDirectory()
        root = kept or Path(self._folder.name)
        self.home, self.project = root / "home", root / "project"
        self.graph = self.home / "memory.jsonl"
        self.home.mkdir(parents=True, exist_ok=True)
        (self.project / ".git").mkdir(parents=True, exist_ok=True)
        foreign = ("MERKWERK_", "ECC_", "MCP_", "CLAUDE")
        self.env = {
            "HF_HOME": str(Path.home() / ".cache/huggingface"),
            **{k: v for k, v in os.environ.items() if not k.startswith(foreign)},
            "HOME": str(root),
            "MERKWERK_HOME": str(self.home),
            "MEMORY_FILE_PATH": str(self.graph),
            # A restart, and a server's memory, are then those of the process that does the work.
            "MERKWERK_RESIDENT": "off",
            **settings,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.resident():
            self.run("resident", "stop")
        self._folder.cleanup()

    def resident(self) -> int | None:
        """Its process id."""
        if self.env["MERKWERK_RESIDENT"] == "off":
            return None
        return json.loads(self.run("resident", "status", "--json"))["pid"]

    def run(self, *args: str, stdin: str = "") -> str:
        return subprocess.check_output(
            [self.program, *args], input=stdin, env=self.env, cwd=self.project, text=True
        )

    @contextlib.contextmanager
    def stdio(self, command: Sequence[str] = ()) -> Iterator["Client"]:
        started, pipe = time.perf_counter(), subprocess.PIPE
        with subprocess.Popen(
            command or (self.program, "stdio"),
            env=self.env,
            cwd=self.project,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
        ) as process:
            yield Client(process, started)


class Client:
    """Speaks JSON-RPC itself, so that the figures hold no SDK client's time."""

    def __init__(self, process: "subprocess.Popen[bytes]", started: float) -> None:
        self._process = process
        self._ids = itertools.count(1)
        info = {"name": "benchmark", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=info)
        self._send(method="notifications/initialized")
        self.request("tools/list")
        self.start_ms = (time.perf_counter() - started) * 1000

    def request(self, method: str, **params: object) -> Any:
        assert self._process.stdout
        self._send(id=next(self._ids), method=method, params=params)
        return json.loads(self._process.stdout.readline())["result"]

    def call(self, tool: str, /, **arguments: object) -> Any:
        result = self.request("tools/call", name=tool, arguments=arguments)
        if result.get("isError"):
            raise RuntimeError(result["content"][0]["text"])
        return result["structuredContent"]

    @property
    def pid(self) -> int:
        return self._process.pid

    def megabytes(self, field: str = "VmRSS") -> float:
        """Resident memory now, or with VmHWM at its peak. Linux only."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def _send(self, **message: object) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._process.stdin.flush()


@contextlib.contextmanager
def serving(box: Sandbox) -> Iterator[int]:
    with server_of(box) as (port, _):
        yield port


@contextlib.contextmanager
def server_of(box: Sandbox) -> Iterator[tuple[int, int]]:
    """Yields the port and the process id, and ends the server with SIGTERM."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [box.program, "serve", "--host", HOST, "--port", str(port)]
    log = box.project / "server.log"
    with (
        log.open("wb") as errors,
        subprocess.Popen(command, env=box.env, stdout=subprocess.PIPE, stderr=errors) as server,
    ):
        try:
            assert server.stdout
            server.stdout.readline()  # printed once it listens
            yield port, server.pid
        finally:
            server.terminate()
            if server.wait():
                raise SystemExit(f"The server failed:\n{log.read_text()[-2000:]}")


class Text:
    """Invented words whose frequencies follow Zipf's law, as those of real words do."""

    def __init__(self, seed: int = 1) -> None:
        self.rng = rng = random.Random(seed)
        letters = ("bcdfghklmnprstwz", "aeiou", ["", "", "n", "r", "s", "l"])
        syllables = ["".join(parts) for parts in itertools.product(*letters)]
        drawn = ("".join(rng.choices(syllables, k=rng.randint(1, 3))) for _ in range(50_000))
        # The guard would refuse "pin" before a number.
        self._words = [word for word in dict.fromkeys(drawn) if "pin" not in word]
        self._weights = list(itertools.accumulate(1 / n for n in range(1, len(self._words) + 1)))

    def words(self, count: int) -> str:
        return " ".join(self.rng.choices(self._words, cum_weights=self._weights, k=count))

    def write_graph(self, path: Path, size: int) -> list[dict[str, Any]]:
        """Five observations and one and a half relations an entity. Returns the entities."""
        names = [f"{self.words(2).title()} {number}" for number in range(size)]
        entities = [
            {
                "name": name,
                "entityType": "thing",
                "observations": [self.words(10) for _ in range(5)],
            }
            for name in names
        ]
        pairs = dict.fromkeys(tuple(self.rng.choices(names, k=2)) for _ in range(size * 3 // 2))
        records = [{"type": "entity", **entity} for entity in entities]
        records += [
            {"type": "relation", "from": a, "to": b, "relationType": "knows"} for a, b in pairs
        ]
        path.write_text("".join(json.dumps(r, separators=(",", ":")) + "\n" for r in records))
        return entities


def times_ms(work: Callable[[Any], object], inputs: Iterable[Any]) -> list[float]:
    times = []
    for value in inputs:
        started = time.perf_counter()
        work(value)
        times.append((time.perf_counter() - started) * 1000)
    return times


def median_ms(work: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    return statistics.median(times_ms(work, inputs))


def p95(times: Sequence[float]) -> float:
    return statistics.quantiles(times, n=20)[-1]


def call_over_http(connection: HTTPConnection, token: str, tool: str, arguments: dict) -> dict:
    params = {"name": tool, "arguments": arguments}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": "2025-11-25",
    }
    connection.request("POST", "/mcp", body, headers)
    return json.load(connection.getresponse())["result"]


def print_table(columns: dict[str, dict[str, float]]) -> None:
    """As Markdown, ready for the docs."""

    def cell(value: float | None) -> str:
        return "" if value is None else f"{value:,.{0 if value >= 100 else 1}f}"

    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(f"| {row} | {' | '.join(cell(column.get(row)) for column in columns.values())} |")
    print(flush=True)
