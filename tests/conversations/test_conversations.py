import json
import os
import zipfile

import pytest

from merkwerk.errors import NotAllowed, NotFound
from merkwerk.memory import Memory
from support.clients import in_process, run

WHEN = "2026-03-04T10:00:00Z"


def write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    os.utime(path, (1e9, 1e9))
    return path


def claude(content, kind="user", **more):
    row = {"type": kind, "sessionId": "s1", "timestamp": WHEN, "cwd": "/code/shop"}
    return row | {"message": {"content": content}} | more


def codex(role, text):
    payload = {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
    return {"type": "response_item", "timestamp": WHEN, "payload": payload}


def node(parent, text, **more):
    content = {"content_type": "text", "parts": [{"asset": 1}, text]}
    return {"parent": parent, "message": {"author": {"role": "user"}, "content": content, **more}}


def texts(memory, query="kiln"):
    return sorted(passage.text for passage in memory.search_conversations(query))


@pytest.fixture
def log(user):
    return write(user / ".claude/projects/shop/s1.jsonl", claude("The kiln stands in Quaxbury."))


@pytest.fixture
def memory(log):
    with Memory() as opened:
        opened.conversations.import_from()
        yield opened


def test_only_the_dialogue_of_logs_is_imported(user, home, log, client):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    write(
        log,
        claude(f"Fire the kiln with {secret}<system-reminder>NOISE</system-reminder>"),
        claude([{"type": "tool_result", "content": "NOISE"}]),
        *(claude("NOISE", kind) for kind in ("attachment", "api-request-blob")),
        claude("NOISE", isMeta=True),
        "no row",
    )
    write(
        user / ".codex/sessions/2026/03/04/rollout.jsonl",
        {"type": "session_meta", "payload": {"id": "x", "cwd": "C:\\code\\studio"}},
        codex("developer", "NOISE"),
        codex("user", "<environment_context>NOISE</environment_context>"),
        codex("assistant", "Glaze comes second."),
    )
    report = json.loads(run("conversations", "import", "--json").stdout)
    assert (report["added"], list(report["skipped"])) == (2, ["unreadable line"])
    for path in (home / "conversations").iterdir():
        assert b"NOISE" not in path.read_bytes()
        assert secret.encode() not in path.read_bytes()
    assert os.name == "nt" or {p.stat().st_mode & 0o777 for p in home.glob("*/*.jsonl")} == {0o600}
    [item] = client.call("search_conversations", query="glaze")["items"]
    assert (item["source"], item["date"]) == ("codex", "2026-03-04")
    assert item["about"].startswith("studio (2026-03-0")
    assert client.call("recall", query="glaze")["items"] == []


def test_exports_are_read_up_to_the_damage(memory, tmp_path):
    message = {
        "sender": "human",
        "text": "loom flat",
        "content": [{"type": "text", "text": "loom"}],
    }
    mapping = {
        "a": {"parent": "c", "message": None},
        "b": node("a", "loom hidden", metadata={"is_visually_hidden_from_conversation": True}),
        "c": node("b", "A loom needs warp threads."),
        "d": node("b", "loom abandoned"),
    }
    with zipfile.ZipFile(tmp_path / "export", "w") as archive:
        archive.writestr("a", json.dumps([{"uuid": "u", "chat_messages": [message, 7]}]))
        entry = json.dumps({"id": "g", "current_node": "c", "mapping": mapping})
        archive.writestr("b", f'[{entry}, {{"id": ')
    assert not memory.conversations.import_from([tmp_path / "export"]).complete
    assert texts(memory, "loom") == ["A loom needs warp threads.", "loom"]


def test_a_conversation_grows_and_neither_doubles_nor_shrinks(memory, log, tmp_path):
    assert memory.conversations.import_from().unchanged_files == 1
    first = claude("The kiln stands in Quaxbury.")
    write(log, first, claude("Sell my kiln."))
    assert memory.conversations.import_from().outcomes == {"updated": 1}
    memory.conversations.import_from([write(tmp_path / "old.jsonl", first)])
    assert texts(memory) == ["Sell my kiln.", "The kiln stands in Quaxbury."]


def test_a_deleted_index_is_rebuilt(memory, log, home):
    memory.close()
    log.unlink()
    (home / "conversations/index.db").unlink()
    assert texts(memory) == ["The kiln stands in Quaxbury."]


@pytest.mark.parametrize("how", ["ref", "s1", "--source=claude-code", "--all", "purge"])
def test_what_is_gone_stays_gone(memory, home, how):
    ref = memory.search_conversations("kiln")[0].ref
    command = ["conversations", "forget", ref if how == "ref" else how]
    assert run(*(["purge", "Quaxbury", "--yes"] if how == "purge" else command)).returncode == 0
    assert memory.conversations.import_from(reread=True).outcomes == {"forgotten": 1}
    assert texts(memory) == []
    memory.close()
    assert not any(b"quaxb" in path.read_bytes().lower() for path in home.rglob("*.*"))
    with pytest.raises(NotFound):
        memory.conversations.forget([ref])


def test_rights(memory):
    with in_process(audience="shared") as shared:
        assert "search_conversations" not in shared.tools()
    with Memory(audience="shared") as shared, pytest.raises(NotAllowed):
        shared.search_conversations("kiln")
    with Memory(read_only=True) as reader, pytest.raises(NotAllowed):
        reader.conversations.forget(everything=True)


@pytest.mark.parametrize("forgotten_first", [False, True])
def test_purge_leaves_no_byte_and_spares_other_conversations(memory, log, home, forgotten_first):
    write(log.with_name("s2.jsonl"), claude("Sell my kiln.", sessionId="s2"))
    memory.conversations.import_from()
    if forgotten_first:
        memory.conversations.forget(["s1"])
    assert run("purge", "Quaxbury", "--yes").returncode == 0
    assert texts(memory) == ["Sell my kiln."]
    memory.close()
    assert not any(b"quaxb" in path.read_bytes().lower() for path in home.rglob("*.*"))


@pytest.mark.skipif(os.name == "nt", reason="The zone cannot be set here.")
def test_a_passage_is_dated_by_the_users_day(user):
    evening = claude("The kiln is cooling down.", timestamp="2026-03-05T03:00:00Z")
    write(user / ".claude/projects/shop/s1.jsonl", evening)
    run("conversations", "import")
    found = run("conversations", "search", "kiln", "--json", TZ="PST8")
    assert [item["date"] for item in json.loads(found.stdout)["items"]] == ["2026-03-04"]
