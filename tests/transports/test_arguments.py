"""Arguments as models really send them."""

import pytest

from merkwerk.mcp.catalog import TOOLS
from support.graphs import entity


@pytest.mark.parametrize("blank", ["", " \n", None, []])
def test_a_blank_optional_argument_counts_as_left_out(blank):
    for tool in TOOLS.values():
        schema = tool.listing.input_schema
        required = {
            name: [] if schema["properties"][name]["type"] == "array" else "x"
            for name in schema.get("required", ())
        }
        sent = dict.fromkeys(schema["properties"], blank) | required
        if blank == []:  # for these two, ecc-memory gives it a meaning
            sent = {name: value for name, value in sent.items() if name not in ("scopes", "kinds")}
        assert tool.arguments.parse(sent) == tool.arguments.parse(required)


@pytest.mark.parametrize("sent", ["a,b", " a, b, ", ["a,b"], ["a", "", "b"], '["a", "b"]'])
@pytest.mark.parametrize(
    ("tool", "required", "lists"),
    [
        ("memory_save", {"title": "T", "body": "B"}, ["tags", "links", "targetHarnesses"]),
        ("memory_search", {}, ["kinds", "scopes"]),
        ("memory_doctor", {}, ["scopes"]),
        ("recall", {"query": "q"}, ["sources"]),
    ],
)
def test_a_list_of_words_may_come_comma_separated(tool, required, lists, sent):
    parsed = TOOLS[tool].arguments.parse(required | dict.fromkeys(lists, sent))
    assert [parsed.model_dump(by_alias=True)[name] for name in lists] == [["a", "b"]] * len(lists)


def test_names_and_observations_are_never_split(client):
    ada = entity("Lovelace, Ada", "tea, not coffee")
    client.call("create_entities", entities=[ada, entity("Ada")])
    assert "must be an array" in client.refusal("delete_entities", entityNames="Lovelace, Ada")
    assert client.call("open_nodes", names=["Lovelace, Ada"])["entities"] == [ada]
