"""Many people on one server, beside a single home. Usage: spaces.py [PEOPLE]. Linux only.

Each has 200 facts, and the model is on. All have the same facts, so that these are
embedded only once. The server may open 1,024 files.
"""

import contextlib
import http.client
import itertools
import json
import multiprocessing
import resource
import shutil
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.synchronize import Event
from pathlib import Path

from harness import HOST, Sandbox, Text, call_over_http, p95, print_table, server_of, times_ms

from merkwerk.caller import Caller
from merkwerk.memory.home import Home
from merkwerk.settings import Settings
from merkwerk.spaces import operator
from merkwerk.spaces.folders import Folders

_FACTS, _IMPORTED, _BATCH = 200, 100_000, 5000
_PAUSE_SECONDS = 0.1
_OWNER = "benchmark-" * 3


class Visitor:
    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection(HOST, port)

    def call(self, token: str, tool: str, **arguments: object) -> dict:
        return call_over_http(self._connection, token, tool, arguments)

    def recall_ms(self, token: str, question: str) -> float:
        def recall(query: str) -> None:
            found = self.call(token, "recall", query=query)["structuredContent"]
            assert found["items"]
            assert found["mode"] == "hybrid"

        return times_ms(recall, [question])[0]


def populate(box: Sandbox, people: int) -> tuple[list[str], list[str]]:
    """Returns the people's tokens, and questions."""
    text = Text()
    entities = text.write_graph(box.graph, _FACTS // 5)
    with contextlib.closing(Home(Settings.load(box.env))) as home:
        tokens = [operator.add_person(home, f"p{number}") for number in range(people)]
    box.run("index")
    for number in range(people):
        shutil.copy(box.graph, box.home / f"spaces/p{number}")
        index_with_known_vectors(box, f"p{number}")
    picks = text.rng.choices(entities, k=max(people, 400))
    return tokens, [" ".join(text.rng.sample(e["observations"][0].split(), 5)) for e in picks]


def index_with_known_vectors(box: Sandbox, name: str) -> None:
    folders = Folders.of_server(Settings.load(box.env))
    with operator.open_space(folders, name, Caller.owner("benchmark", None)) as memory:
        memory.update_index(embed=False)
    with contextlib.closing(sqlite3.connect(folders.path(name) / "index.db")) as index, index:
        index.execute("ATTACH ? AS first", [str(box.home / "index.db")])
        index.executescript(
            "INSERT INTO model SELECT * FROM first.model; DELETE FROM backlog;"
            "INSERT INTO vectors (item, shelf, vector) SELECT own.id, own.shelf, vector"
            " FROM first.vectors v JOIN first.items i ON i.id = v.item"
            " JOIN items own ON own.ref = i.ref"
        )


def import_by_tool(port: int, token: str, file: Path, begun: Event) -> None:
    records = (json.loads(line) for line in file.read_text().splitlines())
    entities = [record for record in records if record.pop("type") == "entity"]
    visitor = Visitor(port)
    begun.set()
    for start in range(0, len(entities), _BATCH):
        result = visitor.call(token, "create_entities", entities=entities[start : start + _BATCH])
        assert not result.get("isError"), result


def import_by_file(port: int, token: str, file: Path, begun: Event) -> None:
    """The graph file is put into a new space, and the server indexes it at the next call."""
    shutil.copy(file, file.parents[1] / "home/spaces/new/memory.jsonl")
    begun.set()
    while "indexed" in str(Visitor(port).call(token, "open_nodes", names=["x"])["content"]):
        time.sleep(1)


def import_by_command(box: Sandbox, file: Path, begun: Event) -> None:
    begun.set()
    box.run("import", str(file), "--space", "p3")


def meanwhile(work: Callable[..., None], *arguments: object) -> Iterator[None]:
    """Yields until another process has done the work."""
    begun = multiprocessing.Event()
    (process := multiprocessing.Process(target=work, args=[*arguments, begun])).start()
    begun.wait()
    while process.is_alive():
        yield
        time.sleep(_PAUSE_SECONDS)
    assert process.exitcode == 0


def main(people: int = 1000) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    with Sandbox(MCP_AUTH_TOKEN=_OWNER) as box:
        tokens, questions = populate(box, people)
        Text(2).write_graph(large := box.project / "large.jsonl", _IMPORTED)
        new = json.loads(box.run("person", "add", "new", "--json"))["token"]
        with server_of(box) as (port, pid):
            visitor, files, single, opened, closed = Visitor(port), [], [], [], []
            for number, token in enumerate(tokens):  # in turns, so that a busy moment slows all
                closed.append(visitor.recall_ms(token, questions[number]))
                single.append(visitor.recall_ms(_OWNER, questions[number - 1]))
                opened.append(visitor.recall_ms(tokens[0], questions[number - 2]))
                files.append(len([*Path(f"/proc/{pid}/fd").iterdir()]))
            peak = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
            print(f"{people:,} people: at most {int(peak) >> 10} MB and {max(files)} open files.\n")
            columns = {"A single home": single, "An open space": opened, "A closed space": closed}
            print_table(compared(columns, "Median", statistics.median))

            def asking(turns: Iterable[object]) -> list[float]:
                pairs = zip(turns, itertools.cycle(questions))
                return [visitor.recall_ms(tokens[0], question) for _, question in pairs]

            columns = {
                "Alone": asking(time.sleep(_PAUSE_SECONDS) for _ in range(150)),
                "Beside a new file": asking(meanwhile(import_by_file, port, new, large)),
                "Beside create_entities": asking(meanwhile(import_by_tool, port, tokens[1], large)),
                "Beside `import`": asking(meanwhile(import_by_command, box, large)),
            }
            print_table(compared(columns, "p95", p95))


def compared(
    columns: dict[str, list[float]], label: str, measure: Callable[[list[float]], float]
) -> dict[str, dict[str, float]]:
    first = measure(next(iter(columns.values())))
    return {
        title: {
            f"{label} of recall, ms": measure(times),
            "Of the first, %": 100 * measure(times) / first,
            "Calls": len(times),
        }
        for title, times in columns.items()
    }


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
