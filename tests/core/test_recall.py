import json
import time

import pytest

from merkwerk.items import timestamp
from support.clients import in_process
from support.graphs import entity
from support.notes import save
from support.recall import texts

MEMORY = """# Memory

## PINNED
- Allergic to nuts.
- Never book before nine.

### Still pinned
```
## Not a heading
```

## Travel
<!-- a comment about trains -->
- Prefers trains.
  - Window seat.

---

> Ferries make her sick.
"""
PINNED = ["- Allergic to nuts.", "- Never book before nine.", "```\n## Not a heading\n```"]


def test_pinned_blocks_come_first_then_whole_blocks_that_fit(client, profile):
    profile["memory"].write_text(MEMORY)
    assert texts(client, "trains") == [*PINNED, "- Prefers trains.\n  - Window seat."]
    assert len(texts(client, "travel")) == 5  # the heading is context
    assert len(texts(client, "travel", limit=1)) == 4
    assert client.read("memory://pinned") == "\n\n".join(PINNED)


def test_what_does_not_fit_is_skipped_and_counted(client, profile):
    profile["memory"].write_text(
        "## Pinned\n\n" + "long " * 20 + "end\n\nshort\n\n## More\n\ntea\n"
    )
    found = client.call("recall", query="tea", budget=10)
    assert ([i["text"] for i in found["items"]], found["omitted"]) == (["short", "tea"], 1)
    assert "budget of 111" in found["notice"]
    assert client.call("recall", query="tea", budget=111)["omitted"] == 0


def test_section_signs_separate_blocks(client, profile):
    profile["memory"].write_text(
        "Likes tea.\n\nGreen above all.\n§\nHas a bike.\n", encoding="utf-8"
    )
    assert texts(client, "tea") == ["Likes tea.\n\nGreen above all."]


def test_one_question_is_answered_from_all_stores(client):
    client.call("remember", text="Drinks coffee black.", target="user")
    client.call("remember", text="Buys coffee on Mondays.")
    client.call("remember", text="Roasts coffee.", about="Ada")
    note = save(client, "Machine", "Descale the coffee machine.")
    result = client.result("recall", query="coffee")
    assert json.loads(result.content[0].text) == result.structured_content
    items = {item["source"]: item for item in result.structured_content["items"]}
    assert items.keys() == {"user", "memory", "graph", "notes"}
    assert (items["graph"]["about"], items["graph"]["by"], items["notes"]["ref"]) == (
        "Ada",
        "tester",
        note,
    )
    assert texts(client, "coffee", sources=["graph"]) == ["Roasts coffee."]


def test_a_session_keeps_its_snapshot(client, profile):
    profile["user"].write_bytes(b"# Me\r\n\r\nUses Celsius.\r\n")
    first = client.call("start_session")
    assert first["user"] == client.read("memory://user") == "# Me\r\n\r\nUses Celsius.\r\n"
    profile["user"].write_text("Uses Kelvin.")
    with in_process() as restarted:
        assert restarted.call("start_session", session=first["session"]) == first
        assert restarted.call("start_session")["user"] == "Uses Kelvin."
    assert (texts(client, "Kelvin"), texts(client, "Kelvin", session=first["session"])) == (
        ["Uses Kelvin."],
        [],
    )


def test_as_of_answers_as_the_memory_stood(client, profile):
    client.call("remember", text="The review is on Monday.")
    client.call("remember", text="Leads the review.", about="Ada")
    note = save(client, "Review", "The review takes an hour.")
    then, moment = sorted(texts(client, "review")), timestamp()
    time.sleep(0.002)
    client.call("revise", match="Monday", new_text="The review is on Friday.")
    client.call("delete_entities", entityNames=["Ada"])
    client.call("revise", match=note, new_text="The review takes a day.")
    client.call("create_entities", entities=[entity("Bob", "Skips the review.")])
    now = sorted(texts(client, "review"))
    assert sorted(texts(client, "review", as_of=moment)) == then
    assert texts(client, "review", as_of="2001-01-01") == []
    assert (
        sorted(texts(client, "review"))
        == sorted(texts(client, "review", as_of=moment[:10]))
        == now
        != then
    )


def test_a_store_that_cannot_be_read_hides_no_other(client, graph_file):
    client.call("remember", text="Likes tea.")
    graph_file.write_text("prose")
    found = client.call("recall", query="tea")
    assert (len(found["items"]), "MEMORY_FILE_PATH" in found["notice"]) == (1, True)


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("recall", {"query": " "}, "query is empty"),
        ("recall", {"query": "x", "budget": -1}, "budget must be 0 or more"),
        ("recall", {"query": "x", "as_of": "last week"}, "ISO date"),
        ("recall", {"query": "x", "sources": ["web"]}, "sources takes"),
        ("recall", {"query": "x", "session": "nope"}, "session"),
        ("recall", {"query": "x", "top_k": 3}, 'Unknown argument "top_k"'),
        ("start_session", {"session": "nope"}, "session"),
        ("remember", {"text": ""}, "text is empty"),
        ("remember", {"text": "x", "target": "graph"}, "send about"),
        ("remember", {"text": "x", "about": "A", "pinned": True}, "pinned"),
        ("forget", {"match": ""}, "match is empty"),
        ("undo", {"change": "c0"}, "No such change"),
    ],
)
def test_bad_input_says_what_to_send(client, tool, arguments, words):
    assert words in client.refusal(tool, **arguments)


def test_the_tool_list_stays_small():
    for rights, most in (({"toolsets": frozenset({"core"})}, 4000), ({}, 12_000)):
        with in_process(**rights) as client:
            tools = client.tools().values()
        assert sum(len(t.name + t.description + json.dumps(t.input_schema)) for t in tools) <= most
