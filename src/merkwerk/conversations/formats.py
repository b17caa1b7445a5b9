"""The four clients' formats. None has a published schema, so any field may be missing or odd."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath
from typing import Any

from merkwerk.conversations.records import Conversation, Message, id_of, moment

_ROLES = {"user": "user", "human": "user", "assistant": "assistant"}
_TEXT_BLOCKS = ("text", "input_text", "output_text")
# What clients and hooks put into the user's turn. An element that is never closed runs to the end.
_INJECTED = re.compile(
    r"(?:^[ \t]*|(?=<system-reminder>))<(system-reminder|[\w-]*[-_]hook|hook[-_]\w+|merkwerk[\w-]*"
    r"|(?:local-)?command-(?:name|message|stdout|stderr|caveat)|bash-std(?:out|err)|ide_\w+"
    r"|task-notification|environment_context|\w*_instructions|turn_aborted|user_shell_command"
    r"|subagent_notification|skill)(?:\s[^<>]*)?>.*?(?:</\1>|\Z)"
    r"|\A# AGENTS\.md instructions.*|\A\[Request interrupted by user[^\]]*\]|</?command-args>",
    re.DOTALL | re.MULTILINE,
)
_NOT_DIALOGUE = ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage")


def from_log(rows: Iterable[dict[str, Any]], name: str) -> Conversation | None:
    """A Claude Code or Codex log. `name` stands in for a missing session id."""
    source = own_id = folder = ""
    messages, seen = list[Message](), set[str]()
    for row in rows:
        kind, payload = row.get("type"), _object(row.get("payload"))
        if kind == "session_meta" and not own_id:
            source, own_id, folder = "codex", _text(payload.get("id")), _text(payload.get("cwd"))
        elif kind == "response_item" and payload.get("type") == "message":
            source = "codex"
            messages += _logged(payload.get("role"), row, payload)
        elif kind in ("user", "assistant") and "message" in row:
            # The last id counts: a forked session begins with the rows of its parent.
            source, own_id = "claude-code", _text(row.get("sessionId")) or own_id
            folder, uuid = folder or _text(row.get("cwd")), _text(row.get("uuid"))
            if not (uuid and uuid in seen) and not any(map(row.get, _NOT_DIALOGUE)):
                seen.add(uuid)
                messages += _logged(kind, row, _object(row["message"]))
    if not source:
        return None
    # PureWindowsPath takes both kinds of slash.
    return Conversation(id_of(source, own_id or name), PureWindowsPath(folder).name, messages)


def from_export(value: object) -> Conversation | None:
    """One element of a claude.ai or ChatGPT export."""
    entry = _object(value)
    if isinstance(entry.get("chat_messages"), list):
        source, title, messages = "claude-ai", entry.get("name"), list(_claude_ai(entry))
    elif isinstance(entry.get("mapping"), dict):
        source, title, messages = "chatgpt", entry.get("title"), list(_chatgpt(entry))
    else:
        return None
    own_id = entry.get("uuid") or entry.get("conversation_id") or entry.get("id") or messages[:1]
    return Conversation(id_of(source, str(own_id)), _text(title), messages)


def _logged(role: object, row: dict[str, Any], message: dict[str, Any]) -> list[Message]:
    texts = _texts(message.get("content"))
    if role == "user":
        texts = [_INJECTED.sub("", text) for text in texts]
    return _message(role, row.get("timestamp"), texts)


def _claude_ai(entry: dict[str, Any]) -> Iterator[Message]:
    for message in map(_object, entry["chat_messages"]):
        # The flat text mixes in thinking and tool placeholders, so it is the last resort.
        texts = _texts(message.get("content") or message.get("text"))
        date = message.get("created_at") or entry.get("created_at")
        yield from _message(message.get("sender"), date, texts)


def _chatgpt(entry: dict[str, Any]) -> Iterator[Message]:
    nodes, key = entry["mapping"], _text(entry.get("current_node"))
    if key not in nodes:
        key = next(reversed(nodes), "")
    branch: dict[str, dict[str, Any]] = {}
    while key in nodes and key not in branch:
        branch[key] = _object(nodes[key])
        key = _text(branch[key].get("parent"))
    for node in reversed(branch.values()):
        message = _object(node.get("message"))
        content = _object(message.get("content"))
        if (
            content.get("content_type") in ("text", "multimodal_text")
            and not _object(message.get("metadata")).get("is_visually_hidden_from_conversation")
            # Other recipients are tools. What went to "bio" is a memory, which is worth finding.
            and message.get("recipient") in (None, "all", "bio")
        ):
            date = message.get("create_time") or entry.get("create_time")
            role = _object(message.get("author")).get("role")
            yield from _message(role, date, _texts(content.get("parts")))


def _message(role: object, date: object, texts: list[str]) -> list[Message]:
    by, text = _ROLES.get(_text(role)), "\n\n".join(filter(None, map(str.strip, texts)))
    return [Message(by, moment(date), text)] if by and text else []


def _texts(content: object) -> list[str]:
    spoken = (*_TEXT_BLOCKS, "audio_transcription")
    return [
        _text(block.get("text"))
        if isinstance(block, dict) and block.get("type", block.get("content_type")) in spoken
        else _text(block)
        for block in (content if isinstance(content, list) else [content])
    ]


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
