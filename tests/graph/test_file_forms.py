import json
import os
from pathlib import Path

import pytest

from support.graphs import as_lines, entity, names, records_in, relation, write_graph

SAMPLES = Path(__file__).with_name("samples")
EXPECTED = json.loads((SAMPLES / "expected.json").read_bytes())
IDA, KIEL, LINK = entity("Ida", "mag Grüße"), entity("Kiel"), relation("Ida", "Kiel")
LINES = as_lines(IDA, KIEL, LINK)


def lines(*values):
    return "\n".join(map(json.dumps, values)).encode()


FORMS = {
    "carriage returns": LINES.replace("\n", "\r").encode(),
    "blank lines": LINES.replace("\n", "\n \n\n").encode(),
    "two joined files": as_lines(IDA).encode("utf-8-sig")
    + as_lines(KIEL, LINK).encode("utf-8-sig"),
    "utf-16 big endian": ("\ufeff" + LINES).encode("utf-16-be"),
    "utf-16 appended": as_lines(IDA).encode() + as_lines(KIEL, LINK).encode("utf-16"),
    "utf-8 appended": as_lines(IDA).encode("utf-16") + as_lines(KIEL, LINK).encode(),
    "a comma too many": LINES.replace('"]', '",]').replace('"}', '",}').encode(),
    "zeros first": bytes(8) + LINES.encode(),
    "only a name and a type": lines(IDA, {"name": "Kiel", "type": "thing"}, LINK),
    "cp1252": LINES.encode("cp1252"),
    "one array": json.dumps([IDA, KIEL, LINK], indent=1).encode(),
    "other keys": lines(
        {"entity_name": "Ida", "entity_type": "thing", "facts": ["mag Grüße"]},
        KIEL,
        {"source": "Ida", "target": "Kiel", "relation_type": "knows"},
    ),
    "observations as objects": lines(IDA | {"observations": [{"text": "mag Grüße"}]}, KIEL, LINK),
    "a line an observation": lines(
        entity("Ida"),
        {"type": "observation", "entityName": "Ida", "content": "mag Grüße"},
        KIEL,
        LINK,
    ),
    "nested relations": lines(IDA | {"relations": [{"to": "Kiel", "relationType": "knows"}]}, KIEL),
    "repeats": lines(entity("Ida"), KIEL, LINK, entity("Ida", "mag Grüße", kind="other"), LINK),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_is_read_and_survives_a_rewrite(name, client, graph_file):
    wanted = EXPECTED[name]
    graph_file.write_bytes((SAMPLES / name).read_bytes())
    found = client.call("read_graph")
    assert (found["entities"], found["relations"]) == (wanted["entities"], wanted["relations"])
    assert ("notice" in found) == bool(wanted["unreadable_lines"])
    client.call("create_entities", entities=[entity("new")])
    records = [r for r in records_in(graph_file) if r["type"] != "_aim"]
    assert len(records) == len(wanted["entities"]) + len(wanted["relations"]) + 1


@pytest.mark.parametrize("form", FORMS)
def test_another_form_is_backed_up_and_rewritten_in_ours(form, client, graph_file):
    graph_file.write_bytes(FORMS[form])
    assert client.call("read_graph") == {"entities": [IDA, KIEL], "relations": [LINK]}
    client.call("create_entities", entities=[entity("new")])
    assert graph_file.read_bytes() == as_lines(IDA, KIEL, entity("new"), LINK).encode()
    assert [path.read_bytes() for path in graph_file.parent.glob("*.bak")] == [FORMS[form]]


def test_extra_keys_are_kept_and_not_shown(client, graph_file):
    write_graph(graph_file, IDA | {"project": "p"}, LINK | {"weight": 2})
    client.call("add_observations", observations=[{"entityName": "Ida", "contents": ["b"]}])
    assert client.call("read_graph")["relations"] == [LINK]
    assert [r.get("project") or r["weight"] for r in records_in(graph_file)] == ["p", 2]


def test_an_extra_key_that_ends_like_an_escape_hides_no_entity(client, graph_file):
    write_graph(graph_file, IDA | {"said": "co\xc5\x9b", "more": 1})
    assert names(client.call("read_graph")) == ["Ida"]


def test_unreadable_lines_are_reported_and_moved_aside(client, graph_file):
    graph_file.write_bytes(f"<<<<<<< HEAD\n{LINES}some prose\n".encode())
    assert "line 1, 5" in client.call("read_graph")["notice"]
    client.call("create_entities", entities=[entity("new")])
    assert Path(f"{graph_file}.rejected").read_text() == "<<<<<<< HEAD\nsome prose\n"


@pytest.mark.parametrize(
    "text",
    ["# My diary", '{"_id":1,"_rev":2}', '{"name":"flow","nodes":[{"name":"a","type":"b"}],"x":1}'],
)
def test_a_file_without_any_record_is_never_written(text, client, graph_file):
    graph_file.write_text(text)
    assert "MEMORY_FILE_PATH" in client.refusal("create_entities", entities=[IDA])
    assert graph_file.read_text() == text


def test_a_legacy_file_is_taken_over(client, graph_file):
    assert names(client.call("read_graph")) == []
    write_graph(graph_file.with_suffix(".json"), IDA)
    assert names(client.call("read_graph")) == ["Ida"]
    assert graph_file.exists()


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes and links")
def test_a_rewrite_keeps_mode_and_symlink(graph_file, tmp_path, request):
    real = tmp_path / "real.jsonl"
    write_graph(real, IDA)
    real.chmod(0o640)
    graph_file.symlink_to(real)
    request.getfixturevalue("client").call("create_entities", entities=[KIEL])
    assert graph_file.is_symlink()
    assert (real.stat().st_mode & 0o777, len(records_in(real))) == (0o640, 2)


@pytest.mark.parametrize(
    ("data", "wanted"),
    [
        (as_lines(entity("a", "„Gruß“")).encode("cp1252"), entity("a", "„Gruß“")),
        (b'{"entities":[{"name":"a","type":"relationship"}]}', entity("a", kind="relationship")),
        (b'{"entities":[{"name":"a","entityType":"thing"},{"name":"cut', entity("a")),
        (as_lines(entity("a\0")).encode(), entity("a\ufffd")),
    ],
)
def test_an_odd_record_is_read_and_can_be_deleted(data, wanted, client, graph_file):
    graph_file.write_bytes(data)
    assert client.call("read_graph")["entities"] == [wanted]
    client.call("delete_entities", entityNames=[wanted["name"]])
    assert records_in(graph_file) == []


@pytest.mark.parametrize(
    "marker",
    [
        {"type": "_aim", "source": "mcp-knowledge-graph"},
        {"type": "meta", "version": "2", "app": "x", "note": "y"},
        {"_schema": {"version": 1}},
    ],
)
@pytest.mark.parametrize("rest", ["", LINES, as_lines(LINK)])
def test_a_marker_line_stays_first(marker, rest, client, graph_file):
    graph_file.write_bytes(lines(marker, marker) + b"\n" + rest.encode())
    for name in "ab":
        client.call("create_entities", entities=[entity(name)])
        assert records_in(graph_file)[0] == marker
    client.call("delete_entities", entityNames=["a", "b", "Ida", "Kiel"])
    assert records_in(graph_file) == [marker]
