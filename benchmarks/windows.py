"""What every window and every prompt pays, with 1,200 facts and the model. Usage: windows.py

Linux only. Memory is the proportional set size of the windows and the resident together.
"""

import contextlib
import json
import statistics
import subprocess
import sys
from pathlib import Path

from harness import REFERENCE, RELEASE, Client, Sandbox, Text, median_ms, print_table

_FACTS = 1200
_START, _RECALL = "A further window, to `tools/list`", "`recall`; the reference's `search_nodes`"


def megabytes(box: Sandbox, clients: list[Client]) -> float:
    pids = filter(None, [box.resident(), *(client.pid for client in clients)])
    sums = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(text.split("Pss:")[1].split()[0]) for text in sums) / 1024


def start_ms(box: Sandbox, command: list[str]) -> float:
    def once() -> float:
        with box.stdio(command) as client:
            return client.start_ms

    return statistics.median(once() for _ in range(7))


def questions_for(box: Sandbox) -> list[str]:
    entities = Text().write_graph(box.graph, _FACTS // 5)
    return [" ".join(entity["observations"][1].split()[2:7]) for entity in entities[:100]]


def of_merkwerk(box: Sandbox) -> dict[str, float]:
    def hook(event: str, question: str) -> None:
        box.run("hook", event, stdin=json.dumps({"prompt": question, "session_id": question}))

    with box, contextlib.ExitStack() as windows:
        questions, clients = questions_for(box), list[Client]()
        box.run("index")

        def open_windows(count: int) -> float:
            for question in questions[len(clients) : count]:
                clients.append(windows.enter_context(box.stdio()))
                assert clients[-1].call("recall", query=question)["mode"] == "hybrid"
            return megabytes(box, clients)

        one = open_windows(1)
        return {
            "The first window, to `tools/list`": clients[0].start_ms,
            _START: start_ms(box, []),
            "The prompt hook": median_ms(lambda q: hook("UserPromptSubmit", q), questions[10:25]),
            "The session hook": median_ms(lambda q: hook("SessionStart", q), questions[10:25]),
            _RECALL: median_ms(lambda q: clients[0].call("recall", query=q), questions[25:]),
            "Memory of one window, MB": one,
            "Memory of ten windows, MB": open_windows(10),
        }


def of_the_reference() -> dict[str, float]:
    with Sandbox() as box:
        questions = questions_for(box)
        with box.stdio(REFERENCE) as client:
            search = median_ms(lambda q: client.call("search_nodes", query=q), questions[25:])
        return {_START: start_ms(box, REFERENCE), _RECALL: search}


def main() -> None:
    print_table(
        {
            "Merkwerk": of_merkwerk(Sandbox(MERKWERK_RESIDENT="on")),
            "Without the resident": of_merkwerk(Sandbox()),
            "First release": of_merkwerk(Sandbox(RELEASE)),
            "Reference server": of_the_reference(),
        }
    )
    empty = median_ms(lambda _: subprocess.run([sys.executable, "-c", ""], check=True), range(15))
    print(f"An empty Python takes {empty:.1f} ms.")


if __name__ == "__main__":
    main()
