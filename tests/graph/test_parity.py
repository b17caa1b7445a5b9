"""The same generated calls to the reference server and to Merkwerk give the same answers."""

import json
import random

import pytest

from support import ROOT, require
from support.clients import over_stdio
from support.graphs import entity, relation

REFERENCE = ROOT / ".tools/reference/node_modules/@modelcontextprotocol/server-memory/dist/index.js"
NAMES = ["Lena", "lena", "Größe", "a/b", "大阪", 'x"y', "50%", " z ", "👩‍💻", "İstanbul", ""]
TEXTS = ["mag Tee", "MAG TEE", "line\nbreak", "tab\there", "C:\\temp", "ß", "\u2028", "a AND b", ""]


def generate(rng):
    def some(values, most=3):
        return rng.sample(values, rng.randint(0, most))

    def relations():
        return [relation(name, rng.choice(NAMES), rng.choice("rs")) for name in some(NAMES)]

    def texts_by_name(key):
        return [{"entityName": name, key: some(TEXTS)} for name in some(NAMES, 2)]

    text = rng.choice(NAMES + TEXTS)
    calls = {
        "create_entities": {"entities": [entity(name, *some(TEXTS)) for name in some(NAMES)]},
        "create_relations": {"relations": relations()},
        "add_observations": {"observations": texts_by_name("contents")},
        "delete_entities": {"entityNames": some(NAMES, 2)},
        "delete_observations": {"deletions": texts_by_name("observations")},
        "delete_relations": {"relations": relations()},
        "read_graph": {},
        "search_nodes": {"query": rng.choice([text, text[1:], text[:2].upper()])},
        "open_nodes": {"names": some(NAMES)},
    }
    return rng.choice(list(calls.items()))


def essence(tool, result):
    """A reply without the parts whose wording is each server's own."""
    if result.is_error:
        return "error"
    if tool.startswith("delete"):
        return result.structured_content["success"]
    forms = [result.structured_content, json.loads(result.content[0].text)]
    return [{k: v for k, v in f.items() if k != "notice"} if type(f) is dict else f for f in forms]


@pytest.mark.parametrize("seed", [1, 2])
def test_answers_and_files_agree_with_the_reference(seed, tmp_path, graph_file):
    command, rng = [require("node"), require(REFERENCE)], random.Random(seed)
    their_file = tmp_path / "theirs.jsonl"
    with (
        over_stdio(
            command=command, env={"MEMORY_FILE_PATH": str(their_file)}, mode="legacy"
        ) as theirs,
        over_stdio(env={"MERKWERK_SEARCH": "literal"}) as ours,
    ):
        for _ in range(400):
            tool, arguments = generate(rng)
            wanted = essence(tool, theirs.result(tool, **arguments))
            assert essence(tool, ours.result(tool, **arguments)) == wanted, (tool, arguments)
    assert graph_file.read_bytes().strip() == their_file.read_bytes().strip()
