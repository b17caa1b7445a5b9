"""Keeping a client's transcript as a past conversation, after each turn."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from merkwerk.memory import Memory
from merkwerk.projects import allows_capture


def capture(memory: Memory, client: str, payload: Mapping[str, Any], project: Path | None) -> None:
    path = payload.get("transcript_path")
    if (
        isinstance(path, str)
        and Path(path).is_file()
        and allows_capture(project, memory.home.settings)
    ):
        memory.conversations.import_from([Path(path)])
