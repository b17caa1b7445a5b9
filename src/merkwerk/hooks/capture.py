"""Keeping a client's transcript as a past conversation, after each turn."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from merkwerk.conversations.records import as_text
from merkwerk.memory import Memory
from merkwerk.projects import allows_capture


def prepare(
    memory: Memory, client: str, payload: Mapping[str, Any], folder: Path | None
) -> Callable[[Memory], None] | None:
    """Returns the work of capturing, if there is any, to be done after the hook has answered.

    Git is asked now, since the resident can ask it only through a hook that still runs. A session
    that has no transcript, or none yet, is no fault.
    """
    session, transcript = as_text(payload.get("session_id")), None
    if client == "opencode" and session:
        info = {"id": session, "title": payload.get("title"), "directory": payload.get("cwd")}
        transcript = {"info": info, "messages": payload.get("messages")}
    path = Path(as_text(payload.get("transcript_path")))
    is_there = transcript or os.path.isfile(path)  # noqa: PTH113 - never raises
    if not (is_there and allows_capture(folder, memory.home.settings)):
        return None
    if not transcript and not memory.conversations.began_where_allowed(path, folder):
        return None
    # With its folder gone, nobody can say whether the project was kept out. Earlier turns can.
    is_gone = os.path.isabs(cwd := as_text(payload.get("cwd"))) and not os.path.isdir(cwd)  # noqa: PTH112, PTH117
    if is_gone and not (folder or memory.conversations.is_following(path)):
        return None
    project = memory.conversations.project_at(folder)
    return lambda later: later.conversations.capture(transcript or path, session, folder, project)
