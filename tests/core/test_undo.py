import contextlib
import json
import random
import re

import pytest

from merkwerk import Memory
from support.clients import Refused, run
from support.graphs import entity, relation, write_graph
from support.notes import put, save, titles
from support.recall import texts


def last_change():
    with Memory() as memory:
        return next((entry.change.id for entry in memory.history(limit=1)), None)


def random_write(rng):
    name, other, text = rng.choice("ABCD"), rng.choice("ABCD"), f"fact {rng.randrange(12):02}"
    return rng.choice(
        [
            ("remember", {"text": text, **rng.choice([{}, {"target": "user"}, {"pinned": True}])}),
            ("remember", {"text": text, "about": name}),
            ("revise", {"match": text, "new_text": f"fact {rng.randrange(12):02}"}),
            ("forget", {"match": text}),
            ("create_entities", {"entities": [entity(name, text, "same"), entity(other)]}),
            ("create_relations", {"relations": [relation(name, other), relation(other, "A")]}),
            ("delete_entities", {"entityNames": [name, other][: rng.randint(1, 2)]}),
            ("delete_relations", {"relations": [relation(name, other)]}),
            ("undo", {"change": last_change() or ""}),
        ]
    )


@pytest.mark.parametrize("seed", range(6))
def test_any_sequence_undone_in_reverse_restores_the_files(seed, client, graph_file, profile):
    write_graph(graph_file, entity("A", "x") | {"project": "p"}, entity("B"), relation("A", "B"))
    profile["memory"].write_bytes(b"# M\r\n\r\n- fact 01\r\n- fact 02\r\n\r\n## Pinned\r\nfact 03")
    paths, rng, steps = [graph_file, *profile.values()], random.Random(seed), {}

    def contents():
        return [path.read_bytes() if path.exists() else None for path in paths]

    for _ in range(40):
        before, (tool, arguments) = contents(), random_write(rng)
        with contextlib.suppress(Refused):
            client.call(tool, **arguments)
        steps.setdefault(last_change(), before)
    steps.pop(None, None)
    assert len(steps) > 10
    for change, before in reversed(steps.items()):
        client.call("undo", change=change)
        assert contents() == before


@pytest.mark.parametrize("where", [{}, {"about": "Ada"}])
def test_later_unrelated_changes_stay_and_a_conflict_is_refused(client, where):
    first = client.call("remember", text="Likes tea.", **where)["change"]
    second = client.call("remember", text="Likes trains.", **where)["change"]
    client.call("revise", match="trains", new_text="Likes ships.")
    reversal = client.call("undo", change=first)["change"]
    assert texts(client, "likes") == ["Likes ships."]
    assert client.refusal("undo", change=first)
    assert client.refusal("undo", change=second)
    client.call("undo", change=reversal)
    assert sorted(texts(client, "likes")) == ["Likes ships.", "Likes tea."]


def test_an_emptied_graph_is_one_undo_away(client, graph_file):
    write_graph(graph_file, entity("A", "x", "y"), entity("B"), relation("A", "B"))
    before = (client.call("read_graph"), graph_file.read_bytes())
    graph_file.write_bytes(b"")
    client.call(
        "undo", change=re.search(r"merkwerk undo (\w+)", client.call("read_graph")["notice"])[1]
    )
    assert (client.call("read_graph"), graph_file.read_bytes()) == before


def test_changes_to_notes_can_be_undone(client):
    note = save(client, "Port", "It is 80.")
    saving = last_change()
    client.call("undo", change=client.call("revise", match=note, new_text="It is 443.")["change"])
    assert texts(client, "port") == ["It is 80."]
    client.call("undo", change=saving)
    assert titles(client) == []
    path = put("notes/mem_hand.md", "First text.")
    assert titles(client) == ["mem_hand"]
    for accident in (path.unlink, lambda: path.write_text("Second text.")):
        accident()
        client.call("undo", change=last_change())
        assert texts(client, "text") == ["First text."]


def test_history_names_every_author_and_filters(client, profile):
    def history(*flags):
        return json.loads(run("history", "--json", *flags).stdout)

    ref = client.call("remember", text="Rides a bike.", about="Ada")["ref"]
    assert run("remember", "Likes", "tea.").returncode == 0
    profile["memory"].write_text("Likes coffee.\n")
    newest, *_ = everything = history()
    assert [entry["by"] for entry in everything] == ["file", "cli", "tester"]
    assert (newest["edits"][0]["before"], newest["edits"][0]["after"]) == (
        "Likes tea.",
        "Likes coffee.",
    )
    for flags in (["--by", "tester"], ["--source", "graph"], ["--item", ref]):
        assert [entry["change"] for entry in history(*flags)] == [everything[2]["change"]]
    assert history("--until", "2001-01-01") == []
    assert run("undo", newest["change"]).returncode == 0
    assert run("recall", "tea").stdout.startswith("Likes tea.\n")
