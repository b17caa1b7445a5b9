"""The time to the first answer on a home with no index, beside the released version.

Usage: first_sight.py [ENTITIES] [ROUNDS]. The first call is a search, so all must be indexed.
A write after it also waits for the index to be merged.
"""

import statistics
import sys
import time
from typing import Any

from harness import MERKWERK, RELEASE, Sandbox, Text, print_table


def measure(command: str, graph: bytes, wanted: dict[str, Any]) -> dict[str, float]:
    # Without the resident, the process that is measured is the one that does the work.
    with Sandbox(MERKWERK_MODEL="off", MERKWERK_RESIDENT="off") as box:
        box.graph.write_bytes(graph)
        with box.stdio([command, "stdio"]) as client:
            started = time.perf_counter()
            # A reply that only says that indexing goes on is no answer.
            while not (found := client.call("search_nodes", query=wanted["name"])["entities"]):
                time.sleep(0.05)
            milliseconds = (time.perf_counter() - started) * 1000
            assert wanted in found
            addition = {"entityName": wanted["name"], "contents": ["was seen"]}
            client.call("add_observations", observations=[addition])
            return {
                "first sight, ms": milliseconds,
                "and a write after it, ms": (time.perf_counter() - started) * 1000,
                "peak memory, MB": client.megabytes("VmHWM"),
            }


def main(size: int = 100_000, rounds: int = 3) -> None:
    with Sandbox() as box:
        wanted = Text().write_graph(box.graph, size)[-1]
        graph = box.graph.read_bytes()
    servers = {"released": RELEASE, "now": MERKWERK}
    runs = [{name: measure(c, graph, wanted) for name, c in servers.items()} for _ in range(rounds)]
    columns = {
        name: {row: statistics.median(run[name][row] for run in runs) for row in runs[0][name]}
        for name in servers
    }
    print_table({f"{name}, {size:,}": column for name, column in columns.items()})
    share = columns["now"]["first sight, ms"] / columns["released"]["first sight, ms"]
    print(f"First sight takes {share:.2f} of the released version's time.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
