"""All three stores as one set of facts, as the library serves them and as the files hold them.

A fact is ("user" | "memory" | "note", text), ("entity", name), ("observation", name, text) or
("relation", source, target).
"""

import re

from merkwerk import Memory
from merkwerk.stores.notes.drafts import Draft
from support.graphs import entity, records_in, write_graph

PROFILES = {"user": "home/memory/USER.md", "memory": "home/memory/MEMORY.md"}
GRAPH, VAULT = "home/memory.jsonl", "project/.ecc/memory/project"
_BALLAST = "ballast"


def prepare(folder, large=False):
    """A large graph is written to its file after the reply, a small one before."""
    for path in ("home/memory", "project/.ecc/memory"):
        (folder / path).mkdir(parents=True)
    if large:
        write_graph(folder / GRAPH, entity(_BALLAST) | {"padding": "x" * 270_000})


def open_memory(folder):
    return Memory(folder / "home", project=folder / "project")


def save_note(memory, text):
    return memory.notes.save(Draft("Title", text))


def active_notes(memory):
    return memory.notes.newest(["project"], limit=100_000)


def delete_database(folder):
    for suffix in ("", "-wal", "-shm"):
        (folder / f"home/merkwerk.db{suffix}").unlink(missing_ok=True)


def served(memory):
    def blocks():
        memory.home.profile.refresh()
        return [
            (t, b.text.removeprefix("- ")) for t in PROFILES for b in memory.home.profile.blocks(t)
        ]

    graph = memory.graph.read_graph().as_json()
    notes = [("note", note.body) for note in active_notes(memory)]
    records = graph["entities"] + graph["relations"]
    return _once_each([*_of_records(records), *memory.database.run(blocks), *notes])


def in_files(folder):
    """Read without the library. The graph file is complete once all homes are closed."""
    facts = list(_of_records(records_in(folder / GRAPH))) if (folder / GRAPH).exists() else []
    for target, path in PROFILES.items():
        lines = (folder / path).read_text().splitlines() if (folder / path).exists() else []
        facts += [(target, line.removeprefix("- ")) for line in lines if line[:1] not in "#<"]
    for path in (folder / VAULT).glob("*/*.md"):
        _, head, body = path.read_text().split("---\n", 2)
        if re.search(r'^status: "?active', head, re.MULTILINE):
            facts.append(("note", body.strip()))
    return _once_each(facts)


def _of_records(records):
    for record in records:
        if "from" in record:
            yield "relation", record["from"], record["to"]
        elif record["name"] != _BALLAST:
            yield "entity", record["name"]
            yield from (("observation", record["name"], text) for text in record["observations"])


def _once_each(facts):
    assert len(facts) == len(set(facts)), sorted(facts)
    return set(facts)
