"""Sessions that are kept turn by turn, as the hooks do it."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from merkwerk.conversations import following, mirror, records
from merkwerk.conversations.store import ConversationStore
from merkwerk.errors import NotFound
from merkwerk.hooks import reminders
from merkwerk.hooks.capture import prepare
from merkwerk.memory import Memory
from merkwerk.storage import files
from support.clients import run
from support.transcripts import (
    append,
    claude,
    codex,
    codex_start,
    cursor,
    gemini,
    gemini_answer,
    opencode,
)

OURS = "From the user's Merkwerk memory. NOISE"
SECRET = "ghp_" + "a1B2c3D4e5F6" * 3
SAID = ["Fire the kiln today.", "Done.", "Again.", "Done."]
HOOKED = f"<hook_context>{OURS}</hook_context>"
STAMP = "<timestamp>Wednesday, Mar 4, 2026, 1:0{} PM (UTC+5:30)</timestamp>\n"
# Each has two turns, with a compaction between them.
LOGS = {
    "claude-code": [
        {"type": "attachment", "attachment": {"type": "hook_additional_context", "content": OURS}},
        claude([{"type": "text", "text": text} for text in (SAID[0], OURS)]),
        claude([{"type": "tool_result", "content": "NOISE"}]),
        claude("Done.", "assistant"),
        claude("NOISE", isCompactSummary=True),
        claude("<command-name>/compact</command-name>\n <command-args></command-args>"),
        claude("Again."),
        claude("Done.", "assistant"),
    ],
    "codex": [
        codex_start(),
        codex("developer", OURS),
        codex("user", SAID[0]),
        codex("assistant", "Done."),
        codex("assistant", "NOISE", metadata={"compaction_output": True}),
        {"type": "compacted", "payload": {"replacement_history": [codex("user", SAID[0])]}},
        codex("user", "Again."),
        codex("assistant", "Done."),
    ],
    "gemini": [
        {"sessionId": "s1", "projectHash": "h", "kind": "main"},
        gemini("user", "<session_context>\nNOISE\n</session_context>"),
        gemini(
            *("user", f"{HOOKED}\n\n{SAID[0]}", "\n--- Content from referenced files ---"),
            *("NOISE", HOOKED),
        ),
        gemini("user", {"functionResponse": {"response": "NOISE"}}),
        gemini("gemini", {"text": "NOISE", "thought": True}),
        (answer := gemini_answer("Done.")),
        answer | {"tokens": {"total": 1}},
        gemini("user", "<state_snapshot>NOISE</state_snapshot>"),
        gemini("gemini", "Got it. Thanks for the additional context!"),
        gemini("user", SAID[0]),
        gemini("gemini", "Done."),
        {"$patch": {"removeIds": [answer["id"]]}},
        gemini("info", "NOISE"),
        gemini("user", "Again."),
        gemini_answer("Done."),
    ],
    "cursor": [
        cursor("user", f"{STAMP.format(1)}{OURS}\n<user_query>\n{SAID[0]}\n</user_query>"),
        cursor("assistant", "[REDACTED]"),
        cursor("assistant", "Done.\n\n[REDACTED]"),
        {"type": "turn_ended", "status": "success"},
        cursor("user", f"{STAMP.format(2)}<user_query>Again.</user_query>"),
        cursor("assistant", "Done."),
    ],
}


def capture(memory, client, payload, folder):
    if work := prepare(memory, client, payload, folder):
        work(memory)


@pytest.fixture
def memory():
    with Memory() as opened:
        yield opened


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs/s1.jsonl"


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(following, "_STEP_BYTES", 500)
    monkeypatch.setattr(mirror, "STEP_BYTES", 100)


def turn(memory, log, *rows, client="claude-code", project=None):
    payload = {"session_id": log.stem, "transcript_path": str(append(log, *rows))}
    capture(memory, client, payload, project)


def stored(memory):
    return memory.conversations.latest(0, 100)[0]


def said(memory):
    [conversation] = stored(memory)
    return [message.text for message in conversation.messages]


def found(memory, query="kiln", **options):
    return {p.text: p.project for p in memory.search_conversations(query, **options)}


def git(folder, *arguments):
    identity = "-c", "user.name=T", "-c", "user.email=t@example.org"
    subprocess.run(["git", *identity, "-C", folder, *arguments], check=True, capture_output=True)


def repository(folder, remote=None):
    folder.mkdir(parents=True)
    git(folder, "init")
    git(folder, "remote", "add", "origin", f"git@example.org:a/{remote or folder.name}.git")
    return folder


@pytest.mark.parametrize("client", LOGS)
def test_a_log_captured_in_any_pieces_is_what_an_import_gives(memory, log, client):
    append(log)
    data = "".join(json.dumps(row) + "\n" for row in LOGS[client]).encode()
    for end in [*range(0, len(data), 61), len(data) - 1, len(data)]:
        log.write_bytes(data[:end])
        turn(memory, log, client=client)
    assert said(memory) == SAID
    assert memory.conversations.import_from([log]).outcomes == {"unchanged": 1}
    [passage] = memory.search_conversations("kiln", limit=1)
    assert (passage.source, passage.about, passage.date) == (client, SAID[0], "2026-03-04")
    assert not memory.recall("kiln").items
    with Memory(log.parent / "other") as other:
        other.conversations.import_from([log])
        assert stored(other) == stored(memory)


def test_a_reminder_is_no_dialogue_but_a_question_about_merkwerk_is(memory, log):
    ours = reminders.AFTER_COMPACTION, reminders.LASTING, reminders.NOW_AND_THEN
    turn(memory, log, *map(claude, [*ours, "Merkwerk: what is it?"]))
    assert said(memory) == ["Merkwerk: what is it?"]


def test_opencode_sends_its_messages_and_exports_the_same(memory, tmp_path):
    messages = [
        opencode("user", SAID[0], {"text": "NOISE", "synthetic": True}, OURS),
        opencode("assistant", {"type": "reasoning", "text": "NOISE"}, "Done."),
        opencode("assistant", "NOISE", summary=True),
        opencode("user", "Again.", summary={"diffs": []}),
        opencode("assistant", {"text": "Do", "time": {"start": 1}}),
    ]
    payload = {"session_id": "s1", "title": "New session - 2026-03-04", "messages": messages}
    capture(memory, "opencode", payload, None)
    assert (said(memory), stored(memory)[0].title) == (SAID[:3], SAID[0])
    messages[-1]["parts"][0] |= {"text": "Done.", "time": {"start": 1, "end": 2}}
    capture(memory, "opencode", payload | {"title": "Firing"}, None)
    assert (said(memory), stored(memory)[0].title) == (SAID, "Firing")
    export = tmp_path / "export.json"
    export.write_text(json.dumps({"info": {"id": "s1"}, "messages": messages}, indent=2))
    assert memory.conversations.import_from([export]).outcomes == {"unchanged": 1}


def test_an_older_gemini_log_is_one_object_that_a_compaction_shortens(memory, user, tmp_path):
    log = append(user / ".gemini/tmp/shop/chats/session-1.json")
    (log.parent.parent / ".project_root").write_text(str(repository(tmp_path / "shop")))
    for messages in [gemini("user", SAID[0])], [gemini_answer("Done.")]:
        session = {"sessionId": "s1", "projectHash": "h", "messages": messages}
        log.write_text(json.dumps(session, indent=2))
        turn(memory, log, client="gemini")
    memory.conversations.import_from()
    assert (said(memory), stored(memory)[0].project) == (SAID[:2], "shop")


def test_a_transcript_that_was_written_anew_loses_and_doubles_nothing(memory, log):
    first, second = claude("Fire the kiln."), claude("Sell the kiln.")
    turn(memory, log, first, second)
    log.unlink()
    turn(memory, log, claude("Keep the kiln after all, and mend its door."), second)
    memory.conversations.import_from([log])
    assert [text[:4] for text in said(memory)] == ["Fire", "Sell", "Keep"]


def test_a_turn_reads_redacts_and_indexes_only_what_is_new(memory, log, monkeypatch):
    turn(memory, log, claude("hi"), *(claude(f"Old pot {n}.", "assistant") for n in range(20)))
    database, seen = memory.home.conversations.database, []
    before = database.run(lambda: database.rows("SELECT * FROM items"))
    for module, name in (records, "redact"), (json, "loads"):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda text, real=real: seen.append(text) or real(text))
    turn(memory, log, claude("Sell the kiln."), {"type": "ai-title", "aiTitle": "A sale"})
    assert "Sell the kiln." in seen
    assert "Old pot" not in str(seen)
    assert database.run(lambda: database.rows("SELECT * FROM items"))[:-1] == before


@pytest.mark.usefixtures("small_steps")
@pytest.mark.parametrize(
    "victim",
    [
        (mirror.Mirror, "note_appended"),
        (mirror.Mirror, "_take_in"),
        (ConversationStore, "set_bookmark"),
    ],
)
def test_every_killed_run_makes_progress(memory, log, monkeypatch, victim):
    texts = [f"Pot number {n} is dry." for n in range(30)]
    append(log, *map(claude, texts))
    real, calls = getattr(*victim), []

    def dying(*arguments):
        calls.append(1)
        if len(calls) % 3 == 0:
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(*victim, dying)
        for _ in texts:
            try:
                turn(memory, log)
            except KeyboardInterrupt:
                continue
    assert len(calls) > 3
    assert said(memory) == texts
    assert "Pot number 29 is dry." in found(memory, "pot 29")


@pytest.mark.usefixtures("small_steps")
def test_a_torn_line_a_hand_edit_and_a_lost_index_are_got_over(memory, log, home):
    turn(memory, log, *(claude(f"Pot {n} is in the kiln.") for n in range(5)))
    [path] = home.glob("conversations/*.jsonl")
    path.write_bytes(path.read_bytes() + b'{"by": "user", "te')
    memory.close()
    (home / "conversations/index.db").unlink()
    turn(memory, log, claude("Sell the kiln."))
    assert len(said(memory)) == 6
    path.write_text(path.read_text().replace("Pot 3", "Jug 3"))
    turn(memory, log, claude("Buy a kiln."))
    texts = found(memory, limit=20)
    assert len(texts) == len(said(memory)) == 7
    assert "Jug 3 is in the kiln." in texts


def test_a_line_that_is_finished_while_it_is_read_is_not_skipped(memory, log, monkeypatch):
    line = json.dumps(claude("Fire the kiln.")) + "\n"
    append(log, claude("First."))
    log.write_text(log.read_text() + line[:20])
    real = json.loads

    def finishing(text):
        if text == line[:20]:
            log.write_text(log.read_text() + line[20:] + json.dumps(claude("Last.")) + "\n")
        return real(text)

    monkeypatch.setattr(json, "loads", finishing)
    turn(memory, log)
    turn(memory, log)
    assert said(memory) == ["First.", "Fire the kiln.", "Last."]


@pytest.mark.usefixtures("small_steps")
def test_sessions_are_captured_at_once_and_each_by_several(memory, log):
    texts = [f"Pot {n} is dry." for n in range(12)]
    logs = [append(log.with_stem(s), *(claude(t, session=s) for t in texts)) for s in "ab"]
    with Memory() as other, ThreadPoolExecutor(8) as pool:
        list(pool.map(turn, [memory, memory, other, other] * 2, logs * 4))
    assert [[m.text for m in c.messages] for c in stored(memory)] == [texts, texts]


def test_a_secret_is_never_written_and_its_message_kept_once(memory, log, home):
    turn(memory, log, claude(f"Deploy the kiln with {SECRET}"))
    turn(memory, log, {"type": "ai-title", "aiTitle": SECRET})
    turn(memory, shutil.copy(log, log.parent.parent / log.name))
    assert len(said(memory)) == 1
    memory.close()
    assert not any(SECRET[:12].encode() in path.read_bytes() for path in home.rglob("*.*"))


@pytest.mark.parametrize("how", ["forget", "purge"])
def test_what_is_gone_comes_back_neither_with_a_turn_nor_with_a_fork(memory, log, home, how):
    first = claude("The kiln stands in Quaxbury.")
    turn(memory, log, first)
    memory.conversations.forget(["s1"]) if how == "forget" else memory.purge("Quaxbury")
    turn(memory, log, claude("Sell the kiln."))
    assert stored(memory) == []
    turn(memory, log.with_stem("s2"), first | {"sessionId": "s2"}, claude("Kiln?", session="s2"))
    memory.conversations.import_from([log.parent])
    assert found(memory) == {"Kiln?": None}
    (home / "conversations/forgotten.txt").write_text("")
    turn(memory, log)
    assert len(found(memory)) == 3


@pytest.mark.parametrize(("base", "kept"), [(None, 0), ({"thread_id": "s1"}, 1)])
def test_a_codex_fork_of_a_forgotten_session_is_left_out_if_it_is_a_copy(memory, log, base, kept):
    turn(memory, log, codex_start(), codex("user", "Fire the kiln."))
    memory.conversations.forget(["s1"])
    start = codex_start(id="s2", forked_from_id="s1", history_base=base)
    turn(memory, log.with_stem("s2"), start, codex("user", "Fire the kiln."))
    assert len(stored(memory)) == kept


def test_an_opencode_fork_is_kept_without_the_forgotten_turns(memory):
    messages = [opencode("user", "Fire the kiln."), opencode("user", "Sell the kiln.")]
    capture(memory, "opencode", {"session_id": "s1", "messages": messages[:1]}, None)
    memory.conversations.forget(["s1"])
    for session in "s1", "s2":
        capture(memory, "opencode", {"session_id": session, "messages": messages}, None)
    assert said(memory) == ["Sell the kiln."]


def test_purge_finds_a_title_that_was_replaced(memory, log, home):
    turn(memory, log, claude("hi"), {"type": "ai-title", "aiTitle": "Quaxbury"})
    turn(memory, log, {"type": "ai-title", "aiTitle": "Greetings"})
    assert memory.purge("Quaxbury").left == []
    memory.close()
    assert not any(b"quaxb" in path.read_bytes().lower() for path in home.rglob("*.*"))


@pytest.mark.parametrize(
    ("prompts", "title"),
    [
        (
            ["hi", "Hello Claude, how are you?", "Hey, why is\nthe kiln cold?"],
            "why is the kiln cold?",
        ),
        (["/clear", "mach bitte weiter", "/review the glaze recipe"], "the glaze recipe"),
        (["```\nsome code\n```\nfix this crash", "other topic"], "fix this crash"),
        (["你好", "窑炉为什么不热"], "窑炉为什么不热"),
    ],
)
def test_the_title_is_the_first_prompt_with_a_subject(memory, log, prompts, title):
    for prompt in prompts:
        turn(memory, log, claude(prompt))
    assert stored(memory)[0].title == title


def test_the_users_title_outranks_the_clients_and_none_finds_passages(memory, log):
    turn(memory, log, claude("Fire the kiln."), claude("Unrelated.", "assistant"))
    assert list(found(memory)) == ["Fire the kiln."]
    titles = []
    for kind in "ai", "custom", "ai":
        turn(memory, log, {"type": f"{kind}-title", f"{kind}Title": kind})
        titles.append(memory.search_conversations("kiln")[0].about)
    assert titles == ["ai", "custom", "custom"]


@pytest.mark.parametrize("prompt", ["hi", "Fix the failing tests"])
def test_sessions_that_begin_alike_are_told_apart_by_their_start(memory, log, prompt):
    for session, day in ("a", 4), ("b", 9):
        row = claude(prompt, session=session, timestamp=f"2026-03-0{day}T10:00:00Z")
        turn(memory, log.with_stem(session), row)
    assert len({conversation.title for conversation in stored(memory)} - {prompt}) == 2


@pytest.fixture
def projects(memory, log, tmp_path):
    """A conversation in each of two projects, and one in none."""
    folders = {name: repository(tmp_path / name) for name in ("shop", "studio")}
    for name in (*folders, "nowhere"):
        row = claude(f"A kiln for {name}.", session=name)
        turn(memory, log.with_stem(name), row, project=folders.get(name))
    return folders


def test_a_conversation_knows_its_project_across_clones_and_imports(
    memory, log, projects, tmp_path, client
):
    clone = repository(tmp_path / "clone", "shop")
    (clone / "src").mkdir()
    for name, cwd in ("below", clone / "src"), ("gone", projects["shop"] / "old/worktree"):
        append(log.with_stem(name), claude(f"A kiln {name}.", session=name, cwd=str(cwd)))
    memory.conversations.import_from([log.parent])
    items = client.call("search_conversations", query="kiln", project="shop")["items"]
    assert [item["project"] for item in items] == ["shop"] * 3
    assert len(found(memory)) == len(found(memory, project="*")) == 5
    listed = json.loads(run("conversations", "list", "--project", clone, "--json").stdout)
    assert (listed["total"], listed["items"][0]["project"]) == (3, "shop")
    assert "studio  A kiln for studio." in run("conversations", "list").stdout
    with pytest.raises(NotFound, match="shop, studio"):
        found(memory, project="shed")


def test_a_caller_gets_only_the_projects_in_its_reach(memory, projects, home):
    def limited():
        return Memory.of(
            memory.home, replace(memory.caller, project=projects["shop"], reach=frozenset())
        )

    closed = next(c.id for c in stored(memory) if c.project == "studio")
    assert (
        set(found(limited()).values()) == {c.project for c in stored(limited())} == {"shop", None}
    )
    for call in (
        lambda: found(limited(), project="studio"),
        lambda: limited().conversations.read(closed),
        lambda: limited().conversations.forget([closed]),
    ):
        with pytest.raises(NotFound):
            call()
    listing = (home / "projects.json").read_bytes()
    (home / "projects.json").write_text("[]")
    assert (len(found(limited())), len(found(memory))) == (2, 3)
    (home / "projects.json").write_bytes(listing)
    memory.projects.merge("studio", "shop")
    memory.projects.rename("shop", "store")
    assert list(found(limited(), project="store").values()) == ["store", "store"]


@pytest.mark.parametrize("value", ["false", "No", "off", "0", "flase"])
def test_git_config_keeps_a_project_out(memory, log, tmp_path, value):
    shop = repository(tmp_path / "shop")
    git(shop, "commit", "--allow-empty", "-m", "Start")
    git(shop, "worktree", "add", tmp_path / "branch")
    git(shop, "config", "merkwerk.capture", value)
    (shop / "src").mkdir()
    for folder in shop, shop / "src", tmp_path / "branch":
        turn(memory, log, claude("Fire the kiln."), project=folder)
    assert stored(memory) == []


def test_a_project_overrides_the_global_config(memory, log, tmp_path):
    shop = repository(tmp_path / "shop")
    git(shop, "config", "--global", "merkwerk.capture", "")
    for folder in shop, log.parent, None:
        turn(memory, log, claude("Fire the kiln."), project=folder)
    assert stored(memory) == []
    git(shop, "config", "merkwerk.capture", "yes")
    turn(memory, log, project=shop)
    assert stored(memory)


def test_a_project_that_is_kept_out_is_imported_only_by_name(memory, user, tmp_path):
    git(shop := repository(tmp_path / "shop"), "config", "merkwerk.capture", "false")
    log = append(user / ".claude/projects/shop/s1.jsonl", claude("Fire it.", cwd=str(shop)))
    assert "merkwerk.capture" in str(memory.conversations.import_from().skipped)
    assert memory.conversations.import_from([log]).outcomes == {"added": 1}


def test_a_conversation_of_the_first_release_goes_on(memory, log, home, tmp_path):
    first = claude("Fire the kiln.")
    rows = {"title": "shop"}, {"by": "user", "date": first["timestamp"], "text": "Fire the kiln."}
    files.make_folder(home / "conversations")
    append(home / f"conversations/{records.id_of('claude-code', 's1')}.jsonl", *rows)
    assert memory.search_conversations("kiln")[0].about == "shop"
    turn(memory, log, first, claude("Sell the kiln."), project=repository(tmp_path / "shop"))
    assert found(memory) == {"Fire the kiln.": "shop", "Sell the kiln.": "shop"}
    assert len(said(memory)) == 2


@pytest.mark.parametrize("client", ["codex", "opencode"])
@pytest.mark.parametrize("value", [None, 7, "", "missing", "a\0b", [7, {"parts": 7}]])
def test_a_payload_without_a_transcript_stores_nothing(memory, client, value):
    fields = dict.fromkeys(("session_id", "transcript_path", "messages", "title"), value)
    capture(memory, client, fields, None)
    assert stored(memory) == []


@pytest.mark.parametrize("case", ["elsewhere", "folder gone", "no git"])
def test_a_project_stays_out_wherever_the_hook_runs(memory, log, tmp_path, monkeypatch, case):
    kept_out, other = repository(tmp_path / "secret"), repository(tmp_path / "open")
    git(kept_out, "config", "merkwerk.capture", "false")
    cwd = {"elsewhere": kept_out, "folder gone": tmp_path / "worktree", "no git": kept_out}[case]
    append(log, claude("The kiln is secret.", cwd=str(cwd)))
    if case == "no git":
        monkeypatch.setenv("PATH", str(tmp_path))
    folder = {"elsewhere": other, "folder gone": None, "no git": kept_out}[case]
    payload = {"transcript_path": str(log), "cwd": str(folder or cwd)}
    assert prepare(memory, "claude-code", payload, folder) is None
