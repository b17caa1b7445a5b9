"""The dialogue in the logs of Claude Code, Codex, Gemini CLI, OpenCode and Cursor."""

import contextlib
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import PureWindowsPath
from typing import Any

from merkwerk.conversations import records, scaffolding
from merkwerk.conversations.records import (
    Conversation,
    LeftOut,
    Message,
    as_list,
    as_object,
    as_text,
)
from merkwerk.conversations.scaffolding import IN_CLAUDE_CODE, IN_GEMINI, is_ours, typed
from merkwerk.items import iso_moment

Row = dict[str, Any]

SUBAGENT = "a subagent's log"
_NOT_DIALOGUE = ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage")
_GEMINI_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
_GEMINI_FILES = "--- Content from referenced files ---"
_GEMINI_OWN = re.compile(
    r"\[The previous response was interrupted[^]]*\]\Z|System: Please continue\.\Z"
)
_OPENCODE_UNTITLED = re.compile(r"(?:New|Child) session - [0-9]{4}-")
_CURSOR_TIME = re.compile(
    r"<timestamp>\w+, (\w+ \d+, \d+, \d+:\d+ [AP]M) \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)"
)


@dataclass
class State:
    """What reading on from the middle of a log must know. It holds none of the user's text."""

    source: str = ""
    id: str = ""
    is_subagent: bool = False
    is_renamed: bool = False
    """Whether the user gave the title, so that no generated one replaces it."""
    is_replaying: bool = False
    """After a compaction, Gemini writes the turns that it keeps once more, with new dates."""
    date: str | None = None
    """Cursor dates only the user's turns."""


