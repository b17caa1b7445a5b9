"""All three stores as one set of facts, as the library serves them and as the files hold them.

A fact is ("user" | "memory" | "note", text), ("entity", name), ("observation", name, text) or
("relation", source, target).
"""

import itertools
import re

from merkwerk import Memory
from merkwerk.journal.changes import Change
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


def open_memory(folder, client="python"):
    return Memory(folder / "home", client=client, project=folder / "project")


def save_note(memory, text):
    return memory.notes.save(Draft("Title", text))


def across_stores(memory, text):
    """One change to all three stores, as an import makes it."""

    def work():
        home, change = memory.home, Change.of(memory.caller, "import")
        stores = [home.graph, home.profile("memory"), memory.notes.vault_for_saving("project")]
        with home.stores.changing(memory.caller, change, stores) as (graph, profile, notes):
            graph.add(text, "Ada")
            profile.add(text, False)
            notes.create(Draft("Title", text).admit(memory.caller.name, change.at)[0])
        return change.id

    return memory.database.run(work)


def active_notes(memory):
    return memory.notes.newest(["project"], limit=100_000)


def delete_database(folder, names=("index.db", "merkwerk.db")):
    for name, suffix in itertools.product(names, ("", "-wal", "-shm")):
        (folder / f"home/{name}{suffix}").unlink(missing_ok=True)


def indexed(memory):
    """Each item as (source, kind of shelf, entity or headings, context, text, author, date)."""
    select = (
        "SELECT source, kind, about, context, text, author, date"
        " FROM items JOIN shelves ON shelves.id = shelf"
    )
    memory.notes.check(["project"])  # notes are otherwise looked at only once a second
    memory.notices()
    return sorted(memory.database.run(lambda: memory.database.rows(select)), key=repr)


def served(memory):
    blocks = [fact for target in PROFILES for fact in memory.profile.blocks(target).rows]
    blocks = [(fact.source, fact.text.removeprefix("- ")) for fact in blocks + memory.pinned()]
    graph = memory.graph.read_graph().as_json()
    notes = [("note", note.body) for note in active_notes(memory)]
    records = graph["entities"] + graph["relations"]
    return _once_each([*_of_records(records), *blocks, *notes])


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
