"""What is kept of each client's files, and what the report says of the rest."""

import io
import json
import zipfile
from collections import Counter

import pytest

from merkwerk.conversations.reading import conversations_in
from merkwerk.conversations.records import Conversation, Message, moment
from merkwerk.memory import Memory

BRANCH = "message on a branch that an edit or retry replaced"
ROOT = "00000000-0000-4000-8000-000000000000"


def lines(*rows):
    return "\n".join(map(json.dumps, rows)).encode()


def read(*rows):
    skipped = Counter()
    found = conversations_in(io.BytesIO(lines(*rows)), "x", lambda why, _: skipped.update([why]))
    return [m.text for conversation in found for m in conversation.messages], skipped


def claude(text, **more):
    return {"type": "user", "message": {"content": text}} | more


def queued(prompt, **more):
    attachment = {"type": "queued_command", "commandMode": "prompt", "prompt": prompt}
    return {"type": "attachment", "attachment": attachment | more}


def codex(*texts, labels=None):
    payload = {"type": "message", "role": "user"}
    payload["content"] = [{"type": "input_text", "text": text} for text in texts]
    payload["internal_chat_message_metadata_passthrough"] = {"content_item_kinds": labels}
    return {"type": "response_item", "payload": payload}


def chat(*messages, **more):
    return [{"uuid": "u", "chat_messages": messages} | more]


def said(text, parent, minute=0):
    date = f"2026-03-04T10:{minute:02}:00Z"
    return {"uuid": text, "parent_message_uuid": parent, "text": text, "created_at": date}


def chatgpt(text, key="g"):
    message = {
        "author": {"role": "assistant"},
        "content": {"content_type": "text", "parts": [text]},
    }
    return [{"id": key, "mapping": {"a": {"message": message}}}]


def test_a_prompt_typed_during_a_turn_is_kept():
    assert read(
        claude("one"),
        queued("two"),
        queued([{"type": "text", "text": "three"}]),
        queued("NOISE", commandMode="task-notification"),
        queued("NOISE", origin={"kind": "peer"}),
        queued("NOISE", type="hook_additional_context"),
    ) == (["one", "two", "three"], {"queued text that is no prompt of the user": 3})


@pytest.mark.parametrize(
    "row",
    [
        codex("<recommended_plugins>\nx\n</recommended_plugins>", "mine"),
        codex('<codex_internal_context source="goal">x</codex_internal_context>\nmine'),
        codex("# Context from my IDE setup:\n\n## Open tabs:\n## My request for Codex:\nmine"),
        codex("# Files\n## My request for Codex:\nmine", labels=["user.text"]),
        codex("plain words", "mine", labels=["plugins.hint", "user.text"]),
        codex("# AGENTS.md instructions for /a\nx", "mine", labels=["user.text"]),
        claude("<system-reminder>```</system-reminder>mine<system-reminder>x</system-reminder>"),
    ],
)
def test_injected_text_is_no_dialogue(row):
    assert read(row) == (["mine"], {})


@pytest.mark.parametrize(
    "text",
    [
        "Why does <system-reminder> show up?",
        "<skill> is a tag.\nExplain it.",
        "Like so:\n```\n<pre-hook>x</pre-hook>\n```",
        "Is `<system-reminder>x</system-reminder>` yours?",
    ],
)
def test_the_users_own_tags_stay(text):
    assert read(claude(text)) == read(codex(text)) == ([text], {})


def test_a_label_outweighs_the_form():
    assert read(codex("<skill>x</skill>", labels=["user.text"]))[0] == ["<skill>x</skill>"]


@pytest.mark.parametrize(
    "rows",
    [
        [{"type": "session_meta", "payload": {"thread_source": "subagent"}}, codex("x")],
        [{"type": "session_meta", "payload": {"source": {"subagent": "review"}}}, codex("x")],
        [claude("x", isSidechain=True)],
    ],
)
def test_a_subagents_log_is_reported(rows):
    assert read(*rows) == ([], {"a subagent's log": 1})


