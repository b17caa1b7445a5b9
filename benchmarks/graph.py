"""The graph tools over stdio, beside the reference server. Usage: graph.py [ENTITIES...]

Without sizes it also redraws the plot in the docs.
"""

import sys
from collections.abc import Sequence
from typing import Any

from harness import MERKWERK, REFERENCE, ROOT, Sandbox, Text, median_ms, print_table

_SIZES = (1000, 10_000, 100_000)


def measure(command: Sequence[str], size: int) -> dict[str, float]:
    text = Text()

    def search(entity: dict[str, Any]) -> None:
        phrase = " ".join(entity["observations"][1].split()[2:8])
        assert client.call("search_nodes", query=phrase)["entities"]

    def open_one(entity: dict[str, Any]) -> None:
        assert client.call("open_nodes", names=[entity["name"]])["entities"]

    def add(entity: dict[str, Any]) -> None:
        addition = {"entityName": entity["name"], "contents": [text.words(10)]}
        client.call("add_observations", observations=[addition])

    with Sandbox(MERKWERK_MODEL="off") as box:
        picks = text.rng.choices(text.write_graph(box.graph, size), k=21)
        with box.stdio(command) as client:
            figures = {
                "first sight of the file, ms": median_ms(open_one, picks[:1]),
                "peak memory at first sight, MB": client.megabytes("VmHWM"),
            }
        with box.stdio(command) as client:
            return figures | {
                "first call after a restart, ms": median_ms(open_one, picks[:1]),
                "`search_nodes`, ms": median_ms(search, picks),
                "`open_nodes`, ms": median_ms(open_one, picks),
                "`add_observations`, ms": median_ms(add, picks),
                "memory, MB": client.megabytes(),
            }


def main(sizes: Sequence[int]) -> dict[str, dict[str, float]]:
    servers = {"reference": REFERENCE, "Merkwerk": [MERKWERK, "stdio"]}
    columns = {
        f"{name}, {size:,}": measure(command, size)
        for size in sizes
        for name, command in servers.items()
    }
    print_table(columns)
    return columns


if __name__ == "__main__":
    if sys.argv[1:]:
        main([int(size) for size in sys.argv[1:]])
    else:
        from plot import draw

        draw(main(_SIZES), _SIZES, ROOT / "docs/latency.png")
