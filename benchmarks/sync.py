"""What sync costs, beside a home that has not joined. Usage: sync.py [calls|delay|size]...

Server and devices share this machine, so the server's work is in every figure.
"""

import contextlib
import json
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import HOST, Client, Sandbox, Text, p95, print_table, serving, times_ms

from merkwerk.access.link import Link
from merkwerk.caller import Caller
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.settings import Settings
from merkwerk.sync.device import Device
from merkwerk.sync.remote import Remote

_OBSERVATIONS_AN_ENTITY = 5


def joining(server: Sandbox, port: int, name: str) -> list[str]:
    token = json.loads(server.run("token", "add", name, "--sync", "--json"))["token"]
    return ["sync", "join", f"http://{HOST}:{port}", "--token", token]


def calls() -> None:
    """The three homes take turns, so that the machine's ups and downs hit all alike."""
    with contextlib.ExitStack() as stack:
        names, text = ("Not joined", "Joined", "Server away"), Text()
        boxes = {name: stack.enter_context(Sandbox(MERKWERK_RESIDENT="on")) for name in names}
        for box in boxes.values():
            Text().write_graph(box.graph, 200)
            box.run("index")
        near, away = (stack.enter_context(Sandbox(MERKWERK_MODEL="off")) for _ in range(2))
        boxes["Joined"].run(*joining(near, stack.enter_context(serving(near)), "a"))
        with serving(away) as port:
            boxes["Server away"].run(*joining(away, port, "a"))
        clients = {name: stack.enter_context(box.stdio()) for name, box in boxes.items()}
        times: dict[str, dict[str, list[float]]] = {name: {} for name in names}
        for turn in range(301):
            sent = {
                "recall": {"query": text.words(4)},
                "remember": {"text": text.words(10), "about": f"Thing {turn % 20}"},
            }
            for tool, arguments in sent.items():
                for name in text.rng.sample(names, len(names)):
                    time.sleep(0.03)
                    took = times_ms(lambda a: clients[name].call(tool, **a), [arguments])  # noqa: B023
                    times[name].setdefault(tool, []).extend(took if turn else ())
    measures = {"median": statistics.median, "mean": statistics.mean, "p95": p95}
    print_table(
        {
            name: {f"{tool}, {m} (ms)": f(own[tool]) for tool in own for m, f in measures.items()}
            for name, own in times.items()
        }
    )


def delay() -> None:
    def seconds(writer: Client, reader: Client, word: str) -> float:
        writer.call("remember", text=f"The word is {word}.", about="Words")
        started = time.perf_counter()
        while word not in str(reader.call("open_nodes", names=["Words"])):
            time.sleep(0.05)
        return time.perf_counter() - started

    with contextlib.ExitStack() as stack:
        server, text = stack.enter_context(Sandbox()), Text()
        port, clients = stack.enter_context(serving(server)), []
        for name in "ab":
            box = stack.enter_context(Sandbox(MERKWERK_RESIDENT="on"))
            box.run(*joining(server, port, name))
            clients.append(stack.enter_context(box.stdio()))
        times = []
        for number in range(20):
            time.sleep(text.rng.uniform(0, 2.5))
            times.append(seconds(*clients, f"w{number}x"))
    rows = {"median (s)": statistics.median(times), "longest (s)": max(times)}
    print_table({"From a write to the other device": rows})


@contextlib.contextmanager
def counted_requests() -> Iterator[list[int]]:
    """Yields the bytes of each request's body together with its reply's."""
    sizes, post = [], Remote._post

    def counting(remote: Remote, step: str, content: bytes) -> tuple[int, bytes]:
        status, body = post(remote, step, content)
        sizes.append(len(content) + len(body))
        return status, body

    Remote._post = counting
    try:
        yield sizes
    finally:
        Remote._post = post


def watched(box: Sandbox, command: list[str], kill_at: str = "\0") -> tuple[float, int, float]:
    """Its seconds, its lines of progress and its peak memory. Linux only."""
    started, lines, peak = time.perf_counter(), 0, 0.0
    with subprocess.Popen(
        [box.program, *command], env=box.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        for line in process.stderr or ():
            lines += b" of " in line
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, int(f"{status}VmHWM: 0".split("VmHWM:")[1].split()[0]) / 1024)
            if kill_at.encode() in line:
                process.kill()
    assert process.returncode == (0 if kill_at == "\0" else -signal.SIGKILL)
    return time.perf_counter() - started, lines, peak


def at_size(items: int) -> dict[str, float]:
    with contextlib.ExitStack() as stack:
        server, first, second = (stack.enter_context(Sandbox(MERKWERK_MODEL="off")) for _ in "abc")
        (text := Text()).write_graph(first.graph, items // _OBSERVATIONS_AN_ENTITY)
        port = stack.enter_context(serving(server))
        up, _, up_peak = watched(first, joining(server, port, "a"))
        cut, lines, _ = watched(second, joining(server, port, "b"), "Applying")
        rest, more, peak = watched(second, ["sync", "now"])
        assert sorted(second.graph.read_text().split()) == sorted(first.graph.read_text().split())
        settings = [Settings.load(box.env) for box in (first, second)]
        writer = stack.enter_context(Memory.of(Home(settings[0]), Caller("benchmark")))
        devices = [Device(own, Link.of(own.home)) for own in settings]
        for device in devices:
            stack.enter_context(contextlib.closing(device)).round()
        with counted_requests() as sizes:
            idle = times_ms(lambda _: devices[0].round(), range(30))
        push, pull = [], []
        for number in range(15):
            for _ in range(10):
                writer.remember(text.words(10), about=f"Thing {number}")
            push += times_ms(lambda device: device.round(), devices[:1])
            pull += times_ms(lambda device: device.round(), devices[1:])
        return {
            "Idle round: requests": len(sizes) / len(idle),
            "Idle round: bytes": statistics.mean(sizes),
            "Idle round (ms)": statistics.median(idle),
            "Round that sends 10 writes (ms)": statistics.median(push),
            "Round that receives them (ms)": statistics.median(pull),
            "Joining with all items (s)": up,
            "Its peak memory (MB)": up_peak,
            "Joining empty, killed once and resumed (s)": cut + rest,
            "Its lines of progress": lines + more,
            "Its peak memory, resumed (MB)": peak,
        }


def size() -> None:
    print_table({f"{items:,} items": at_size(items) for items in (10_000, 100_000)})


if __name__ == "__main__":
    for part in sys.argv[1:] or ("calls", "delay", "size"):
        {"calls": calls, "delay": delay, "size": size}[part]()
