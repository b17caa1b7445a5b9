"""Keeping a client's transcript as a past conversation, after each turn."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from merkwerk.conversations.records import as_text
from merkwerk.memory import Memory
from merkwerk.projects import allows_capture


def capture(memory: Memory, client: str, payload: Mapping[str, Any], project: Path | None) -> None:
    """A session that has no transcript, or none yet, is no fault."""
    session, transcript = as_text(payload.get("session_id")), None
    if client == "opencode" and session:
        info = {"id": session, "title": payload.get("title"), "directory": payload.get("cwd")}
        transcript = {"info": info, "messages": payload.get("messages")}
    path = Path(as_text(payload.get("transcript_path")))
    if (transcript or path.is_file()) and allows_capture(project, memory.home.settings):
        memory.conversations.capture(transcript or path, session, project)
