"""Claude Code, Codex, Gemini CLI and OpenCode themselves, with a script in place of the model.

One test always runs. For the rest: `scripts/install-test-tools clients`, then `pytest -m clients`.
"""

import json
import re

import pytest

from merkwerk.hooks.reminders import AFTER_COMPACTION
from merkwerk.install.catalog import known_clients
from support import MERKWERK
from support.clients import TOKEN, run, serving
from support.residents import resident_on
from support.stand_in_clients import ClaudeCode, Codex, Gemini, OpenCode

FACT = "The staging database listens on port 6543."
QUESTION = "Which port does the staging database use?"
ABOUT_USER = "Prefers answers in Frisian."
ALL = [ClaudeCode, Codex, Gemini, OpenCode]


@pytest.fixture
def installed(user, home, monkeypatch):
    def install(kind, *flags):
        assistant = kind(user)
        done = run("install", assistant.name, "--no-runtime", *flags)
        assert done.returncode == 0, done.stdout + done.stderr
        return assistant

    with resident_on(home, monkeypatch):
        yield install


def test_claude_code_stores_a_fact(installed, profile):
    installed(ClaudeCode).turn("Keep this in mind.", "remember", text=FACT)
    assert FACT in profile["memory"].read_text(encoding="utf-8")


@pytest.mark.clients
@pytest.mark.parametrize("kind", [ClaudeCode, Gemini, OpenCode])
def test_a_client_reports_the_server_as_connected(installed, kind):
    status = installed(kind).status()
    assert re.search(r"merkwerk\b.*\b[Cc]onnected", re.sub(r"\x1b\[[\d;]*m", "", status)), status


@pytest.mark.clients
def test_codex_lists_the_tools(installed):
    servers = {server["name"]: server for server in installed(Codex).status()}
    assert {"remember", "recall"} <= servers["merkwerk"]["tools"].keys()


@pytest.mark.clients
@pytest.mark.parametrize("kind", [Codex, Gemini, OpenCode])
def test_what_claude_code_was_told_is_recalled_in_another_client_and_repository(installed, kind):
    claude, other = installed(ClaudeCode), installed(kind)
    claude.turn("Keep this in mind.", "remember", text=FACT)
    assert FACT in other.turn(QUESTION, "recall", query="staging database port").results


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (ClaudeCode, "Claude Code"),
        pytest.param(Codex, "Codex", marks=pytest.mark.clients),
        pytest.param(Gemini, "Gemini CLI", marks=pytest.mark.clients),
        pytest.param(OpenCode, "OpenCode", marks=pytest.mark.clients),
    ],
)
def test_the_history_page_calls_a_client_by_its_name(installed, kind, name):
    installed(kind).turn("Keep this in mind.", "remember", text=FACT)
    with serving() as server:
        server.http.get("/", params={"token": TOKEN})
        assert f"</strong> by {name}\n" in server.http.get("/history", params={"by": name}).text


def times_shown(turn, *texts):
    """In the last request that is no side request, such as one for a title."""
    request = json.dumps([request for request in turn.requests if request.get("tools")][-1])
    return [request.count(text) for text in texts]


@pytest.mark.clients
@pytest.mark.parametrize("kind", ALL)
def test_the_profile_and_a_matching_fact_reach_the_model_once(installed, profile, kind):
    unrelated = "The office fern is watered on Mondays."
    profile["user"].write_text(ABOUT_USER + "\n", encoding="utf-8")
    for fact in (FACT, unrelated):
        assert run("remember", fact).returncode == 0
    assistant = installed(kind, "--hooks")
    for again in (False, True):
        turn = assistant.turn(QUESTION, again=again)
        assert times_shown(turn, ABOUT_USER, FACT, unrelated) == [1, 1, 0]
        assert turn.results == "[]"


@pytest.mark.clients
@pytest.mark.parametrize("kind", ALL)
def test_after_a_compaction_a_fact_comes_again_with_a_reminder(installed, kind):
    assert run("remember", FACT).returncode == 0
    assistant = installed(kind, "--hooks", "--capture")
    assistant.turn(QUESTION)
    assistant.compact()
    assert times_shown(assistant.turn(QUESTION, again=True), FACT, AFTER_COMPACTION) == [1, 1]


@pytest.mark.clients
@pytest.mark.parametrize(("first", "second"), list(zip(ALL, ALL[1:] + ALL[:1], strict=True)))
def test_what_was_said_in_one_client_is_found_in_the_next(installed, user, profile, first, second):
    profile["user"].write_text(ABOUT_USER + "\n", encoding="utf-8")
    one, other = (installed(kind, "--hooks", "--capture") for kind in (first, second))
    one.turn("The lighthouse keeper is called Okke Harms.")
    found = other.turn("Who was it?", "search_conversations", query="lighthouse keeper")
    assert "Okke Harms" in found.results
    assert "Frisian" not in run("conversations", "search", ABOUT_USER).stdout

    assert "Stopped the resident" in run("uninstall").stdout
    assert not json.loads(run("resident", "status", "--json").stdout)["running"]
    assert ABOUT_USER not in one.turn("Is anything left?").sent
    assert json.loads(run("doctor", "--json").stdout)["hooks"] == []
    clients = known_clients(user)
    for client in (clients[one.name], clients[other.name]):
        for path in (client.path, client.hooks_path):
            assert not path.exists() or MERKWERK not in path.read_text(encoding="utf-8")
