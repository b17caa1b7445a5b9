"""Replicas on PostgreSQL beside one server on files. Usage: replicas.py [calls|start]...

PostgreSQL, with its usual settings for durability, and all servers share this machine. Linux only.
"""

import contextlib
import http.client
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness import HOST, ROOT, Sandbox, Text, call_over_http, p95, print_table, serving, times_ms

sys.path.insert(0, str(ROOT / "tests"))
from support.postgres import Cluster

_OWNER = "benchmark-" * 3
_ENTITIES, _LARGE, _TURNS = 1000, 20_000, 200


class Visitor:
    """It asks its servers in turn, as a load balancer would."""

    def __init__(self, token: str, *ports: int) -> None:
        self._token = token
        self._connections = itertools.cycle([http.client.HTTPConnection(HOST, p) for p in ports])

    def call(self, tool: str, **arguments: object) -> dict:
        connection = next(self._connections)
        return call_over_http(connection, self._token, tool, arguments)["structuredContent"]


def loaded(cluster: Cluster, box: Sandbox) -> str:
    """Returns the URL of a new database with this home in it."""
    url = cluster.url(cluster.new_database(), pooled=False)
    box.env["MERKWERK_DATABASE_URL"] = url
    box.run("database", "load")
    del box.env["MERKWERK_DATABASE_URL"]
    return url


def replica(stack: contextlib.ExitStack, url: str) -> int:
    box = stack.enter_context(Sandbox(MERKWERK_DATABASE_URL=url, MCP_AUTH_TOKEN=_OWNER))
    return stack.enter_context(serving(box))


def work_of(cluster: Cluster) -> tuple[float, float]:
    """The CPU time of all of PostgreSQL's living processes in ms, and the bytes of its log."""
    pid = cluster.server.pid
    pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    nanoseconds = 0
    for own in pids:
        with contextlib.suppress(OSError):
            nanoseconds += int(Path(f"/proc/{own}/schedstat").read_text().split()[0])
    written = cluster.ask("postgres", "SELECT pg_current_wal_lsn() - '0/0'")[0][0]
    return nanoseconds / 1e6, float(written)


def calls(cluster: Cluster) -> None:
    with contextlib.ExitStack() as stack:
        box, text = stack.enter_context(Sandbox(MCP_AUTH_TOKEN=_OWNER)), Text()
        names = [entity["name"] for entity in text.write_graph(box.graph, _ENTITIES)]
        box.run("index")
        token = json.loads(box.run("token", "add", "bot", "--json"))["token"]
        alone, shared = loaded(cluster, box), loaded(cluster, box)
        visitors = {
            "Files": Visitor(token, stack.enter_context(serving(box))),
            "One replica": Visitor(token, replica(stack, alone)),
            "Three in turn": Visitor(token, *(replica(stack, shared) for _ in range(3))),
        }

        def observation() -> dict:
            added = {"entityName": text.rng.choice(names), "contents": [text.words(10)]}
            return {"observations": [added]}

        tools: dict[str, Callable[[], dict]] = {
            "recall": lambda: {"query": text.words(4)},
            "open_nodes": lambda: {"names": [text.rng.choice(names)]},
            "remember": lambda: {"text": text.words(10), "about": text.rng.choice(names)},
            "add_observations": observation,
        }
        for visitor, _ in itertools.product(visitors.values(), range(6)):
            visitor.call("recall", query="warm")
        columns: dict[str, dict[str, float]] = {name: {} for name in visitors}
        work: dict[str, dict[str, float]] = {"CPU (µs)": {}, "Log (bytes)": {}}
        for tool, make in tools.items():
            times: dict[str, list[float]] = {name: [] for name in visitors}
            before = work_of(cluster)
            for _ in range(_TURNS):
                sent = make()
                for name in text.rng.sample([*visitors], len(visitors)):
                    times[name] += times_ms(lambda v: v.call(tool, **sent), [visitors[name]])  # noqa: B023
            cpu, log = (
                (b - a) / (2 * _TURNS) for a, b in zip(before, work_of(cluster), strict=True)
            )
            work["CPU (µs)"][tool], work["Log (bytes)"][tool] = cpu * 1000, log
            for name, own in times.items():
                columns[name] |= {tool: statistics.median(own), f"{tool}, p95": p95(own)}
    print_table(columns)
    on_files = columns.pop("Files")
    shares = {
        f"{name}, % of files": {tool: 100 * own[tool] / on_files[tool] for tool in tools}
        for name, own in columns.items()
    }
    print_table(shares)
    print_table(work)


def start(cluster: Cluster) -> None:
    with contextlib.ExitStack() as stack:
        box, text = stack.enter_context(Sandbox()), Text()
        text.write_graph(box.graph, _LARGE)
        (indexing,) = times_ms(box.run, ["index"])
        url = loaded(cluster, box)
        name = url.rpartition("/")[2]
        counts = "SELECT (SELECT count(*) FROM space_vectors), snapshot_bytes FROM space_heads"
        ((vectors, size),), started = cluster.ask(name, counts), time.perf_counter()
        found = Visitor(_OWNER, replica(stack, url)).call("recall", query=text.words(4))
        answered = time.perf_counter() - started
        assert (found["mode"], bool(found["items"])) == ("hybrid", True)
        time.sleep(5)
        rows = {
            "First indexing on files (s)": indexing / 1000,
            "A new replica, from its start to its first answer (s)": answered,
            "Vectors in the database": vectors,
            "Those that the replica has added": cluster.ask(name, counts)[0][0] - vectors,
            "The snapshot (MB)": size / 1e6,
        }
    print_table({"100,000 items": rows})


if __name__ == "__main__":
    with contextlib.closing(Cluster(durable=True)) as running:
        for part in sys.argv[1:] or ("calls", "start"):
            {"calls": calls, "start": start}[part](running)
