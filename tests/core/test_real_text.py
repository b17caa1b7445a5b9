"""Text as people really have it is found, and what is left out is told."""

import json
import unicodedata

import pytest

from merkwerk import Memory
from support.recall import texts

SECRET = "https://me:" + "x7Kq92mZp4@example.org"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Tidy with git branch -d.", "Tidy with git branch -D."),
        ("Tidy is done by Ms Bauer", "Tidy is done by Ms Baur"),
        ("Tidy above .5 percent.", "Tidy above 5 percent."),
        ("Tidy, Grandma.", "Tidy Grandma."),
        ("Tidy the room.", "Tidy a room."),
        ("- 5 is tidy.", "5 is tidy"),
    ],
)
def test_facts_that_differ_in_one_sign_are_both_returned(client, one, other):
    for text in (one, other):
        client.call("remember", text=text)
    assert set(texts(client, "tidy")) == {one, other}


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("家里有一只猫", "猫"),
        ("家里有一只猫", "我的猫叫什么"),
        ("دَرَسَ", "درس"),
        ("درس", "دَرَسَ"),
        ("שָׁלוֹם", "שלום"),
        (unicodedata.normalize("NFD", "서울에 산다"), "서울"),
    ],
)
def test_a_word_is_found_however_it_is_marked(client, text, query):
    client.call("remember", text=text)
    client.call("remember", text="Something else.")
    assert texts(client, query) == [text]


def test_a_name_is_the_same_in_either_unicode_form(client):
    composed, decomposed = "J\u00f6rg", "Jo\u0308rg"
    client.call("remember", text="Drinks tea.", about=decomposed)
    client.call("remember", text="Rows.", about=composed)
    assert [e["name"] for e in client.call("search_nodes", query=composed)["entities"]] == [
        decomposed
    ]
    assert client.call("open_nodes", names=[composed])["entities"] == []
    client.call(
        "create_entities", entities=[{"name": composed, "entityType": "x", "observations": []}]
    )
    client.call("remember", text="Sings.", about=composed)
    assert client.call("open_nodes", names=[composed])["entities"][0]["observations"] == ["Sings."]


@pytest.mark.parametrize("name", ["MEMORY.md", "memory.jsonl", "plan.md"])
def test_recall_names_what_it_left_out(name, profile, graph_file, user):
    if name == "MEMORY.md":
        profile["memory"].write_text(f"The heron is at {SECRET}\n")
    elif name == "memory.jsonl":
        graph_file.write_text(json.dumps({"name": "A", "observations": [f"heron {SECRET}"]}))
    else:
        (user / ".ecc/memory").mkdir(parents=True)
        (user / ".ecc/memory/plan.md").write_text("---\nstatus: draft\n---\nThe heron.\n")
    with Memory() as memory:
        told = " ".join(memory.recall("heron").notices)
    assert name in told
    assert "Nothing in the memory" not in told
    with Memory(audience="shared") as memory:
        assert name not in " ".join(memory.recall("heron").notices)
