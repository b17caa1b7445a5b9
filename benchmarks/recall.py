"""`recall` over stdio, by words and with the model. Usage: recall.py [ITEMS...]

Above 5,000 items the vectors are random, since embedding a million texts would take an hour.
The query is embedded by the real model at every size.
"""

import sqlite3
import statistics
import sys
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from harness import Client, Sandbox, Text, p95, print_table, times_ms

_REAL_UP_TO = 5000


def invent_vectors(box: Sandbox) -> None:
    rng = np.random.default_rng(1)
    with closing(sqlite3.connect(box.home / "index.db", timeout=60)) as database, database:
        database.create_function("noise", 0, lambda: rng.bytes(384))
        database.execute(
            "INSERT INTO vectors (item, shelf, vector)"
            " SELECT id, shelf, noise() FROM backlog JOIN items ON id = item"
        )
        database.execute("DELETE FROM backlog")


def measure(size: int) -> dict[str, float]:
    text = Text()

    def ask(client: Client, mode: str) -> dict[str, float]:
        def recall(question: str) -> None:
            assert client.call("recall", query=question)["mode"] == mode

        first, *times = times_ms(recall, questions)
        return {
            f"{mode}: first call, ms": first,
            f"{mode}: median, ms": statistics.median(times),
            f"{mode}: p95, ms": p95(times),
            f"{mode}: memory, MB": client.megabytes(),
        }

    with Sandbox() as box:
        box.run("index")  # fetches the model
        picks = text.rng.choices(text.write_graph(box.graph, size // 5), k=101)
        questions = [" ".join(text.rng.sample(e["observations"][0].split(), 5)) for e in picks]
        box.run("index") if size <= _REAL_UP_TO else box.run("recall", "anything")
        invent_vectors(box)
        with box.stdio() as client:
            client.call("open_nodes", names=[picks[0]["name"]])
            figures = {"memory before the model, MB": client.megabytes(), **ask(client, "hybrid")}
        box.env["MERKWERK_MODEL"] = "off"
        with box.stdio() as client:
            return figures | ask(client, "words")


def main(sizes: Sequence[int]) -> None:
    print_table({f"{size:,} items": measure(size) for size in sizes})


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1000, 100_000, 1_000_000])
