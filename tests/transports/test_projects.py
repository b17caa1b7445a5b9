"""Three repositories, one cloned twice and one a submodule: each gets its own answer first."""

import json
import subprocess

import pytest

from merkwerk import Draft, Memory
from support.clients import TOKEN, over_http, over_stdio, run, serving
from support.oauth import Connector, consent

QUESTION = "Which package manager installs the dependencies?"
MANAGERS = {"shop": "pnpm", "billing": "poetry", "parser": "cargo"}


def git(folder, *arguments):
    settings = ("user.name=T", "user.email=t@example.org", "protocol.file.allow=always")
    options = [part for setting in settings for part in ("-c", setting)]
    subprocess.run(["git", *options, *arguments], cwd=folder, check=True, capture_output=True)


def fact(name):
    return f"The package manager that installs the dependencies is {MANAGERS[name]}."


@pytest.fixture
def folders(tmp_path):
    """Each folder with its project. The remotes are only names, and nothing contacts them."""
    for name in MANAGERS:
        git(tmp_path, "init", name)
        git(tmp_path / name, "commit", "--allow-empty", "-m", f"Start {name}")
        git(tmp_path / name, "remote", "add", "origin", f"git@example.org:acme/{name}.git")
    git(tmp_path, "clone", "shop", "hotfix")
    git(tmp_path / "billing", "submodule", "add", str(tmp_path / "parser"), "vendor/lib")
    clones = {tmp_path / "hotfix": "shop", tmp_path / "billing/vendor/lib": "parser"}
    for folder, name in clones.items():
        git(folder, "remote", "set-url", "origin", f"https://example.org/acme/{name}")
    # The submodule's fact is the oldest, so it does not stand first for being the newest.
    for name in reversed(MANAGERS):
        with Memory(project=tmp_path / name) as memory:
            memory.remember(fact(name), target="project")
    return {tmp_path / "shop": "shop", tmp_path / "billing": "billing"} | clones


def answers(client, **sent):
    return [item["project"] for item in client.call("recall", query=QUESTION, **sent)["items"]]


def in_view(name):
    return ["parser", "billing"] if name == "parser" else [name]


def token(name, *flags):
    return json.loads(run("token", "add", name, *flags, "--json").stdout)["token"]


def test_over_stdio(folders):
    for folder, name in folders.items():
        with over_stdio("--client", "editor", cwd=folder) as client:
            assert answers(client) == in_view(name)
            assert answers(client, project="shop") == ["shop"]
            everywhere = answers(client, project="*")
            assert (everywhere[0], {*everywhere}) == (name, {*MANAGERS})
            assert "billing, parser, shop" in client.refusal("recall", query="x", project="nope")


def test_through_the_hooks(folders):
    for folder, name in folders.items():
        payload = json.dumps({"cwd": str(folder), "prompt": QUESTION, "session_id": folder.name})
        context = run("hook", "UserPromptSubmit", stdin=payload).stdout
        brought = sorted((context.find(fact(n)), n) for n in MANAGERS if fact(n) in context)
        assert [n for _, n in brought] in ([name], in_view(name))


def test_over_http(folders, tmp_path):
    with Memory(project=tmp_path / "parser") as memory:
        memory.remember("The quokka is called Bert.")
    plain, some = token("plain"), token("some", "--projects", "billing")
    every, shared = token("every", "--projects", "all"), token("group", "--audience", "shared")
    with serving("--project", str(tmp_path / "hotfix")) as served:
        for secret, reach in (
            (TOKEN, {*MANAGERS}),
            (every, {*MANAGERS}),
            (some, {"shop", "billing"}),
            (plain, {"shop"}),
        ):
            with over_http(served.url, secret) as client:
                assert {*answers(client)} == {*answers(client, project="*")} == reach
                assert answers(client)[0] == "shop"
                for name in reach:
                    assert answers(client, project=name) == [name]
                problem = client.refusal("recall", query="x", project="nope")
                assert {name for name in MANAGERS if name in problem} == reach
                for name in MANAGERS.keys() - reach:
                    assert client.refusal("recall", query="x", project=name)
                    assert client.refusal("remember", text="x", target="project", project=name)
                    assert client.refusal("forget", match=MANAGERS[name])
                    assert client.refusal("memory_save", title="T", body="B", project=name)
                (item,) = client.call("recall", query="quokka")["items"]
                assert item.get("said_in") == ("parser" if "parser" in reach else None)
        with over_http(served.url, shared) as client:
            assert answers(client) == ["shop"]
            assert client.refusal("recall", query="x", project="*")


