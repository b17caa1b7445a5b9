import os
from dataclasses import replace
from pathlib import Path

import pytest

from merkwerk import Memory
from support.notes import put, save, titles

BASE = "---\nid: mem_abc\ntitle: Größe\n{}---\nDer Text\n"


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        ("status: active # for now\n\n# a comment\naliases: {a: [b]}\n", {"status": "active"}),
        ("tags: [a, 'Büro', no]\n", {"tags": ["a", "Büro", "no"]}),
        ("tags:\n  - a\n  - '#b'\n", {"tags": ["a", "b"]}),
        ("tags: a, b\nlinks:\n", {"tags": ["a", "b"], "links": []}),
        ('links:\n- "[[mem_xyz]]"\n- https://example.org\n', {"links": ["mem_xyz"]}),
        ("created_at: 2026-09-20T12:00:00+02:00\n", {"updatedAt": "2026-09-20T10:00:00.000Z"}),
        ("created_at: 2026-09-20\n", {"createdAt": "2026-09-20T00:00:00.000Z"}),
        ("kind: Decision\nscope: user\n", {"kind": "decision", "scope": "team"}),
        ("", {"kind": "lesson", "targetHarnesses": ["all"], "sourceHarness": "unknown"}),
    ],
)
def test_plain_yaml_loads(client, lines, wanted):
    put("lessons/any name.md", BASE.format(lines))
    note = client.call("memory_read", id="mem_abc")["memory"]
    assert note | wanted | {"title": "Größe", "body": "Der Text"} == note


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1", "utf-16"])
def test_other_encodings_load(client, encoding):
    put("outside.md", BASE.format("").replace("\n", "\r\n").encode(encoding))
    assert titles(client, "text") == ["Größe"]


def test_a_bare_markdown_file_is_a_note_and_a_readme_is_nothing(client):
    put("idea.md", "# An idea\n\nTry it.")
    put("README.md", "# Our notes")
    put(".obsidian/x.md", "hidden")
    assert titles(client) == ["An idea"]
    assert client.call("memory_doctor")["ok"]


BOMB = "k0: &k0 [x, x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (BASE.format("tags: [a\n"), "Line 4: The frontmatter is not valid YAML"),
        (BASE.format("status: maybe\n"), "Line 4: status must be one of"),
        (BASE.format("title: again\n"), "Line 4: A key stands twice"),
        (BASE.format("target_harnesses: {a: b}\n"), "Line 4: target_harnesses"),
        (BASE.format(BOMB), "alias"),
        (BASE.format("a: " + "[" * 100 + "]" * 100 + "\n"), "nested too deeply"),
        ("---\ntitle: open\n", "no closing"),
        ("x" * 300_000, "larger than"),
        (BASE.format("") + "ghp_" + "aB3dE6gH9" * 4, "Line 6: The file seems to hold a secret"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_reported_left_alone_and_hides_no_other(client, content, words):
    path, good = put("notes/bad.md", content), save(client, "Good")
    found = client.call("memory_search")
    assert [result["memory"]["id"] for result in found["results"]] == [good]
    (invalid,) = found["diagnostics"]["invalidFiles"]
    assert (invalid["path"], words in invalid["message"]) == ("team:notes/bad.md", True)
    assert client.call("memory_read", id=good)
    assert path.read_bytes() == content.encode()


def test_edits_and_deletions_show_at_once(client):
    note = save(client, "Title", "red")
    path = Path(f".ecc/memory/project/notes/{note}.md")
    path.write_text(path.read_text().replace("\nred", "\ntan"))
    assert (titles(client, "red"), titles(client, "tan")) == ([], ["Title"])
    path.write_text(path.read_text().replace('"active"', "rejected"))
    assert titles(client, "tan") == []
    assert client.call("memory_read", id=note)["memory"]["status"] == "rejected"
    path.unlink()
    assert client.call("memory_doctor")["memoryCount"] == 0


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no pipes in the file system")
def test_a_named_pipe_does_not_block(client):
    os.mkfifo(put("notes/a.md", "A").with_name("pipe.md"))
    assert client.call("memory_doctor")["invalidFileCount"] == 1


@pytest.mark.parametrize(
    ("name", "content", "shown"),
    [
        ("readme.deploy.md", "gnu", True),
        ("a.md", "---\nid: 202401011200\nx: &a [1]\ny: *a\n---\ngnu", True),
        ("a.md", "---\ngnu\n---\n", True),
        ("a.md", "lorem ipsum " * 30 + "\n\n<!-- gnu -->\n\nend", True),
        ("a.md", "<!-- mine -->\n---\nstatus: rejected\n---\ngnu", False),
        ("a.md", "---\ntarget_harnesses: [codex]\ntargetHarnesses: [all]\n---\ngnu", False),
    ],
)
def test_odd_files_are_found_unless_they_say_otherwise(client, name, content, shown):
    put(name, content)
    assert len(titles(client, "gnu")) == shown


def test_two_notes_that_arrive_with_one_file_name_are_both_kept(tmp_path):
    entries = []
    for name in ("one", "two"):
        (folder := tmp_path / name).mkdir()
        with Memory(tmp_path / f"{name}-home", project=folder) as memory:
            memory.notes.init()
            memory.notes.search()
            (folder / ".ecc/memory/team/todo.md").write_text(f"---\nid: mem_{name}\n---\n{name}\n")
            entries += memory.changes()
    with Memory() as memory:
        memory.replay(replace(entries[0], edits=[p for entry in entries for p in entry.edits]))
        assert {note.body for note in memory.notes.newest(["team"])} == {"one", "two"}
