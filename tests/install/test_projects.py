"""How a server that was started elsewhere finds its project."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from merkwerk.projects import Project, find_project
from merkwerk.settings import Settings
from support import MERKWERK
from support.clients import rpc, run


@pytest.fixture(autouse=True)
def outside_an_editor(monkeypatch):
    monkeypatch.delenv("WORKSPACE_FOLDER_PATHS", raising=False)


@pytest.fixture
def work(tmp_path):
    (tmp_path / "wörk, new").mkdir()
    return tmp_path / "wörk, new"


def test_the_first_source_that_names_a_project_wins(work, user, tmp_path):
    settings, here = Settings.load(), Path.cwd()
    env = {"WORKSPACE_FOLDER_PATHS": f"{tmp_path / 'gone'},{user},{work},{here}"}
    assert find_project(settings, env=env) == Project(work, "WORKSPACE_FOLDER_PATHS")
    env["CLAUDE_PROJECT_DIR"] = str(here)
    assert find_project(settings, env=env) == Project(here, "CLAUDE_PROJECT_DIR")
    assert find_project(Settings.load(project=user), env=env) == Project(user, "--project")
    env = {"CLAUDE_PROJECT_DIR": "${workspaceFolder}", "WORKSPACE_FOLDER_PATHS": ""}
    assert find_project(settings, env=env) == Project(here, "the working directory")
    assert find_project(settings, user, env) is None


def test_the_doctor_names_the_project_and_its_source(work, user, monkeypatch):
    def doctor(*args, **env):
        return json.loads(run("doctor", "--json", *args, **env).stdout)

    monkeypatch.chdir(user)
    assert doctor()["project"].startswith("none")
    assert doctor("--project", work)["project"] == f"{work}, from --project"
    report = doctor(WORKSPACE_FOLDER_PATHS=str(work))
    assert report["project"] == f"{work}, from WORKSPACE_FOLDER_PATHS"
    assert Path(report["places"]["project notes"]["path"]).is_relative_to(work)


class Editor:
    def __init__(self, process):
        self.process = process

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def question(self, cue="notifications/initialized"):
        self.send(method=cue)
        asked = self.receive()
        assert asked["method"] == "roots/list"
        return asked["id"]

    def saves(self):
        self.send(**rpc(1, "memory_save", {"title": "T", "body": "B"}))
        return not self.receive()["result"].get("isError")


@contextlib.contextmanager
def editor_in(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([MERKWERK, "stdio", "--client", "ed"], cwd=folder, **pipes) as process:
        editor = Editor(process)
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {"roots": {"listChanged": True}},
            "clientInfo": {"name": "ed", "version": "1"},
        }
        editor.send(id=0, method="initialize", params=hello)
        editor.receive()
        yield editor
    assert process.returncode == 0


def roots(*folders):
    odd = [None, {"uri": "https://example.org/"}, {"uri": "file://["}, {"uri": "file:///%00"}]
    return {"roots": [*odd, *({"uri": folder.as_uri()} for folder in folders)]}


def notes_in(folder):
    return len(list(folder.glob(".ecc/memory/project/*/*.md")))


def test_the_project_follows_the_roots(work, user):
    with editor_in(user) as editor:
        editor.send(id=editor.question(), result=roots(user, work))
        assert editor.saves()
        changed = "notifications/roots/list_changed"
        editor.send(id=editor.question(changed), result=roots(Path.cwd()))
        assert editor.saves()
        editor.send(id=editor.question(changed), result=roots())
        assert not editor.saves()
    assert (notes_in(work), notes_in(Path.cwd())) == (1, 1)


@pytest.mark.parametrize("reply", [{"error": {"code": -32601, "message": "No"}}, {"result": {}}])
def test_a_call_is_answered_when_the_roots_are_refused(user, reply):
    with editor_in(user) as editor:
        editor.send(id=editor.question(), **reply)
        assert not editor.saves()


def test_a_call_is_answered_without_the_roots_and_a_late_answer_counts(work, user):
    with editor_in(user) as editor:
        key = editor.question()
        assert not editor.saves()
        editor.send(id=key, result=roots(work))
        assert editor.saves()
    assert notes_in(work) == 1


def test_a_server_inside_a_project_does_not_ask(work):
    with editor_in(work) as editor:
        editor.send(method="notifications/initialized")
        assert editor.saves()
