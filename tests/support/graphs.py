"""Graphs as tools and files spell them."""

import json
import time


def entity(name, *observations, kind="thing"):
    return {"name": name, "entityType": kind, "observations": list(observations)}


def relation(source, target, kind="knows"):
    return {"from": source, "to": target, "relationType": kind}


def as_lines(*records):
    typed = ({"type": "entity" if "name" in r else "relation", **r} for r in records)
    return "".join(json.dumps(r, ensure_ascii=False, separators=(",", ":")) + "\n" for r in typed)


def write_graph(path, *records):
    path.write_bytes(as_lines(*records).encode())


def records_in(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n") if line]


def names(found):
    return [e["name"] for e in found["entities"]]


def filler():
    """Enough that the file is written after the reply."""
    return [entity(f"old {number}", "filler " * 400) for number in range(100)]


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value
