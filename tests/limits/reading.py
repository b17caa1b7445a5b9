"""The rows under "Reading files"."""

import json
from pathlib import Path

from limits import KIB, MIB, inputs, refused_if, row
from limits.inputs import nested, prose
from merkwerk import Memory
from merkwerk.install.config import Config
from support.graphs import as_lines, entity
from support.notes import put

DEEP = 200_000


def _check_note(measured, is_beyond, reason):
    """Of the file notes/odd.md, beside a sound note."""
    inputs.notes(1)
    memory = Memory()
    with measured():
        faults = memory.notes.check(["team"]).as_json()["invalidFiles"]
    assert [reason in fault["message"] for fault in faults] == [True] * is_beyond, faults
    assert all(fault["path"].endswith("odd.md") for fault in faults)
    assert len(memory.notes.newest(["team"])) == 2 - is_beyond


@row("A note's file", usual=6 * KIB, beyond=[256 * KIB + 1, 1024 * MIB])
def note_file_bytes(size, measured):
    inputs.padded(put("notes/odd.md", ""), size, prose(min(size, 60 * KIB)).encode())
    _check_note(measured, size > 256 * KIB, "larger than 256 KiB")


@row("Nesting in frontmatter", usual=2, beyond=[22, 100_000])
def frontmatter_levels(size, measured):
    put("notes/odd.md", f"---\nother: {nested(size)}\n---\nText")
    _check_note(measured, size > 21, "nested too deeply" if size < 1000 else "frontmatter")


@row("A YAML alias", usual=19, beyond=[201, 100_000])
def alias_characters(size, measured):
    put("notes/odd.md", f"---\none: &long {prose(size)}\nother: *long\n---\nText")
    _check_note(measured, size > 200, "only repeat a short value")


@row("A YAML alias", beyond=[60])
def alias_doublings(size, measured):
    laughs = "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(size))
    put("notes/odd.md", f"---\nk0: &k0 ha\n{laughs}---\nText")
    _check_note(measured, True, "only repeat a short value")


def _read_graph(text, measured):
    """The entities' names and the notices, for a file with this text before a sound line."""
    (inputs.home() / "memory.jsonl").write_text(text + as_lines(entity("Teapot")))
    memory = Memory()
    with measured():
        graph = memory.graph.read_graph()
    return [found.name for found in graph.entities], " ".join(graph.notices)


@row("Nesting in the graph file", usual=20, beyond=[DEEP])
def graph_levels(size, measured):
    line = as_lines(entity("Deep") | {"other": 0}).replace("0", nested(size))
    names, notices = _read_graph(line, measured)
    assert names == (["Teapot"] if size == DEEP else ["Deep", "Teapot"])
    assert ("line 1" in notices.lower()) == (size == DEEP), notices


@row("Damaged values that span lines in the graph file", usual=19, beyond=[200, 20_000])
def damaged_values(size, measured):
    spanning = json.dumps({"type": "entity", **entity("Spanning", "A fact.")}, indent=1)
    names, _ = _read_graph('{"cut": "off\n' * size + spanning + "\n", measured)
    assert names == (["Teapot"] if size >= 200 else ["Spanning", "Teapot"])


@row("Unreadable lines of the graph file that a notice counts", usual=100, beyond=[1001, 5000])
def unreadable_lines(size, measured):
    names, notices = _read_graph("no JSON\n" * size, measured)
    assert names == ["Teapot"]
    assert f"line 1, 2, 3, 4, 5 and {min(size, 1000) - 5} more" in notices
    assert f"line={size}," in repr(Memory().doctor())


@row("Nesting in a client's configuration", usual=10, beyond=[DEEP])
def configuration_levels(size, measured):
    texts = {"settings.json": f'{{"a": {nested(size)}}}', "config.toml": f"a = {nested(size)}"}
    for name, text in texts.items():
        Path(name).write_text(text)
    with measured():
        for name in texts:
            with refused_if(size == DEEP, "was left alone"):
                Config(Path(name))
    assert {name: Path(name).read_text() for name in texts} == texts
