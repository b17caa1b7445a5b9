import json
import os
import re
from pathlib import Path

import pytest

from support.clients import in_process, over_stdio, run
from support.notes import put, save, titles


def test_a_note_is_written_byte_for_byte_as_ecc_memory_does(client):
    sent = {"title": ' Größe "x" ', "body": "\na\r\nb\xa0", "kind": "lesson", "tags": ["a", "b.c"]}
    note = client.call("memory_save", **sent)["memory"]
    assert re.fullmatch(r"mem_\d{8}_[0-9a-f]{20}", note["id"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", at := note["createdAt"])
    path = Path(f".ecc/memory/project/lessons/{note['id']}.md")
    assert path.read_bytes().decode() == (
        f'---\nschema: "ecc.memory.v1"\nid: "{note["id"]}"\n'
        'title: "Größe \\"x\\""\nkind: "lesson"\n'
        'scope: "project"\ntrust: "unreviewed"\nstatus: "active"\nsource_harness: "tester"\n'
        'target_harnesses: ["all"]\ntags: ["a","b.c"]\nlinks: []\n'
        f'created_at: "{at}"\nupdated_at: "{at}"\n---\n\na\r\nb\n'
    )
    assert Path(".ecc/memory/project/.gitignore").read_bytes() == b"*\n!.gitignore\n"
    if os.name != "nt":
        assert [p.stat().st_mode & 0o777 for p in (path, path.parent)] == [0o600, 0o700]
    assert client.call("memory_read", id=note["id"])["memory"] == note | {"body": "a\r\nb"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"colour": "red"}, 'Unknown argument "colour"'),
        ({"body": "ä" * 33_000}, "body must have 1 to 65536 bytes"),
        ({"title": "🙂" * 101}, "title must have"),
        ({"title": "a\nb"}, "title holds the control character"),
        ({"body": "a\u202eb"}, "body"),
        ({"kind": "poem"}, "kind must be one of"),
        ({"kind": 3}, "kind must be a string"),
        ({"tags": ["a", "a"]}, "tags holds an entry twice"),
        ({"links": ["../x"]}, "links[0]"),
        ({"targetHarnesses": [f"h{n}" for n in range(33)]}, "targetHarnesses must have"),
        ({"scope": "user"}, "ECC_MEMORY_ALLOW_USER_SCOPE"),
        ({"body": "first\nghp_" + "aB3dE6gH9" * 4}, "secret"),
    ],
)
def test_a_refusal_names_the_field_and_makes_nothing(client, fields, words):
    error = json.loads(client.refusal("memory_save", **{"title": "T", "body": "B"} | fields))[
        "error"
    ]
    assert error["code"] == "MEMORY_WRITE_REJECTED"
    assert words in error["message"]
    assert not Path(".ecc").exists()


def test_harmless_text_that_looks_like_a_key_is_saved(client):
    save(client, "sk-learn-pipeline-tutorial", "On branch SK-1234-fix-login-redirect")
    assert titles(client, "redirect") == ["sk-learn-pipeline-tutorial"]


def test_a_note_for_another_harness_is_hidden_but_its_author_can_read_it(client):
    shared = save(client, "Shared")
    handoff = save(client, "Handoff", "go on", targetHarnesses=["codex"], links=[shared])
    assert titles(client) == ["Shared"]
    assert client.call("memory_read", id=handoff)["memory"]["body"] == "go on"
    with in_process("gemini") as other:
        assert "MEMORY_READ_FAILED" in other.refusal("memory_read", id=handoff)
        assert other.call("memory_read", id=shared)["backlinks"] == []
        assert other.call("memory_doctor")["memoryCount"] == 1
        assert titles(other, "handoff") == []
    with in_process("codex") as target:
        assert [n["id"] for n in target.call("memory_read", id=shared)["backlinks"]] == [handoff]


def test_scopes_join_up_once_the_user_scope_is_open(client, user):
    with in_process(user_scope=True) as trusted:
        own = save(trusted, "Mine", scope="user")
        linking = save(trusted, "Project", "other", links=[own])
        assert (user / f".ecc/memory/notes/{own}.md").exists()
        assert titles(trusted) == ["Project"]
        assert [n["id"] for n in trusted.call("memory_read", id=own)["backlinks"]] == [linking]
        assert trusted.call("memory_doctor")["ok"]
    assert "MEMORY_READ_FAILED" in client.refusal("memory_read", id=own)
    assert "locked" in client.refusal("memory_search", scopes=["user"])


def test_a_duplicate_is_pointed_out(client):
    first = save(client)
    again = client.call("memory_save", title="Title", body="Body")
    assert (again["memory"]["id"], "duplicate" in again["notice"]) == (first, True)
    assert first in client.call("memory_save", title="Other", body="body")["notice"]
    assert len(titles(client)) == 2


def test_doctor_names_each_finding(client):
    put("notes/a.md", "---\nid: mem_same\nlinks: [mem_gone]\n---\nA")
    put("notes/b.md", "---\nid: mem_same\n---\nB")
    report = client.call("memory_doctor")
    assert (report["ok"], report["duplicateIdCount"], report["brokenLinkCount"]) == (False, 1, 1)
    assert report["duplicateIds"][0]["paths"] == ["team:notes/a.md", "team:notes/b.md"]
    assert "MEMORY_READ_FAILED" in client.refusal("memory_read", id="mem_same")
    assert client.call("memory_doctor", scopes=[])["ok"]


def test_a_full_vault_refuses_a_save(client, monkeypatch):
    monkeypatch.setattr("merkwerk.stores.notes.editor.MOST_NOTES", 1)
    save(client)
    assert "full" in client.refusal("memory_save", title="Second", body="Other")


def test_notes_need_a_named_client():
    with over_stdio() as client:
        assert "memory_save" not in client.tools()
    with over_stdio("--client", "codex") as client:
        assert client.call("memory_save", title="T", body="B")["memory"]["sourceHarness"] == "codex"
    for done in (run("stdio", "--tools", "notes"), run("stdio", ECC_MEMORY_HARNESS="No Slug")):
        assert (done.returncode, "ECC_MEMORY_HARNESS" in done.stderr) == (1, True)
