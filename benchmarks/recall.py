"""`recall` over stdio, by words and with the model, beside the release.

Above 5,000 items the vectors are random, since embedding a million texts would take an hour.
The query is embedded by the real model at every size. `scripts/install-release` gets the release.
"""

import argparse
import contextlib
import sqlite3
import statistics
from pathlib import Path

import numpy as np
from harness import MERKWERK, RELEASE, Client, Sandbox, Text, p95, print_table, times_ms

_REAL_UP_TO = 5000
_PROGRAMS = {"now": MERKWERK, "release": RELEASE}

Figures = dict[str, float]


def invent_vectors(box: Sandbox) -> None:
    rng = np.random.default_rng(1)
    # The release has one database for everything.
    file = box.home / ("merkwerk.db" if box.program == RELEASE else "index.db")
    connection = sqlite3.connect(file, timeout=60)
    with contextlib.closing(connection) as database, database:
        database.create_function("noise", 0, lambda: rng.bytes(384))
        database.execute(
            "INSERT INTO vectors (item, shelf, vector)"
            " SELECT id, shelf, noise() FROM backlog JOIN items ON id = item"
        )
        database.execute("DELETE FROM backlog")


def prepared(box: Sandbox, size: int) -> list[str]:
    """Fills the home unless it was kept, and returns the questions."""
    file, text = box.project.with_name("questions.txt"), Text()
    if not file.exists():
        box.run("index")  # fetches the model
        picks = text.rng.choices(text.write_graph(box.graph, size // 5), k=101)
        questions = [" ".join(text.rng.sample(e["observations"][0].split(), 5)) for e in picks]
        file.write_text("\n".join(questions))
    box.run("index") if size <= _REAL_UP_TO else box.run("recall", "anything")
    invent_vectors(box)
    return file.read_text().splitlines()


def ask(boxes: list[Sandbox], questions: list[str], mode: str) -> list[Figures]:
    """The programs take turns with each question, so that a busy moment slows both."""

    def timed(client: Client, question: str) -> float:
        def recall(question: str) -> None:
            assert client.call("recall", query=question)["mode"] == mode

        return times_ms(recall, [question])[0]

    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(box.stdio()) for box in boxes]
        rounds = [[timed(client, question) for client in clients] for question in questions]
        return [
            {
                f"{mode}: first call, ms": first,
                f"{mode}: median, ms": statistics.median(times),
                f"{mode}: p95, ms": p95(times),
                f"{mode}: memory, MB": client.megabytes(),
            }
            for client, (first, *times) in zip(clients, zip(*rounds, strict=True), strict=True)
        ]


def measure(size: int, kept: Path | None) -> dict[str, Figures]:
    with contextlib.ExitStack() as stack:
        # Without the resident, the process whose memory is read is the one that searches.
        boxes = [
            stack.enter_context(
                Sandbox(program, kept and kept / f"{name}-{size}", MERKWERK_RESIDENT="off")
            )
            for name, program in _PROGRAMS.items()
        ]
        questions, _ = (prepared(box, size) for box in boxes)
        hybrid = ask(boxes, questions, "hybrid")
        for box in boxes:
            box.env["MERKWERK_MODEL"] = "off"
        words = ask(boxes, questions, "words")
    now, release = (one | other for one, other in zip(hybrid, words, strict=True))
    share = {row: 100 * now[row] / release[row] for row in now}
    return {f"{size:,} items": now, "Release": release, "Of the release, %": share}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("items", type=int, nargs="*", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--keep", type=Path, help="keep the homes in this folder for later runs")
    arguments = parser.parse_args()
    for items in arguments.items:
        print_table(measure(items, arguments.keep and arguments.keep.resolve()))
