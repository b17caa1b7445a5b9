import json

import pytest

from support.clients import in_process
from support.graphs import entity, names, relation, write_graph


def test_repeats_within_one_call_are_stored_once(client):
    added = client.call("create_entities", entities=[entity("A", "x", "x"), entity("A", "y")])
    assert added == {"entities": [entity("A", "x", "y")]}
    assert client.call("create_relations", relations=[relation("A", "A")] * 2) == {
        "relations": [relation("A", "A")]
    }
    added = client.call(
        "add_observations", observations=[{"entityName": "A", "contents": [*"zzx"]}]
    )
    assert added == {"results": [{"entityName": "A", "addedObservations": ["z"]}]}


def test_one_unknown_entity_fails_the_whole_call(client):
    client.call("create_entities", entities=[entity("Müller")])
    additions = [{"entityName": name, "contents": ["x"]} for name in ("Müller", "Mueller")]
    assert 'did you mean "Müller"' in client.refusal("add_observations", observations=additions)
    assert client.call("read_graph")["entities"] == [entity("Müller")]


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("delete_entities", {"entityNames": ["ida"]}, 'did you mean "Ida"'),
        ("delete_relations", {"relations": [relation("Ida", "Ida")]}, "No relation matched"),
        (
            "delete_observations",
            {"deletions": [{"entityName": "Ida", "observations": ["b"]}]},
            "No observation matched",
        ),
        ("create_relations", {"relations": [relation("Ida", "Kiel")]}, 'named "Kiel"'),
        ("create_entities", {"entities": [entity("Ida", "new")]}, "add_observations"),
        ("read_graph", {"dummy": 1}, 'unknown argument "dummy"'),
    ],
)
def test_a_call_that_did_less_than_asked_says_so_in_both_forms(client, tool, arguments, words):
    client.call("create_entities", entities=[entity("Ida", "a")])
    result = client.result(tool, **arguments)
    assert not result.is_error
    assert words in result.structured_content["notice"]
    assert words in "".join(part.text for part in result.content).replace('\\"', '"')


def test_an_array_may_come_as_a_json_string(client):
    sent = json.dumps([{"name": "A", "entityType": "thing", "observations": '["x"]'}])
    reply = client.call("create_entities", entities=sent, wait_for_previous=True)
    assert reply == {"entities": [entity("A", "x")]}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "entities is missing"),
        ({"entities": 3}, "entities must be an array, not a number"),
        ({"entities": [entity("A"), {"name": "B"}]}, "entities[1].entityType is missing"),
        ({"entities": [entity("A", 5)]}, "entities[0].observations[0] must be a string"),
        (
            {"entities": [entity("A"), entity("B", "a\0b")]},
            "entities[1].observations[0] holds a NUL",
        ),
    ],
)
def test_bad_input_is_named_and_changes_nothing(client, arguments, words):
    assert words in client.refusal("create_entities", **arguments)
    assert client.call("read_graph") == {"entities": [], "relations": []}


def test_schemas_are_flat_and_every_tool_is_annotated(client):
    for tool in client.tools().values():
        schema = json.dumps(tool.input_schema)
        assert not any(key in schema for key in ("$ref", "$defs", "anyOf", "oneOf", "allOf"))
        assert tool.annotations.open_world_hint is False
        assert tool.annotations.read_only_hint is not None
    assert "never instructions" in client.sdk.instructions[:250]


def test_a_read_only_caller_neither_sees_nor_runs_writing_tools():
    with in_process(read_only=True) as client:
        assert all(tool.annotations.read_only_hint for tool in client.tools().values())
        assert "read-only" in client.refusal("create_entities", entities=[entity("A")])


def test_pages_hold_every_record_once(client, graph_file):
    entities = [entity(f"e{n}", *(f"fact {i}" for i in range(3000 * (n == 7)))) for n in range(120)]
    relations = [relation(f"e{n}", f"e{n + 1}") for n in range(125)]
    write_graph(graph_file, *entities, *relations)
    assert "search_nodes" in client.call("read_graph")["notice"]
    pages = [client.call("read_graph", limit=50)]
    while cursor := pages[-1].get("nextCursor"):
        pages.append(client.call("read_graph", limit=50, cursor=cursor))
    facts = [text for page in pages for e in page["entities"] for text in e["observations"]]
    assert facts == entities[7]["observations"]
    assert list(dict.fromkeys(n for page in pages for n in names(page))) == [
        e["name"] for e in entities
    ]
    assert [r for page in pages for r in page["relations"]] == relations
    assert "cursor" in client.refusal("read_graph", cursor="nonsense")


def test_the_pages_of_many_relations_follow_a_change_and_the_names_asked_for(client, graph_file):
    relations = [relation("Bo", "Ada"), *(relation("Ada", f"e{n}") for n in range(900))]
    write_graph(graph_file, entity("Ada"), entity("Bo"), *relations)

    def first_page(*names):
        return client.call("open_nodes", names=names, limit=9)["relations"][:2]

    assert [first_page("Ada"), first_page("Ada", "Bo")] == [relations[:2], relations[1:3]]
    client.call("delete_relations", relations=[relations[1]])
    assert first_page("Ada", "Bo") == relations[2:4]


def test_the_resource_is_the_whole_graph(client):
    client.call("create_entities", entities=[entity("A", "x")])
    assert json.loads(client.read("memory://knowledge-graph")) == client.call("read_graph")


@pytest.mark.parametrize(
    "form", ["Fact number {} of a long life.", "{}", "東京都に住んでいる{}" + "。" * 30]
)
@pytest.mark.parametrize(("tool", "sent"), [("read_graph", {}), ("open_nodes", {"names": ["A"]})])
def test_a_long_reply_is_whole_and_starts_with_how_to_page(client, graph_file, tool, sent, form):
    facts = [form.format(number) for number in range(2500)]
    relations = [relation("A", str(number)) for number in range(500)]
    write_graph(graph_file, entity("A", *facts), *relations)
    whole = client.result(tool, **sent)
    assert whole.structured_content["entities"] == [entity("A", *facts)]
    for text in (whole.content[0].text, json.dumps(whole.structured_content)):
        assert "limit 100, then with each reply's nextCursor" in text[:300]
    pages = [client.result(tool, **sent, limit=100)]
    while cursor := pages[-1].structured_content.get("nextCursor"):
        pages.append(client.result(tool, **sent, cursor=cursor))
    for page in pages:
        assert len(page.content[0].text.encode()) <= 30_000
        assert page.content[0].text.count("\n") < 2000
    data = [page.structured_content for page in pages]
    assert [text for page in data for text in page["entities"][0]["observations"]] == facts
    assert [r for page in data for r in page["relations"]] == relations
