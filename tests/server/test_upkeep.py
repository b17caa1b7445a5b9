"""Rename, merge and review, as commands and as tools, and the codes of their errors."""

import json

import pytest

from support.clients import in_process, over_http, run, serving
from support.graphs import entity, names

UPKEEP = {"rename", "merge", "review", "mark_reviewed"}
RIGHTS = {"toolsets": frozenset({"core", "graph", "upkeep"})}


def command(*args):
    done = run(*args, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def tidier():
    with in_process(**RIGHTS) as client:
        people = [entity("Ann", "Keeps bees"), entity("Anna", "Plays the oboe")]
        client.call("create_entities", entities=people)
        yield client


def test_the_commands_rename_and_merge(tidier):
    assert command("rename", "Ann", "Annie")["name"] == "Annie"
    change = command("merge", "Annie", "Anna")["change"]
    [kept] = tidier.call("read_graph")["entities"]
    assert kept["observations"] == ["Plays the oboe", "Keeps bees"]
    command("undo", change)
    assert sorted(names(tidier.call("read_graph"))) == ["Anna", "Annie"]


def test_the_tools_rename_and_merge(tidier):
    assert tidier.call("rename", name="Ann", new_name="Annie")["name"] == "Annie"
    tidier.call("merge", name="Anna", into="Annie")
    assert names(tidier.call("read_graph")) == ["Annie"]


def test_the_command_reviews(tidier):
    assert "Keeps bees" in run("review").stdout
    first, *rest = [item["ref"] for item in command("review")["items"]]
    assert run("review", "--keep", first, "--keep", "nothing").returncode == 1
    assert command("review", "--keep", first)["kept"] == 1
    assert [item["ref"] for item in command("review")["items"]] == rest
    assert command("review", "--keep-all")["kept"] == len(rest)
    assert command("review")["items"] == []


def test_the_tools_review_and_spare_what_came_after_the_look(tidier):
    newest = tidier.call("review")["newest"]
    tidier.call("remember", text="The boat is blue.")
    tidier.call("mark_reviewed", newest=newest)
    [left] = tidier.call("review")["items"]
    assert left["text"] == "The boat is blue."
    assert tidier.call("mark_reviewed", ref=left["ref"])["kept"] == 1
    assert "Nothing was marked" in tidier.refusal("mark_reviewed")


def test_a_loss_is_told_until_it_is_seen(client, profile):
    def told():
        hook = run("hook", "SessionStart", stdin="{}").stdout
        return ["merkwerk undo" in text for text in (hook, run("review").stdout)]

    client.call("remember", text="The boat is blue.")
    profile["memory"].write_text("")
    assert told() == told() == [True, True]
    assert command("review", "--seen")["seen"] == 1
    assert told() == [False, False]


def test_a_search_of_notes_tells_of_their_loss(client, tmp_path):
    client.call("memory_save", title="Plan", body="Paint the boat.")
    [note] = tmp_path.rglob(".ecc/memory/project/**/*.md")
    note.unlink()
    assert "merkwerk undo" in run("notes", "search", "boat").stderr
    assert "merkwerk undo" in client.call("memory_search", query="boat")["notice"]


def test_history_marks_a_heading(client, profile):
    client.call("remember", text="The boat is blue.")
    profile["memory"].write_text("The boat is blue.\n\n## Anna\n\nPlays the oboe.\n")
    printed = run("history", "--limit", "1").stdout
    assert ("+ [memory] Heading: Anna" in printed, " more" in printed) == (True, False)


def test_only_a_token_that_names_the_toolset_gets_it():
    flags = {"plain": [], "tidy": ["--tools", "upkeep"]}
    flags["shared"] = [*flags["tidy"], "--audience", "shared"]
    secrets = {name: command("token", "add", name, *more)["token"] for name, more in flags.items()}
    offered = {"plain": set(), "tidy": UPKEEP, "shared": {"rename", "merge"}}
    with serving() as served:
        with over_http(served.url) as owner:
            assert UPKEEP.isdisjoint(owner.tools())
        for name, secret in secrets.items():
            with over_http(served.url, secret) as client:
                assert UPKEEP.intersection(client.tools()) == offered[name]
                assert client.result("review").is_error == (name != "tidy")


def test_a_failure_carries_its_code(tidier):
    assert (
        tidier.result("rename", name="Ann", new_name="Anna").meta["merkwerk/code"] == "name-taken"
    )
    done = run("--json-errors", "rename", "Ann", "Anna")
    assert (done.returncode, json.loads(done.stderr)["code"]) == (1, "name-taken")
