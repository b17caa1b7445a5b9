"""When each hook last ran, and last ran out of time: the dates of empty files in the home.

The thin client imports this, so it imports only what Python has loaded anyway.
"""

# ruff: noqa: PTH102, PTH111, PTH118, PTH120, SIM105

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

FOLDER = ".hooks"
DEFAULT_CLIENT = "claude-code"
CONTEXT_EVENTS = ("SessionStart", "UserPromptSubmit", "PostCompact")
CAPTURE_EVENTS = ("Stop", "PreCompact", "SessionEnd")
EVENTS = CONTEXT_EVENTS + CAPTURE_EVENTS
FLAGS = ("--client", "--harness", "--home", "--graph", "--model")
RAN, LATE = "ran", "late"


def event_named(name: str) -> str | None:
    plain = name.lower().replace("-", "").replace("_", "")
    return next((event for event in EVENTS if event.lower() == plain), None)


def skim(arguments: Sequence[str]) -> tuple[str | None, dict[str, str]]:
    """The event and the flags among the words after `merkwerk hook`, unchecked."""
    flags, event, words = {}, None, iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in FLAGS:
            flags[flag] = value if equals else next(words, "")
        else:
            event = event or event_named(word)
    return event, flags


def note_late(arguments: Sequence[str], env: Mapping[str, str]) -> None:
    """Record that the hook ran out of time. This never raises."""
    event, flags = skim(arguments)
    home = flags.get("--home") or env.get("MERKWERK_HOME") or "~/.merkwerk"
    if event and "\0" not in home:
        note(os.path.expanduser(home), flags.get("--client") or DEFAULT_CLIENT, event, LATE)


def path_of(home: str | os.PathLike[str], client: str, name: str) -> str:
    """Each file in the folder starts with the name of the client that it is about."""
    safe = "".join(c if c.isascii() and c.isalnum() else "-" for c in client.lower()[:64])
    return os.path.join(home, FOLDER, f"{safe}.{name}")


def note(home: str | os.PathLike[str], client: str, event: str, what: str = RAN) -> None:
    """Record that a hook ran or was late.

    This makes no home, and ignores one that cannot be written.
    """
    path = path_of(home, client, f"{event}.{what}")
    try:
        make_folder(os.path.dirname(path))
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        os.utime(path)
    except OSError:
        pass


def make_folder(folder: str | os.PathLike[str]) -> None:
    try:
        os.mkdir(folder, 0o700)
    except FileExistsError:
        pass


def last_runs(home: str | os.PathLike[str]) -> dict[tuple[str, str], dict[str, float]]:
    """Returns, by client and event, the times of `RAN` and `LATE` that were recorded."""
    found: dict[tuple[str, str], dict[str, float]] = {}
    try:
        for entry in sorted(os.scandir(os.path.join(home, FOLDER)), key=lambda entry: entry.name):
            client, _, rest = entry.name.partition(".")
            event, _, what = rest.partition(".")
            if event in EVENTS and what in (RAN, LATE):
                found.setdefault((client, event), {})[what] = entry.stat().st_mtime
    except OSError:
        pass
    return found
