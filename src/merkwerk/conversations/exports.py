"""The exports of claude.ai and ChatGPT. Edits and retries make their messages a tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from merkwerk.conversations import records
from merkwerk.conversations.records import Conversation, LeftOut, Message, as_object, as_text

_CLAUDE_ROOT = "00000000-0000-4000-8000-000000000000"
_PLACEHOLDER = re.compile(
    r"(?:```\s*)?This block is not supported on your current device yet\.(?:\s*```)?"
)
_CHATGPT_UNSPOKEN = (
    *("thoughts", "reasoning_recap", "code", "execution_output"),
    *("user_editable_context", "model_editable_context"),
)
# The marks for a name and a link hold words of the sentence. All others only point to sources.
_MARK = re.compile(
    '\ue200(?:entity\ue202\\["[^"\ue200]*", ?"((?:[^"\\\\\ue200]|\\\\.)*)"'
    "|(?:entity|url|link_title)\ue202([^\ue200-\ue202]*+))?[^\ue200\ue201]*\ue201"
    "|[\ue203\ue204\ue206]|【[0-9:]+†[^【】]*】"
)


@dataclass
class _Node:
    parent: str
    date: str | None
    messages: list[Message]


def from_export(value: object, left_out: LeftOut) -> Conversation | None:
    """One element of an export's array."""
    entry = as_object(value)
    if isinstance(entry.get("chat_messages"), list):
        source, title, end = "claude-ai", entry.get("name"), entry.get("current_leaf_message_uuid")
        nodes = _claude_ai(entry, left_out)
    elif isinstance(entry.get("mapping"), dict):
        source, title, end = "chatgpt", entry.get("title"), entry.get("current_node")
        nodes = dict(_chatgpt(entry, left_out))
    else:
        return None
    messages = _branch(nodes, as_text(end), left_out)
    own_id = entry.get("uuid") or entry.get("conversation_id") or entry.get("id") or messages[:1]
    return Conversation(records.id_of(source, str(own_id)), as_text(title), messages)


def _branch(nodes: dict[str, _Node], key: str, left_out: LeftOut) -> list[Message]:
    """The messages that lead to this node, or else to the newest leaf. It empties `nodes`."""
    if key not in nodes:
        parents = {node.parent for node in nodes.values()}
        ranks = {name: (name not in parents, node.date or "") for name, node in nodes.items()}
        key = max(reversed(ranks), key=lambda name: ranks[name], default="")
    messages: list[Message] = []
    while node := nodes.pop(key, None):
        messages += node.messages
        key = node.parent
    while nodes:
        if nodes.popitem()[1].messages:
            left_out("message on a branch that an edit or retry replaced")
    return messages[::-1]


def _claude_ai(entry: dict[str, Any], left_out: LeftOut) -> dict[str, _Node]:
    rows = [as_object(row) for row in entry["chat_messages"]]
    uuids = {as_text(row.get("uuid")) for row in rows} - {""}
    parents = [as_text(row.get("parent_message_uuid")) for row in rows]
    is_tree = not uuids.isdisjoint(parents)
    root = next((parent for parent in parents if parent not in uuids), "")
    nodes: dict[str, _Node] = {}
    key = ""
    for number, (row, parent) in enumerate(zip(rows, parents, strict=True)):
        starts = "parent_message_uuid" in row and parent in (root, _CLAUDE_ROOT)
        if not (is_tree and (starts or parent in uuids)):
            parent = key  # older exports are a list, and a lost parent must not cut off the start
        key = as_text(row.get("uuid"))
        if not key or key in nodes:
            key = f"#{number}"
        date = row.get("created_at") or entry.get("created_at")
        said = records.message(row.get("sender"), date, _claude_ai_texts(row, left_out), left_out)
        nodes[key] = _Node(parent, records.moment(date) if is_tree else None, said)
    return nodes


def _claude_ai_texts(row: dict[str, Any], left_out: LeftOut) -> list[str]:
    if not row.keys() & {"content", "text"}:
        left_out(records.NO_MESSAGE)
    for _ in records.as_list(row.get("attachments")):
        left_out("attachment")
    texts = records.texts_in(row.get("content"), left_out)
    if any(map(str.strip, texts)):
        return texts
    # The flat text mixes in thinking and tool placeholders, so it is the last resort.
    flat = "".join(records.texts_in(row.get("text"), left_out))
    for block in records.as_list(row.get("content")):
        if thinking := as_text(as_object(block).get("thinking")).strip():
            flat = flat.replace(thinking, "", 1)
    return [_PLACEHOLDER.sub("", flat)]


def _chatgpt(entry: dict[str, Any], left_out: LeftOut) -> Iterator[tuple[str, _Node]]:
    for key, value in entry["mapping"].items():
        node = as_object(value)
        message = as_object(node.get("message"))
        role = as_object(message.get("author")).get("role")
        date = message.get("create_time") or entry.get("create_time")
        content, texts = as_object(message.get("content")), []
        if (
            node.get("message")
            and records.speaker(role)
            and not as_object(message.get("metadata")).get("is_visually_hidden_from_conversation")
            # Other recipients are tools. What went to "bio" is a memory, which is worth finding.
            and message.get("recipient") in (None, "all", "bio")
        ):
            if content.get("content_type") in ("text", "multimodal_text") and "parts" in content:
                parts = records.texts_in(content["parts"], left_out)
                texts = [_MARK.sub(lambda mark: mark[1] or mark[2] or "", part) for part in parts]
            elif content.get("content_type") not in _CHATGPT_UNSPOKEN:
                left_out(records.UNKNOWN_CONTENT)
        said = records.message(role, date, texts, left_out)
        yield key, _Node(as_text(node.get("parent")), records.moment(date), said)