def test_a_hosted_assistant_names_the_project_that_it_writes_to(folders, tmp_path):
    with Memory(project=tmp_path / "shop") as memory:
        memory.notes.save(Draft("Rollback", "Ask the wombat."))
    plain, some = token("plain"), token("some", "--projects", "billing")
    with serving() as served:
        with over_http(served.url) as owner:
            assert owner.refusal("remember", text="Ships on Fridays.", target="project")
            sent = {"text": "Ships on Fridays.", "target": "project", "project": "billing"}
            ref = owner.call("remember", **sent)["ref"]
            with Memory(project=tmp_path / "billing") as memory:
                assert memory.fetch(ref).project == "billing"
            assert owner.call("undo", change=owner.call("forget", match=ref)["change"])
            assert owner.call("recall", query="wombat")["items"]
        for secret in (plain, some):
            with over_http(served.url, secret) as client:
                assert not client.call("recall", query="wombat")["items"]
                assert not client.call("memory_search", query="wombat")["results"]


def test_a_grant_reaches_what_the_owner_entered(folders):
    with serving(MERKWERK_PUBLIC_URL="https://memory.example.org") as served:
        connector = Connector(served.http)
        stranger = consent(served.http, connector.url(), projects="nope", owner_token="wrong")
        assert "billing" not in stranger.text
        assert "billing" in consent(served.http, connector.url(), projects="nope").text
        for choices, reach in (
            ({}, []),
            ({"projects": "parser"}, ["parser"]),
            ({"projects": "all", "closed": ["memory"]}, []),
        ):
            tokens = connector.refresh(connector.connect(**choices))
            with over_http(served.url, tokens["access_token"]) as client:
                assert answers(client) == reach


def test_tokens_follow_a_rename_and_a_merge(folders):
    token("bot", "--projects", "shop,parser")
    assert "billing, parser, shop" in run("token", "add", "b", "--projects", "nope").stderr
    assert "shared" in run("token", "add", "b", "--projects", "all", "--audience", "shared").stderr
    assert run("project", "rename", "shop", "store").stdout == "Renamed to store.\n"
    assert run("project", "merge", "parser", "billing").stdout == "Merged into billing.\n"
    projects = json.loads(run("project", "list", "--json").stdout)
    assert {project["name"] for project in projects} == {"billing", "store"}
    (listed,) = json.loads(run("token", "list", "--json").stdout)
    assert listed["projects"] == ["billing", "store"]


def test_the_commands_take_a_folder_or_a_name(folders, tmp_path):
    for project in ("shop", tmp_path / "hotfix"):
        assert "pnpm" in (shown := run("recall", QUESTION, "--project", project).stdout)
        assert "project shop" in shown
        assert "poetry" not in shown
    run("remember", "The standup is at 9:00.", "--project", "shop")
    run("remember", "The standup is at 10:30.", "--project", "shop")
    assert "said in shop" in run("recall", "--since", "2001-01-01").stdout
    (pair,) = json.loads(run("review", "--json").stdout)["contradictions"]
    assert "Older: The standup is at 9:00." in run("review").stdout
    run("remember", "The standup is off.", "--replaces", pair["older"]["ref"])
    assert "9:00" not in run("recall", "standup").stdout


def test_the_dashboard_shows_the_facts_of_projects(folders, tmp_path):
    with Memory(project=tmp_path / "shop") as memory:
        ref = memory.remember("Never push to main.", target="project", pinned=True).ref
        memory.remember("The quokka is called Bert.")
    token("bot", "--projects", "billing")
    with serving() as served:
        served.http.get(f"/?token={TOKEN}")
        for path, words in {
            "/": "Bert",
            "/?q=package+manager": "project parser",
            "/review": "project billing",
            "/profile": "Bert",
            "/history": "poetry",
            "/access": "project billing",
            "/preview?q=package+manager&as=bot": "poetry",
            f"/item/{ref}": "Never push to main.",
        }.items():
            assert words in served.http.get(path, follow_redirects=True).text, path
