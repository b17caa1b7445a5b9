"""A message's fields. No client publishes a schema, so any of them may be missing or odd."""

from collections.abc import Callable
from typing import Any

from merkwerk.conversations.records import Message, moment

LeftOut = Callable[[str], None]
"""Takes the reason."""

NO_MESSAGE = "entry that is no message"
UNKNOWN_CONTENT = "content of an unknown type"
_ROLES = {"user": "user", "human": "user", "assistant": "assistant"}
_NO_SPEAKERS = ("system", "developer", "tool")
_SPOKEN = (None, "text", "input_text", "output_text", "audio_transcription", "voice_note")
_UNSPOKEN = ("thinking", "tool_use", "tool_result")


def speaker(role: object) -> str | None:
    """None for a role outside the dialogue. A role that we do not know keeps its words."""
    name = as_text(role).strip().lower()
    return None if name in _NO_SPEAKERS else _ROLES.get(name, "unknown")


def message(role: object, date: object, texts: list[str], left_out: LeftOut) -> list[Message]:
    """One message, or none if nothing was said."""
    by, text = speaker(role), "\n\n".join(filter(None, map(str.strip, texts)))
    if not (by and text):
        return []
    if (when := moment(date)) is None and date:
        left_out("unreadable date of a message that was kept")
    return [Message(by, when, text)]


def texts_in(content: object, left_out: LeftOut) -> list[str]:
    """One text for each block. It is empty where the block is no speech."""
    texts = []
    for block in content if isinstance(content, list) else [content]:
        fields = block if isinstance(block, dict) else {"text": block}
        kind, text = fields.get("type", fields.get("content_type")), fields.get("text")
        texts.append(as_text(text) if kind in _SPOKEN else "")
        if text and not texts[-1] and kind not in _UNSPOKEN:
            left_out(UNKNOWN_CONTENT)
    return texts


def as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""