class Log:
    """Takes the rows of one session in order. Each row's form tells whose it is."""

    def __init__(self, name: str, left_out: LeftOut, state: State | None = None) -> None:
        """`name` stands in for a missing session id."""
        self.state, self._name, self._left_out = state or State(), name, left_out
        self._messages: list[Message] = []
        self._title = self.cwd = self._copy_of = ""
        self._is_after_user = self._has_sidechain = False
        self._seen = set[str]()

    def add(self, row: Row) -> None:
        kind, payload = row.get("type"), as_object(row.get("payload"))
        if kind == "session_meta":
            self._codex_session(payload)
        elif kind == "response_item" and payload.get("type") == "message":
            if not as_object(row.get("metadata")).get("compaction_output"):
                self._codex(payload, row.get("timestamp"))
        elif turn := _claude_code_turn(row):
            self._claude_code(row, *turn)
        elif kind == "custom-title":
            self._title, self.state.is_renamed = as_text(row.get("customTitle")), True
        elif kind == "ai-title" and not self.state.is_renamed:
            self._title = as_text(row.get("aiTitle"))
        elif self.state.source == "gemini" or row.keys() >= {"sessionId", "projectHash"}:
            self._gemini(row)
        elif "id" in as_object(row.get("info")) and "messages" in row:
            self._opencode(row["info"], as_list(row["messages"]))
        elif not kind and row.get("role") in ("user", "assistant") and "message" in row:
            self._cursor(row["role"], as_object(row["message"]).get("content"))
        elif as_object(row.get("attachment")).get("prompt"):
            self._left_out("queued text that is no prompt of the user")
        elif kind not in ("api-request-blob", "attachment") and (
            "role" in payload or as_object(row.get("message"))
        ):
            self._left_out("message in a row of an unknown type")

    def take(self) -> Conversation | None:
        """The conversation, with the messages that were added since the last call."""
        state, messages, self._messages = self.state, self._messages, []
        if state.is_subagent or (self._has_sidechain and not self._seen):
            self._left_out(SUBAGENT)
            return None
        if not state.source:
            return None
        key = state.id or records.id_of(state.source, self._name)
        found = Conversation(key, self._title, messages, cwd=self.cwd, copy_of=self._copy_of)
        found.folder = PureWindowsPath(self.cwd).name  # it takes both kinds of slash
        return found

    def _say(self, role: object, date: object, texts: list[str]) -> None:
        self._messages += records.message(role, date, texts, self._left_out)

    def _id(self, own_id: object) -> str:
        return as_text(own_id) and records.id_of(self.state.source, str(own_id))

    def _claude_code(self, row: Row, role: str, content: object) -> None:
        self.state.source = "claude-code"
        # The last id counts: a forked session begins with the rows of its parent.
        self.state.id = self._id(row.get("sessionId")) or self.state.id
        self.cwd, uuid = self.cwd or as_text(row.get("cwd")), as_text(row.get("uuid"))
        self._has_sidechain |= bool(row.get("isSidechain"))
        if not (uuid and uuid in self._seen) and not any(map(row.get, _NOT_DIALOGUE)):
            self._seen.add(uuid)
            texts = records.texts_in(content, self._left_out)
            if role == "user":
                texts = [typed(text, IN_CLAUDE_CODE) for text in texts]
            self._say(role, row.get("timestamp"), texts)

    def _codex_session(self, meta: Row) -> None:
        self.state.source, origin = "codex", meta.get("source")
        if not self.state.id:
            self.state.id, self.cwd = self._id(meta.get("id")), as_text(meta.get("cwd"))
            if not meta.get("history_base"):  # a fork that has one only points to its parent
                self._copy_of = self._id(meta.get("forked_from_id"))
            kinds = meta.get("thread_source"), origin, *as_object(origin)
            self.state.is_subagent = "subagent" in kinds

    def _codex(self, payload: Row, date: object) -> None:
        self.state.source, role = "codex", payload.get("role")
        texts = records.texts_in(payload.get("content"), self._left_out)
        if records.speaker(role) != "assistant":
            metadata = as_object(payload.get("internal_chat_message_metadata_passthrough"))
            labels = list(map(as_text, as_list(metadata.get("content_item_kinds"))))
            if len(labels) != len(texts):
                labels = [""] * len(texts)
            texts = list(map(scaffolding.typed_in_codex, texts, labels))
        self._say(role, date, texts)

    def _gemini(self, row: Row) -> None:
        """Its patches and rewinds change what the model sees, and not what was said."""
        state, changed = self.state, as_object(row.get("$set"))
        state.source = "gemini"
        state.id = state.id or self._id(row.get("sessionId"))
        state.is_subagent |= row.get("kind") == "subagent"
        self._title = as_text((changed or row).get("summary")) or self._title
        if row.keys() & {"$patch", "$rewindTo"} or "messages" in changed:
            state.is_replaying = False
        for message in map(as_object, as_list(row.get("messages")) or [row]):
            if message.get("type") in ("user", "gemini"):
                self._gemini_message(message)

    def _gemini_message(self, row: Row) -> None:
        content = row.get("displayContent") or row.get("content")
        parts = [p for p in as_list(content) or [content] if not as_object(p).get("thought")]
        texts = [text.strip() for text in records.texts_in(parts, self._left_out)]
        role = "user" if row["type"] == "user" else "assistant"
        if role == "user":
            end = texts.index(_GEMINI_FILES) if _GEMINI_FILES in texts else len(texts)
            texts = [typed(text, IN_GEMINI) for text in texts[:end]]
        elif isinstance(content, str):  # only a fresh answer has this form
            self.state.is_replaying = False
        elif texts == [_GEMINI_AFTER_SUMMARY]:
            self.state.is_replaying = True
            if self._messages and self._is_after_user:
                self._messages.pop()  # the summary
        count = len(self._messages)
        if not self.state.is_replaying:
            self._say(role, row.get("timestamp"), [t for t in texts if not _GEMINI_OWN.match(t)])
        self._is_after_user = role == "user" and len(self._messages) > count

    def _opencode(self, session: Row, rows: list[Any]) -> None:
        self.state.source, title = "opencode", as_text(session.get("title"))
        self.state.id = self._id(session.get("id"))
        self.state.is_subagent = bool(session.get("parentID"))
        self._title = "" if _OPENCODE_UNTITLED.match(title) else title
        self.cwd = as_text(session.get("directory"))
        for row in map(as_object, rows):
            info = as_object(row.get("info"))
            role, time = info.get("role"), as_object(info.get("time"))
            texts = [
                as_text(part.get("text"))
                for part in map(as_object, as_list(row.get("parts")))
                if part.get("type") == "text"
                and not (part.get("synthetic") or part.get("ignored"))
                # A part that has a start and no end is still being written.
                and ("completed" in time or as_object(part.get("time")).keys() != {"start"})
            ]
            if role == "user":
                self._say(role, time.get("created"), [t for t in texts if not is_ours(t)])
            elif info.get("summary") is not True:
                for text in texts:  # one by one, since an answer may yet get more of them
                    self._say(role, time.get("created"), [text])

    def _cursor(self, role: str, content: object) -> None:
        self.state.source, texts = "cursor", records.texts_in(content, self._left_out)
        if role == "assistant":  # the mark stands for its thinking
            texts = [text.strip().removesuffix("[REDACTED]") for text in texts]
        else:
            before, opened, rest = "\n".join(texts).partition("<user_query>")
            self.state.date = _cursor_date(before) or self.state.date
            query = rest.rsplit("</user_query>", 1)[0]
            texts = [query] if opened else [typed(text, IN_CLAUDE_CODE) for text in texts]
        self._say(role, self.state.date, texts)


def _cursor_date(text: str) -> str | None:
    """From the form `Sunday, Jul 26, 2026, 1:06 PM (UTC+3)`."""
    if found := _CURSOR_TIME.search(text):
        time, sign, hours, minutes = found.groups("")
        zoned = f"{time} {sign or '+'}{hours:0>2}{minutes:0>2}"
        with contextlib.suppress(ValueError):
            return iso_moment(datetime.strptime(zoned, "%b %d, %Y, %I:%M %p %z"))
    return None


def _claude_code_turn(row: Row) -> tuple[str, object] | None:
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
