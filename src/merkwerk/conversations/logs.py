"""The logs of Claude Code and Codex, without what the clients put into the user's turns."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import Any

from merkwerk.conversations import records
from merkwerk.conversations.records import Conversation, LeftOut, Message, as_object, as_text

SUBAGENT = "a subagent's log"
_NOT_DIALOGUE = ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage")
_TAGS = (
    r"system-reminder|[\w-]*[-_]hook|hook[-_]\w+|merkwerk[\w-]*|ide_\w+|task-notification"
    r"|(?:local-)?command-(?:name|message|stdout|stderr|caveat)|bash-std(?:out|err)"
)
_CODEX_TAGS = (
    r"environment_context|\w*_instructions|turn_aborted|user_shell_command|subagent_notification"
    r"|skill|recommended_plugins|codex_internal_context"
)
# Code spans are matched too, because a tag inside one is the user's own example.
_OPENING = r"(?s:```.*?```)|`[^`\n]+`|(?:^[ \t]*|(?=<system-reminder>))<({})(?:\s[^<>]*)?>"
_IN_CLAUDE_CODE = re.compile(_OPENING.format(_TAGS), re.MULTILINE)
_IN_CODEX = re.compile(_OPENING.format(f"{_TAGS}|{_CODEX_TAGS}"), re.MULTILINE)
_CLOSING = re.compile(r"</([\w-]+)>")
_REMARKS = re.compile(
    r"\A# AGENTS\.md instructions.*|\A\[Request interrupted by user[^\]]*\]|</?command-args>"
    r"|\A</?image(?: name=[^<>]*)?>\Z",
    re.DOTALL,
)
_EDITOR_PREAMBLE = re.compile(r"\A.*^## My request for Codex:", re.DOTALL | re.MULTILINE)


def from_log(rows: Iterable[dict[str, Any]], name: str, left_out: LeftOut) -> Conversation | None:
    """`name` stands in for a missing session id."""
    source = own_id = folder = ""
    messages, seen, sidechain = list[Message](), set[str](), False
    for row in rows:
        kind, payload = row.get("type"), as_object(row.get("payload"))
        if kind == "session_meta" and not own_id:
            if _is_subagent(payload):
                left_out(SUBAGENT)
                return None
            source, own_id = "codex", as_text(payload.get("id"))
            folder = as_text(payload.get("cwd"))
        elif kind == "response_item" and payload.get("type") == "message":
            source = "codex"
            messages += _codex(payload, row.get("timestamp"), left_out)
        elif turn := _claude_code_turn(row):
            # The last id counts: a forked session begins with the rows of its parent.
            source, own_id = "claude-code", as_text(row.get("sessionId")) or own_id
            folder, uuid = folder or as_text(row.get("cwd")), as_text(row.get("uuid"))
            sidechain |= bool(row.get("isSidechain"))
            if not (uuid and uuid in seen) and not any(map(row.get, _NOT_DIALOGUE)):
                seen.add(uuid)
                role, texts = turn[0], records.texts_in(turn[1], left_out)
                if role == "user":
                    texts = [_typed(text, _IN_CLAUDE_CODE) for text in texts]
                messages += records.message(role, row.get("timestamp"), texts, left_out)
        elif as_object(row.get("attachment")).get("prompt"):
            left_out("queued text that is no prompt of the user")
        elif kind not in ("api-request-blob", "attachment") and (
            "role" in payload or as_object(row.get("message"))
        ):
            left_out("message in a row of an unknown type")
    if sidechain and not messages:
        left_out(SUBAGENT)
        return None
    if not source:
        return None
    title = PureWindowsPath(folder).name  # it takes both kinds of slash
    return Conversation(records.id_of(source, own_id or name), title, messages)


def _claude_code_turn(row: dict[str, Any]) -> tuple[str, object] | None:
    """The role and the content. What is typed during a turn is only in an attachment."""
    kind, attachment = row.get("type"), as_object(row.get("attachment"))
    if kind in ("user", "assistant") and "message" in row:
        message = row["message"]
        return kind, message.get("content") if isinstance(message, dict) else message
    if (
        kind == "attachment"
        and attachment.get("type") == "queued_command"
        and attachment.get("commandMode") in (None, "prompt")
        and as_object(attachment.get("origin")).get("kind") in (None, "human")
        and not attachment.get("isMeta")
    ):
        return "user", attachment.get("prompt")
    return None


def _is_subagent(meta: dict[str, Any]) -> bool:
    source = meta.get("source")
    return "subagent" in (meta.get("thread_source"), source, *as_object(source))


def _codex(payload: dict[str, Any], date: object, left_out: LeftOut) -> list[Message]:
    role, texts = payload.get("role"), records.texts_in(payload.get("content"), left_out)
    if records.speaker(role) != "assistant":
        metadata = as_object(payload.get("internal_chat_message_metadata_passthrough"))
        labels = list(map(as_text, records.as_list(metadata.get("content_item_kinds"))))
        if len(labels) != len(texts):
            labels = [""] * len(texts)
        texts = list(map(_typed_in_codex, texts, labels))
    return records.message(role, date, texts, left_out)


def _typed_in_codex(text: str, label: str) -> str:
    """Newer logs say whose each block is. In older ones only its form tells."""
    if label in ("", "unknown"):
        text = _typed(text, _IN_CODEX)
    elif not label.startswith("user."):
        return ""
    return _EDITOR_PREAMBLE.sub("", text)


def _typed(text: str, openings: re.Pattern[str]) -> str:
    """The text without injected elements. A tag that is never closed is the user's own word."""
    last_closing = {found[1]: found.start() for found in _CLOSING.finditer(text)}
    kept, start, position = [], 0, 0
    while found := openings.search(text, position):
        position = found.end()
        if last_closing.get(found[1], -1) >= position:
            kept.append(text[start : found.start()])
            closing = f"</{found[1]}>"
            start = position = text.index(closing, position) + len(closing)
    return _REMARKS.sub("", "".join([*kept, text[start:]]).strip())