@pytest.mark.parametrize(
    ("export", "texts", "replaced"),
    [
        (chat(said("a", ROOT), said("new", "a", 2), said("old", "a", 1)), ["a", "new"], 1),
        (chat(said("a", None), said("b", "a"), said("c", None), said("d", "c")), ["c", "d"], 2),
        (chat(said("a", ROOT), said("b", "a"), said("c", "lost")), ["a", "b", "c"], 0),
        (chat(said("a", ROOT, 2), said("b", ROOT, 1)), ["a", "b"], 0),
        (chat(said("b", "a"), said("a", ROOT)), ["a", "b"], 0),
        (
            chat(said("a", ROOT), said("b", "a"), said("c", "a"), current_leaf_message_uuid="b"),
            ["a", "b"],
            1,
        ),
    ],
)
def test_the_current_branch_is_kept_and_the_rest_counted(export, texts, replaced):
    assert read(export) == (texts, Counter({BRANCH: replaced}))


def test_the_flat_text_stands_in_for_empty_blocks():
    placeholder = "\n```\nThis block is not supported on your current device yet.\n```\n"
    blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": " "}]
    assert read(chat({"text": f"Hm.{placeholder}Yes.", "content": blocks})) == (["Yes."], {})


def test_citation_marks_go_and_names_stay():
    text = (
        'Visit \ue200entity\ue202["city","Kiel","port"]\ue201 by '
        "\ue200url\ue202ferry\ue202turn0\ue201."
        "\ue200cite\ue202turn0search1\ue201【4:0†source】"
    )
    assert read(chatgpt(text)) == (["Visit Kiel by ferry."], {})


def test_what_is_odd_is_kept_or_reported():
    odd = {"sender": "humna", "text": "kept", "created_at": "soon", "attachments": [{}]}
    assert read(chat(odd, 7, {"content": [{"type": "txet", "text": "x"}]})) == (
        ["kept"],
        {
            "unreadable date of a message that was kept": 1,
            "attachment": 1,
            "entry that is no message": 1,
            "content of an unknown type": 1,
        },
    )
    assert read(claude("a"), claude("b", type="usr"))[1] == {
        "message in a row of an unknown type": 1
    }


@pytest.mark.parametrize("value", [1772618400, 1772618400000, 1772618400e6, "1772618400000"])
def test_an_epoch_has_any_unit(value):
    assert moment(value) == moment("2026-03-04T10:00:00Z") is not None


def test_a_split_export_is_read_without_its_uploads(tmp_path):
    folder = tmp_path / "export"
    (folder / "subagents").mkdir(parents=True)
    (folder / "manifest.json").write_text('{"files": []}')
    (folder / f"file-{'a' * 22}-data.json").write_text("[{")
    for number in range(2):
        with zipfile.ZipFile(folder / f"conversations-00{number}.zip", "w") as archive:
            archive.writestr("conversations.json", lines(chatgpt("kiln", f"a{number}")))
            archive.writestr("conversations-001.json", lines(chatgpt("kiln", f"b{number}")))
            archive.writestr("uploads/log.jsonl", lines(claude("NOISE")))
    with Memory() as memory:
        report = memory.conversations.import_from([folder])
    assert (report.outcomes, report.complete) == ({"added": 4}, True)
    assert {why: places.total() for why, places in report.skipped.items()} == {
        "folder of subagents' logs": 1,
        "no conversations in a known format": 1,
        "upload or other file beside an export's conversations": 3,
    }


def test_a_cleaner_reading_replaces_the_stored_one():
    noise, mine = (Message("user", "2026-03-04T10:00:00.000Z", text) for text in ("noise", "mine"))
    stored = Conversation("c", "", [noise, mine])
    assert not Conversation("c", "", [mine]).is_behind(stored)
    assert Conversation("c", "", [noise]).is_behind(stored)
