"""A conversation, its file, and the fields of a message, any of which may be missing or odd."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from merkwerk.guard import redact, without_hidden
from merkwerk.items import iso_moment, timestamp
from merkwerk.text import fingerprint, shortened

SOURCES = ("claude-code", "codex", "gemini", "opencode", "cursor", "claude-ai", "chatgpt")
LeftOut = Callable[[str], None]
"""Takes the reason."""

NO_MESSAGE = "entry that is no message"
UNKNOWN_CONTENT = "content of an unknown type"
_ROLES = {"user": "user", "human": "user", "assistant": "assistant"}
_NO_SPEAKERS = ("system", "developer", "tool")
_SPOKEN = (None, "text", "input_text", "output_text", "audio_transcription", "voice_note")
_UNSPOKEN = ("thinking", "tool_use", "tool_result")
_EPOCH = re.compile(r"[0-9]{9,}(?:\.[0-9]+)?")
# As seconds this is the year 5138, and as milliseconds 1973.
_MOST_SECONDS = 1e11


@dataclass(frozen=True)
class Message:
    by: str
    date: str | None
    text: str

    @property
    def mark(self) -> bytes:
        """The same words of one speaker at one time are one message, in whatever copy of a log."""
        said = f"{self.by}\0{self.date}\0{self.text}".encode(errors="replace")
        return hashlib.blake2b(said, digest_size=12).digest()

    @property
    def trace(self) -> str:
        """A key that finds the message again by its speaker and time.

        One byte stands for the text, which is too little to guess it by.
        """
        return fingerprint(self.by, self.date or "", self.mark[:1].hex())

    def redacted(self) -> "Message":
        return Message(self.by, self.date, safe(self.text))


@dataclass
class Conversation:
    id: str
    title: str
    messages: list[Message]
    unreadable: list[str] = field(default_factory=list)
    """Lines of its file that are no message."""
    folder: str | None = None
    """The name of a log's working folder. An export has None."""
    project: str | None = None
    """The id in a file, and the short name for a caller."""
    cwd: str = field(default="", compare=False)
    """The working folder, as a log names it. It is never stored."""
    earlier_titles: list[str] = field(default_factory=list, compare=False)
    copy_of: str = field(default="", compare=False)
    """The id of the session whose turns it begins with, under new dates."""

    @classmethod
    def parse(cls, key: str, data: bytes) -> "Conversation":
        """A later title replaces the first, so that a file can grow by appending alone."""
        found = cls(key, "", [])
        for number, line in enumerate(filter(bytes.strip, data.splitlines())):
            row = json_object(line) or {}
            if isinstance(text := row.get("text"), str):
                found.messages.append(Message(str(row.get("by")), moment(row.get("date")), text))
            elif isinstance(title := row.get("title"), str):
                found.earlier_titles.append(found.title)
                found.title = title
                if not number:
                    found.folder = as_text(row["folder"]) if "folder" in row else None
                    found.project = as_text(row.get("project")) or None
            else:
                found.unreadable.append(line.decode(errors="replace"))
        return found

    def as_bytes(self) -> bytes:
        head = {"title": self.title, "folder": self.folder, "project": self.project}
        return as_lines(
            [{k: v for k, v in head.items() if v is not None}, *map(vars, self.messages)]
        )

    def as_json(self) -> dict[str, Any]:
        """Its line in a list."""
        date, count = self.progress
        row = {"id": self.id, "source": source_of(self.id), "title": self.title}
        fields = row | {"project": self.project, "date": date, "messages": count}
        return {key: value for key, value in fields.items() if value}

    def redacted(self) -> "Conversation":
        messages = [message.redacted() for message in self.messages]
        title, folder = shortened(safe(self.title)), self.folder and shortened(safe(self.folder))
        return replace(self, title=title, messages=messages, unreadable=[], folder=folder)

    @property
    def progress(self) -> tuple[str, int]:
        """The last date and the number of messages."""
        return max((m.date or "" for m in self.messages), default=""), len(self.messages)

    def is_behind(self, other: "Conversation") -> bool:
        """Whether this is an older copy. One that ends at the same time may be a better reading."""
        date, count = self.progress
        if date and date == other.progress[0] and self.messages != other.messages[:count]:
            return False
        return self.progress < other.progress


@dataclass(frozen=True)
class Passage:
    ref: str
    source: str
    text: str
    about: str
    date: str | None
    by: str | None
    project: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value}


def id_of(source: str, own_id: str) -> str:
    """Hashed, so that whatever a client calls a conversation makes a safe file name."""
    digest = hashlib.blake2b(own_id.encode(errors="replace"), digest_size=7)
    return f"{source}-{digest.hexdigest()}"


def source_of(key: str) -> str:
    return key.rpartition("-")[0]


def safe(text: str) -> str:
    return without_hidden(redact(text))


def as_lines(rows: Iterable[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def json_object(line: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def moment(value: object) -> str | None:
    """A timestamp from ISO text, or from epoch seconds, milliseconds or microseconds."""
    if not (type(value) in (int, float) or _EPOCH.fullmatch(str(value))):
        return iso_moment(value)
    try:
        seconds = float(str(value))
        while _MOST_SECONDS < seconds < _MOST_SECONDS * 1e6:
            seconds /= 1000
        return timestamp(datetime.fromtimestamp(seconds, UTC))
    except (ValueError, OverflowError, OSError):
        return None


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
