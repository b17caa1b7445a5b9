"""What the hooks give in the course of a session, and in each client's format."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from merkwerk.errors import BadInput
from merkwerk.hooks import reminders, runs, sessions
from merkwerk.hooks.answer import answer
from merkwerk.hooks.reminders import AFTER_COMPACTION, LASTING, NOW_AND_THEN
from merkwerk.memory import Memory
from merkwerk.memory.homes import Homes
from support.installing import cli, install
from support.notes import save

FACT = "The staging database listens on port 6543."
QUESTION = "Which port does the staging database use?"
CURSOR = {"conversation_id": "c", "cursor_version": "3.1", "cwd": ""}


@pytest.fixture
def memory(profile):
    profile["user"].write_text("Uses Celsius.\n")
    with Memory() as opened:
        opened.remember(FACT)
        yield opened


def answered(event, sent, name="claude-code"):
    """With homes of its own each time, as without a resident."""
    sent = sent if isinstance(sent, bytes) else json.dumps(sent).encode()
    return answer([event, "--client", name], sent, os.environ, Path.cwd(), Homes())


def hook(event, name="claude-code", **payload):
    reply = json.loads(answered(event, {"session_id": "a"} | payload, name).output or "{}")
    if name == "cursor" or "cursor_version" in payload:
        return reply.get("additional_context", "")
    return reply["hookSpecificOutput"]["additionalContext"] if reply else ""


def ask(name="claude-code", prompt=QUESTION, **payload):
    return hook("UserPromptSubmit", name, prompt=prompt, **payload)


def test_a_session_gets_a_fact_once_until_its_compaction(memory):
    assert FACT in ask()
    hook("SessionStart", source="resume")
    assert ask() == ""
    for other in (ask(session_id="b"), ask("codex"), ask(agent_id="x"), ask(session_id=None)):
        assert FACT in other
    assert FACT in ask(session_id=None)
    started = hook("SessionStart", source="compact")
    assert ("Celsius" in started, started.endswith(AFTER_COMPACTION)) == (True, True)
    assert ask().endswith(FACT)
    assert AFTER_COMPACTION not in hook("SessionStart", source="clear")
    assert FACT in ask()


def test_a_changed_fact_comes_again(memory, profile):
    ask()
    profile["memory"].write_text(FACT.replace("6543", "7000") + "\n")
    assert "7000" in ask()


def test_the_handoff_of_the_start_is_not_repeated(client):
    save(client, "Next", f"{FACT}\n\nMigrate the billing.", kind="handoff")
    assert FACT in ask(session_id="without a start")
    assert FACT in hook("SessionStart")
    assert ask() == ""


def test_what_came_too_late_comes_again(memory, home):
    ask()
    runs.note_late(["UserPromptSubmit"], {})
    assert FACT in ask()
    assert ask() == ""


@pytest.mark.parametrize("name", ["cursor", "opencode"])
def test_the_next_prompt_follows_up_a_compaction(memory, name):
    ask(name)
    assert hook("PostCompact", name) == ""
    text = ask(name)
    assert (FACT in text, text.endswith(AFTER_COMPACTION)) == (True, True)
    assert ("Celsius" in text) == (name == "cursor")
    assert ask(name) == ""


def test_geminis_compaction_is_read_off_its_transcript(memory, tmp_path):
    path, words = tmp_path / "chat.jsonl", "Got it. Thanks for the additional context!"

    def after(text):
        with path.open("a") as file:
            print(json.dumps({"content": [{"text": text}]}, separators=(",", ":")), file=file)
        return ask("gemini", transcript_path=str(path))

    assert after(words).endswith(FACT)
    assert after(f'A tool printed "text":"{words}"') == ""
    text = after(words)
    assert all(part in text for part in ("Celsius", FACT, AFTER_COMPACTION))
    assert after("Hello") == ""


def test_gemini_does_not_search_for_the_start_text(memory):
    start = f"<hook_context>{QUESTION}</hook_context>\n\n"
    assert ask("gemini", start + "Write a poem") == ""
    assert FACT in ask("gemini", start + QUESTION)


def test_a_resumed_codex_session_gets_only_a_start_text_that_has_changed(memory):
    assert hook("SessionStart", "codex", source="startup")
    assert hook("SessionStart", "codex", source="resume") == ""
    memory.remember("No nuts.", pinned=True)
    assert "No nuts." in hook("SessionStart", "codex", source="resume")


@pytest.mark.parametrize("line", ["Größe für Äpfel.\n\n", "私は東京に住んでいます。", "🙂 x\n"])
def test_the_text_stays_below_each_clients_cap(memory, client, profile, line):
    profile["user"].write_text(line * 3000, encoding="utf-8")
    save(client, "Next", line * 400, kind="handoff")
    for_codex = hook("SessionStart", "codex", source="compact")
    assert 9000 < len(for_codex.encode()) <= 9500
    hook("PostCompact", "cursor")
    assert FACT in (for_cursor := ask("cursor"))
    assert 9000 < len(for_cursor.encode("utf-16-le")) // 2 <= 9500


def test_cursors_format_and_project(memory, tmp_path):
    subprocess.run(["git", "init", "-q", shop := tmp_path / "shop"], check=True)
    with Memory(project=shop) as there:
        there.remember("Prices are in cents.", target="project", pinned=True)
    assert "cents" in hook("SessionStart", "cursor", **CURSOR, workspace_roots=[str(shop)])
    assert "cents" not in hook("SessionStart", "cursor", **CURSOR, workspace_roots=[])
    sent = b"\xef\xbb\xbf" + json.dumps(CURSOR | {"prompt": "Hello there"}).encode()
    assert answered("UserPromptSubmit", sent, "cursor").output == '{"continue": true}'


@pytest.mark.usefixtures("quick_install")
def test_cursor_gets_one_text_although_it_runs_claude_codes_hooks(memory):
    assert "Celsius" in hook("SessionStart", **CURSOR)
    sent = CURSOR | {"transcript_path": __file__}
    assert (answered("Stop", sent).later, bool(answered("Stop", sent, "cursor").later)) == (
        None,
        True,
    )
    install("cursor", "--hooks")
    assert answered("SessionStart", CURSOR).output == ""
    assert "Celsius" in hook("SessionStart", "cursor", **CURSOR)
    assert "Celsius" in hook("SessionStart")


def test_keys_in_camel_case(memory):
    sent = {"sessionId": "a", "hookEventName": "UserPromptSubmit", "prompt": QUESTION}
    assert FACT in answered("UserPromptSubmit", sent).output
    assert ask() == ""


@pytest.mark.parametrize(
    "prompt",
    [
        "From now on, use tabs.",
        "Fix the test. We've decided to drop Python 3.11",
        "Always run the linter first",
        "Remember that I am vegetarian. What can I cook?",
        "I strongly prefer short answers",
        "Wir haben uns gestern für Postgres entschieden.",
        "Ab sofort bitte auf Deutsch",
        "Merk dir: Der Server heißt Tilda",
        "Antworte mir immer kurz!",
    ],
)
def test_a_lasting_statement_gets_one_line(prompt):
    assert ask(prompt=prompt) == LASTING


@pytest.mark.parametrize(
    "prompt",
    [
        "Do you remember that bug?",
        "What have we decided?",
        "Was haben wir entschieden?",
        "Never mind, go on",
        "The test always fails on CI",
        "I can't remember that name",
        "Wir nutzen immer noch die alte Version",
        "Explain this:\n```\n# from now on it is cached\n```",
        "Translate:\n> From now on we meet on Mondays",
    ],
)
def test_other_prompts_get_none(prompt):
    assert not reminders.states_something_lasting(prompt)


def test_otherwise_a_reminder_is_rare(home):
    between = reminders.PROMPTS_BETWEEN
    said = [ask(prompt="continue") for _ in range(2 * between)]
    assert said == ([""] * (between - 1) + [NOW_AND_THEN]) * 2


def test_the_state_holds_no_text_and_is_not_backed_up(memory, home, tmp_path):
    ask(session_id="../../odd\0\ud800")
    [path] = (home / runs.FOLDER).glob("*.session")
    assert not any(word in path.name + path.read_text() for word in ("staging", "odd"))
    cli("backup", str(tmp_path / "copy.zip"))
    with zipfile.ZipFile(tmp_path / "copy.zip") as archive:
        assert not [name for name in archive.namelist() if "hooks" in name]
    assert memory.purge("staging database").left == []


@pytest.mark.parametrize("text", ["", "[]", '{"given": 5}', '{"given": [[]]}', '{"x": 1}'])
def test_a_damaged_state_only_repeats_a_fact(memory, home, text):
    ask()
    next((home / runs.FOLDER).glob("*.session")).write_text(text)
    assert FACT in ask()
    assert ask() == ""


def test_the_state_is_bounded(home):
    for number in range(2 * sessions.MOST_SESSIONS):
        file = sessions.SessionFile(home, "codex", str(number))
        file.save(sessions.Session())
    assert len(list((home / runs.FOLDER).iterdir())) <= sessions.MOST_SESSIONS
    file.save(sessions.Session([str(number) for number in range(5000)]))
    assert file.load().given == [str(n) for n in range(5000 - sessions.MOST_MARKS, 5000)]


@pytest.mark.parametrize("sent", [b"\xff\xfe\0", b"[" * 100_000, b"5"], ids=["bytes", "deep", "5"])
def test_garbage_is_named(sent):
    with pytest.raises(BadInput, match="JSON"):
        answered("UserPromptSubmit", sent)


@pytest.mark.parametrize("value", [None, 5, [{}], {"a": 1}, "\0\ud800", "x" * 9000], ids=range(6))
def test_a_field_of_any_value_does_no_harm(memory, value):
    keys = ("session_id", "cwd", "prompt", "source", "transcript_path", "messages")
    for event in runs.EVENTS:
        done = answered(event, dict.fromkeys(keys, value), "gemini")
        assert ("Celsius" in done.output) == (event == "SessionStart")
        assert done.later is None


def test_of_a_huge_prompt_both_ends_count(memory):
    paste = "0 " * 2_000_000
    assert FACT in ask(prompt=f"{QUESTION}\n{paste}")
    assert FACT in ask(prompt=f"{paste}\n{QUESTION}", session_id="b")


def test_a_stop_says_nothing_and_captures_later_without_git(memory, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    message = {"role": "user", "content": "The keeper is called Okke."}
    line = {"type": "user", "sessionId": "a", "uuid": "1", "message": message}
    (path := tmp_path / "a.jsonl").write_text(json.dumps(line) + "\n")
    done = answered("Stop", {"session_id": "a", "transcript_path": str(path)})
    assert (done.output, memory.search_conversations("keeper")) == ("", [])
    with monkeypatch.context() as patched:  # in the resident, git goes with the hook's process
        patched.setattr("merkwerk.git._runner", pytest.fail)
        done.later()
    [found] = memory.search_conversations("keeper")
    assert ("Okke" in found.text, found.project) == (True, "project")
    subprocess.run(["git", "config", "merkwerk.capture", "false"], check=True)
    assert answered("Stop", {"transcript_path": str(path)}).later is None
