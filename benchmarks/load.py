"""Many HTTP clients at once, each with its own connection and token. Not for Windows.

python benchmarks/load.py [--clients 64] [--entities 10000] [--seconds 10] [--model NAME]
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import HOST, Sandbox, Text, p95, print_table, serving

from merkwerk.access.tokens import Token
from merkwerk.caller import DEFAULT_TOOLSETS
from merkwerk.memory.home import Home
from merkwerk.settings import Settings

MIX = {"search_nodes": 40, "open_nodes": 40, "add_observations": 10, "create_entities": 10}
TARGET = 400
RATE = "Calls a second"
Fact = tuple[str, str]
"""An entity's name and one of its observations."""
Call = tuple[str, dict[str, Any], Fact | None]


@dataclass
class Tally:
    times: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    written: set[Fact] = field(default_factory=set)
    seconds: float = 0

    def column(self) -> dict[str, float]:
        times = self.times if len(self.times) > 1 else [float("nan")] * 2
        return {
            RATE: len(self.times) / self.seconds,
            "Median, ms": statistics.median(times),
            "95th percentile, ms": p95(times),
            "Slowest, ms": max(times),
            "Errors": len(self.errors),
        }


class Workload:
    def __init__(self, graph: Path, size: int) -> None:
        self._text = Text()
        self._entities = self._text.write_graph(graph, size)
        self._serial = itertools.count()

    def __call__(self, phrases: bool = False) -> Call:
        """A search is for two words in any order, which often needs ranking, or for a phrase."""
        rng = self._text.rng
        [tool] = rng.choices(list(MIX), list(MIX.values()))
        entity, serial = rng.choice(self._entities), next(self._serial)
        name, fact = entity["name"], f"{self._text.words(10)} {serial}"
        if tool == "search_nodes" and phrases:
            arguments = {"query": " ".join(entity["observations"][1].split()[2:8])}
        elif tool == "search_nodes":
            arguments = {"query": " ".join(rng.sample(entity["observations"][0].split(), 2))}
        elif tool == "open_nodes":
            arguments = {"names": [name]}
        elif tool == "add_observations":
            arguments = {"observations": [{"entityName": name, "contents": [fact]}]}
        else:
            name = f"{self._text.words(2).title()} new {serial}"
            entity = {"name": name, "entityType": "thing", "observations": [fact]}
            arguments = {"entities": [entity]}
        written = None if tool.endswith("_nodes") else (name, fact)
        return "tools/call", {"name": tool, "arguments": arguments}, written


async def client(port: int, token: str, draw: Callable[[], Call], end: float, tally: Tally) -> None:
    """Bare HTTP/1.1, because a full client would use as much processor time as the server."""
    reader, writer = await asyncio.open_connection(HOST, port)
    head = (
        f"POST /mcp HTTP/1.1\r\nHost: {HOST}:{port}\r\nAuthorization: Bearer {token}\r\n"
        "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        "MCP-Protocol-Version: 2025-11-25\r\nContent-Length: "
    )
    try:
        while time.perf_counter() < end:
            method, params, written = draw()
            body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            started = time.perf_counter()
            writer.write(f"{head}{len(body)}\r\n\r\n{body}".encode())
            async with asyncio.timeout(60):
                headers = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(headers.partition(b"content-length:")[2].partition(b"\r")[0])
                reply = await reader.readexactly(length)
            result = json.loads(reply).get("result") if headers[9:12] == b"200" else None
            if result is None or result.get("isError"):
                tally.errors.append(f"{headers[9:12].decode()} {reply[:200]!r}")
                continue
            tally.times.append((time.perf_counter() - started) * 1000)
            if written:
                tally.written.add(written)
    except (OSError, EOFError, ValueError) as error:
        tally.errors.append(repr(error))
    finally:
        writer.close()


async def run(port: int, tokens: list[str], draw: Callable[[], Call], seconds: float) -> Tally:
    tally, started = Tally(), time.perf_counter()
    await asyncio.gather(*(client(port, t, draw, started + seconds, tally) for t in tokens))
    tally.seconds = time.perf_counter() - started
    return tally


def facts_in(graph: Path) -> set[Fact]:
    records = map(json.loads, graph.read_bytes().splitlines())
    return {(r["name"], text) for r in records for text in r.get("observations", ())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--entities", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--model", default="off", help="if on, it embeds the graph during the run")
    args = parser.parse_args()
    with Sandbox(MERKWERK_MODEL=args.model) as box:
        with contextlib.closing(Home(Settings.load(box.env))) as home:
            names = [f"bot-{number}" for number in range(args.clients)]
            tokens = [home.tokens.add(Token(name, DEFAULT_TOOLSETS)) for name in names]
        workload = Workload(box.graph, args.entities)
        before = facts_in(box.graph)
        with serving(box) as port:
            # The first answer waits for the graph to be indexed.
            warm = asyncio.run(run(port, tokens[:1], workload, 1))
            ping = asyncio.run(run(port, tokens, lambda: ("ping", {}, None), args.seconds / 3))
            mixed = asyncio.run(run(port, tokens, workload, args.seconds))
            phrases = asyncio.run(run(port, tokens, lambda: workload(phrases=True), args.seconds))
        lost = (before | warm.written | mixed.written | phrases.written) - facts_in(box.graph)
    print(f"{args.clients} clients, {args.entities:,} entities, model {args.model}, mix {MIX}\n")
    columns = {
        title: tally.column()
        | {"Acknowledged writes": len(tally.written), "Lost writes": len(lost & tally.written)}
        for title, tally in (("Mixed calls", mixed), ("With phrase searches", phrases))
    }
    baseline = ping.column()
    for column in columns.values():
        column["Share of ping's rate, %"] = 100 * column[RATE] / baseline[RATE]
    print_table(columns | {"Baseline: ping, same server": baseline})
    if errors := warm.errors + ping.errors + mixed.errors + phrases.errors:
        raise SystemExit(f"{len(errors)} calls failed, the first with: {errors[0]}")
    if lost:
        raise SystemExit(f"{len(lost)} acknowledged writes were lost.")
    for title, column in columns.items():
        if column[RATE] < TARGET:
            print(f"{title}: below the target of {TARGET} calls a second.\n")


if __name__ == "__main__":
    main()
