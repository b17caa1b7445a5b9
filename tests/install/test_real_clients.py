"""Claude Code, Codex, Gemini CLI and OpenCode themselves, with a script in place of the model.

One test always runs. For the rest: `scripts/install-test-tools clients`, then `pytest -m clients`.
"""

import re

import pytest

from support.clients import run
from support.stand_in_clients import ClaudeCode, Codex, Gemini, OpenCode

FACT = "The staging database listens on port 6543."
QUESTION = "Which port does the staging database use?"


@pytest.fixture
def installed(user):
    def install(kind, *flags):
        assistant = kind(user)
        done = run("install", assistant.name, "--no-runtime", *flags)
        assert done.returncode == 0, done.stdout + done.stderr
        return assistant

    return install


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


@pytest.mark.clients
def test_the_hooks_put_the_profile_and_a_matching_fact_into_the_request(installed, profile):
    about_user, unrelated = "Prefers answers in Frisian.", "The office fern is watered on Mondays."
    profile["user"].write_text(about_user + "\n", encoding="utf-8")
    for fact in (FACT, unrelated):
        assert run("remember", fact).returncode == 0
    sent = installed(ClaudeCode, "--hooks").turn(QUESTION).sent
    assert about_user in sent
    assert FACT in sent
    assert unrelated not in sent
