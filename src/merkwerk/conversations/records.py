"""A conversation and the file that keeps it. No I/O."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from merkwerk.guard import redact, shown
from merkwerk.items import timestamp
from merkwerk.wording import shortened

SOURCES = ("claude-code", "codex", "claude-ai", "chatgpt")


@dataclass(frozen=True)
class Message:
    by: str
    date: str | None
    text: str


@dataclass
class Conversation:
    id: str
    title: str
    messages: list[Message]
    unreadable: list[str] = field(default_factory=list)
    """Lines of its file that are no message."""

    @classmethod
    def parse(cls, key: str, data: bytes) -> "Conversation":
        found = cls(key, "", [])
        for line in filter(bytes.strip, data.splitlines()):
            row = json_object(line) or {}
            if isinstance(text := row.get("text"), str):
                found.messages.append(Message(str(row.get("by")), moment(row.get("date")), text))
            elif isinstance(title := row.get("title"), str):
                found.title = title
            else:
                found.unreadable.append(line.decode(errors="replace"))
        return found

    def as_bytes(self) -> bytes:
        rows = [{"title": self.title}, *map(vars, self.messages)]
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()

    def redacted(self) -> "Conversation":
        messages = [Message(m.by, m.date, safe(m.text)) for m in self.messages]
        return Conversation(self.id, shortened(safe(self.title)), messages)

    @property
    def progress(self) -> tuple[str, int]:
        """Of two copies, the later one compares higher."""
        return max((m.date or "" for m in self.messages), default=""), len(self.messages)


@dataclass(frozen=True)
class Passage:
    ref: str
    source: str
    text: str
    about: str
    date: str | None
    by: str | None

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value}


def id_of(source: str, own_id: str) -> str:
    """Hashed, so that whatever a client calls a conversation makes a safe file name."""
    digest = hashlib.blake2b(own_id.encode(errors="replace"), digest_size=7)
    return f"{source}-{digest.hexdigest()}"


def source_of(key: str) -> str:
    return key.rpartition("-")[0]


def safe(text: str) -> str:
    return shown(redact(text))


def json_object(line: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def moment(value: object) -> str | None:
    """From ISO text or epoch seconds."""
    try:
        if isinstance(value, int | float):
            return timestamp(datetime.fromtimestamp(value, UTC))
        parsed = datetime.fromisoformat(str(value))
        return timestamp(parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC))
    except (ValueError, OverflowError, OSError):
        return None
