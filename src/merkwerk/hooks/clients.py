"""What each client sends to a hook, and how it wants the reply."""

import contextlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from merkwerk.errors import BadInput
from merkwerk.guard import without_hidden
from merkwerk.storage import files

CURSOR_HOOKS = ".cursor/hooks.json"
_LONGEST_PROMPT = 10_000
_LONGEST_FIELD = 4096
_SPELLINGS = {"sessionId": "session_id", "transcriptPath": "transcript_path"}
_GEMINI_COMPACTED = b'"text":"Got it. Thanks for the additional context!"'
_MOST_TRANSCRIPT_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Payload:
    """The JSON object that a client sends to a hook.

    A field of the wrong type counts as missing.
    """

    fields: dict[str, Any]

    @classmethod
    def parse(cls, sent: bytes) -> "Payload":
        try:
            fields = json.loads(sent.decode("utf-8-sig", "replace").strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise BadInput(f"The input is not JSON: {error}") from error
        if not isinstance(fields, dict):
            raise BadInput("The input must be a JSON object.")
        return cls({new: fields[old] for old, new in _SPELLINGS.items() if old in fields} | fields)

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return without_hidden(value[:_LONGEST_FIELD]) if isinstance(value, str) else ""

    @property
    def session(self) -> str:
        """Codex's subagents share the id of a session, but not its context."""
        session = self.text("conversation_id") or self.text("session_id")
        return session and ":".join(filter(None, [session, self.text("agent_id")]))

    @property
    def prompt(self) -> str:
        prompt = self.fields.get("prompt")
        if not isinstance(prompt, str):
            return ""
        if prompt.startswith("<hook_context>"):  # `gemini -p` puts the start text in front
            prompt = prompt.partition("</hook_context>")[2] or prompt
        if len(prompt) > _LONGEST_PROMPT:  # the request stands before a long paste, or after it
            prompt = f"{prompt[: _LONGEST_PROMPT // 2 - 1]}\n{prompt[-_LONGEST_PROMPT // 2 :]}"
        return without_hidden(prompt).strip()

    @property
    def is_from_cursor(self) -> bool:
        return "cursor_version" in self.fields

    def folder(self, cwd: Path, user: Path) -> Path:
        roots = self.fields.get("workspace_roots")
        if not isinstance(roots, list):
            named = self.fields.get("cwd")
            return cwd / named if isinstance(named, str) else cwd
        # Cursor runs a user's hook in ~/.cursor, and on Windows it spells a folder /c:/code.
        named = next((root for root in roots if isinstance(root, str)), None)
        return cwd / re.sub(r"^/(?=[A-Za-z]:)", "", named) if named else user


def reply(client: str, event: str, text: str) -> str:
    if client == "cursor":
        go_on = {"continue": True} if event == "UserPromptSubmit" else {}
        return json.dumps(go_on | ({"additional_context": text} if text else {}))
    output = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}
    return json.dumps(output) if text else ""


def cursor_has_own_hook(user: Path, event: str) -> bool:
    return f" hook {event} --client cursor".encode() in files.read_bytes(user / CURSOR_HOOKS)


def gemini_compacted(payload: Payload, read: int) -> tuple[bool, int]:
    """Whether the transcript shows a compaction after `read` bytes, and how long it is now.

    Gemini CLI has no event for it: `PreCompress` fires before every request to the model.
    """
    path = Path(payload.text("transcript_path"))
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(read if 0 <= read <= size else size, size - _MOST_TRANSCRIPT_BYTES))
                return _GEMINI_COMPACTED in file.read(size - file.tell()), size
    return False, read
