import json

import pytest

from support.clients import run
from support.notes import put


def payload(*args, **options):
    return json.loads(run("notes", *args, "--json", **options).stdout)


def test_a_handoff_from_init_to_read():
    assert len(payload("init")["directories"]) == 16
    flags = ["--title", "Next", "--from", "codex", "--target", "gemini", "--stdin"]
    saved = payload("handoff", *flags, stdin="Fix the login")
    note = saved["memory"]["id"]
    assert (saved["schemaVersion"], saved["path"]) == (
        "ecc.memory.write.v1",
        f"project:handoffs/{note}.md",
    )
    found = run("notes", "search", "the", "login", "--limit", "x", "--title", "ignored").stdout
    assert found.startswith(f"[unreviewed] {note} — Next (score ")
    assert payload("search", "login", "--target-harness", "other")["results"] == []
    assert run("notes", "read", note).stdout.endswith("\n\nFix the login\n\nBacklinks: none\n")


@pytest.mark.parametrize(
    ("args", "settings", "words"),
    [
        (["save", "--title", "T"], {}, "exactly one"),
        (["save", "--title", "T", "--stdin"], {"ECC_DRY_RUN": "1"}, "ECC_DRY_RUN"),
        (["search", "--colour"], {}, "--colour"),
        (["handoff", "--title", "T", "--stdin"], {}, "--from"),
    ],
)
def test_an_error_is_one_line_and_exit_1(args, settings, words):
    done = run("notes", *args, "--json", stdin="Body", **settings)
    assert (done.returncode, done.stdout, done.stderr[:7]) == (1, "", "Error: ")
    assert words in done.stderr


def test_both_doctors_name_file_and_line_and_only_one_exits_1(graph_file):
    assert run("doctor").returncode == 0
    path = put("notes/bad.md", "---\nkind: poem\n---\nText")
    graph_file.write_text('{"name":"A","entityType":"t"}\nprose\n')
    notes, whole = run("notes", "doctor"), run("doctor")
    assert (notes.returncode, whole.returncode) == (0, 1)
    assert "ISSUES FOUND" in notes.stdout
    assert f"{path}:2: kind must be" in whole.stdout
    assert f"{graph_file}:2" in whole.stdout
