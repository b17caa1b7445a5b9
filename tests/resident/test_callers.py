"""Windows that share one process keep their own rights, and meet losses as separate ones do."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support.clients import Refused, run
from support.graphs import as_lines, entity, eventually, filler, names, write_graph
from support.residents import RawWindow, pid_of

SHARED = "--audience", "shared"


def test_each_window_has_its_own_name_and_rights(home):
    with (
        RawWindow("--client", "codex", ECC_MEMORY_ALLOW_USER_SCOPE="1") as owner,
        RawWindow(*SHARED, "--client", "codex") as bot,
        RawWindow("--read-only", "--stores=memory", ECC_MEMORY_HARNESS="") as reader,
    ):
        change = owner.call("remember", text="Sails a boat.", target="user")["change"]
        bot.call("remember", text="The boat is blue.")
        owner.call("memory_save", title="Mine", body="Text.", scope="user")
        assert len(owner.texts("boat")) == 2
        assert bot.texts("boat") == reader.texts("boat") == ["The boat is blue."]
        assert "remember" not in reader.tools
        for window, tool, arguments in [
            (reader, "remember", {"text": "No."}),
            (bot, "undo", {"change": change}),
            (bot, "memory_search", {"query": "Mine", "scopes": ["user"]}),
        ]:
            with pytest.raises(Refused):
                window.call(tool, **arguments)
        assert pid_of(home)


def test_each_window_has_its_own_project_and_settings(home, tmp_path):
    (other := tmp_path / "other").mkdir()
    settings = {"MEMORY_FILE_PATH": "own.jsonl", "ECC_MEMORY_USER_ROOT": "vault"}
    with (
        RawWindow() as here,
        RawWindow(cwd=other, ECC_MEMORY_ALLOW_USER_SCOPE="1", **settings) as there,
        RawWindow("--project", "../other") as named,
    ):
        there.call("remember", text="Tests run with pnpm.", target="project")
        there.call("create_entities", entities=[entity("Ada")])
        there.call("memory_save", title="Mine", body="Text.", scope="user")
        assert (here.texts("pnpm"), named.texts("pnpm")) == ([], ["Tests run with pnpm."])
        assert names(here.call("read_graph")) == []
        assert pid_of(home)
    assert "Ada" in (other / "own.jsonl").read_text()
    assert list(other.glob("vault/**/*.md"))


def test_a_window_is_told_its_own_warning_only():
    with RawWindow(ECC_MEMORY_HARNESS="") as unnamed, RawWindow() as named:
        pass
    assert "need a name" in unnamed.errors
    assert named.errors == ""


def test_a_broken_note_for_another_client_keeps_its_name_hidden():
    (notes := Path(".ecc/memory/project/notes")).mkdir(parents=True)
    (notes / "layoffs.md").write_text(
        '---\ntarget_harnesses: ["codex"]\nkind: "plan"\n---\nBody.\n'
    )
    with RawWindow("--client", "codex") as owner, RawWindow(*SHARED) as bot:
        owner.call("memory_search", query="weather")
        assert "layoffs" not in json.dumps(bot.call("memory_search", query="weather"))


def test_each_new_window_hears_of_an_unreadable_line(graph_file):
    graph_file.write_text(as_lines(entity("Ada")) + "{broken\n")
    for _ in range(2):
        with RawWindow() as window:
            assert "line 2" in window.call("read_graph")["notice"]


def test_a_hook_does_not_swallow_the_notice_of_a_loss(graph_file):
    write_graph(graph_file, *(entity(f"E{n}", f"fact {n}") for n in range(30)))
    with RawWindow() as window:
        assert window.texts("fact")
        graph_file.write_text("")
        run("hook", "UserPromptSubmit", stdin=json.dumps({"prompt": "What is fact 3?"}))
        assert "removed" in window.call("recall", query="fact")["notice"]


def test_notes_taken_by_git_clean_are_told_to_the_next_window():
    subprocess.run(["git", "init", "-q"], check=True)
    with RawWindow() as window:
        for number in range(12):
            window.call("memory_save", title=f"Note {number}", body="A lesson on trains.")
    shutil.rmtree(".ecc")
    with RawWindow() as window:
        assert "undo" in window.call("recall", query="trains")["notice"]


def test_a_save_in_place_does_not_wipe_the_profile(profile):
    path, text = profile["memory"], "".join(f"Old fact {n}.\n\n" for n in range(5))
    path.write_text(text)
    with RawWindow() as window:
        assert window.texts("fact")
        with path.open("w") as editor:
            call = window.begin("remember", text="New fact.")
            time.sleep(0.05)
            editor.write(text + "By hand.\n")
        call.result(60)
    assert all(part in path.read_text() for part in ("Old fact 4", "By hand", "New fact"))


def test_an_old_pending_file_is_not_replayed(graph_file):
    write_graph(graph_file, entity("Ada"), *filler())
    pending = graph_file.with_name("memory.jsonl.pending")
    with RawWindow() as window:

        def copy():
            window.call("create_entities", entities=[entity("Ada")])
            window.call("delete_entities", entityNames=["Ada"])
            return pending.read_bytes()

        copied = eventually(copy)
        window.call("create_entities", entities=[entity("Ada")])
    pending.write_bytes(copied)
    with RawWindow() as window:
        assert names(window.call("open_nodes", names=["Ada"])) == ["Ada"]


def test_a_lost_journal_is_told_and_costs_no_fact(home):
    with RawWindow() as window:
        window.call("remember", text="The boat is blue.")
    for database in home.glob("*.db*"):
        database.unlink()
    with RawWindow() as window:
        reply = window.call("recall", query="boat")
    assert reply["items"]
    assert "merkwerk.db" in reply["notice"]


def test_one_of_two_revisions_of_a_note_wins():
    with RawWindow() as one, RawWindow() as other:
        for number in range(5):
            key = one.call("memory_save", title=f"Plan {number}", body="First.")["memory"]["id"]
            calls = [w.begin("revise", match=key, new_text=f"By {id(w)}.") for w in (one, other)]
            assert sorted(call.result(60)["result"]["isError"] for call in calls) == [False, True]
