"""Merkwerk's hooks in each client's own form: adding, finding and removing them."""

import contextlib
import json
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path, PurePath
from typing import Any

from merkwerk.errors import MerkwerkError
from merkwerk.hooks import runs
from merkwerk.install.catalog import Client
from merkwerk.install.config import Config
from merkwerk.install.receipts import Receipt
from merkwerk.storage import files

_TIMEOUT_SECONDS = 10
_FLAGS = {"--home": "MERKWERK_HOME", "--graph": "MEMORY_FILE_PATH", "--model": "MERKWERK_MODEL"}
_OURS = re.compile(r"""(?:^|[/\\])merkwerk(?:\.exe)?['"]? hook ([\w-]+)""", re.IGNORECASE)
_SETUP = re.compile(r"^const SETUP = (\{.*\})\r?$", re.MULTILINE)
_PLUGIN_HEAD = "// Written by `merkwerk install`"
_DECLINED = "declined"


@dataclass(frozen=True)
class Form:
    events: Mapping[str, str]
    """The client's name for each of our events that it has."""
    timeout: int = _TIMEOUT_SECONDS
    timeouts: Mapping[str, int] = field(default_factory=dict)
    matchers: Mapping[str, str] = field(default_factory=dict)
    is_flat: bool = False
    """Whether the hooks stand directly under their event, and not in groups."""
    uses_powershell: bool = True
    """Whether the client runs its hooks with PowerShell on Windows."""
    advice: str = ""


_SAME = {event: event for event in runs.EVENTS if event != "PostCompact"}
FORMS = {
    # Both start the session again after a compaction. Claude Code uses Git Bash on Windows.
    "claude-code": Form(_SAME, uses_powershell=False),
    "codex": Form(
        _SAME,
        timeouts={"SessionEnd": 3},  # its most, above which it warns at each start
        advice="Codex runs no hook until you trust it. Start Codex and enter /hooks.",
    ),
    "gemini": Form(
        _SAME
        | {"UserPromptSubmit": "BeforeAgent", "Stop": "AfterAgent", "PreCompact": "PreCompress"},
        timeout=1000 * _TIMEOUT_SECONDS,
        matchers={"PreCompact": "manual"},  # "auto" fires before every request to the model
    ),
    "cursor": Form(
        {
            "SessionStart": "sessionStart",
            "UserPromptSubmit": "beforeSubmitPrompt",
            "PostCompact": "preCompact",
            "Stop": "stop",
            "PreCompact": "preCompact",
            "SessionEnd": "sessionEnd",
        },
        is_flat=True,
    ),
    "opencode": Form({event: event for event in runs.EVENTS if event != "SessionEnd"}),
}


class Plugin(Config):
    """OpenCode takes JavaScript. The file is ours alone, so it needs no backup."""

    def _take(self, content: bytes) -> None:
        self.text, self.data = content.decode("utf-8-sig", "replace"), {}

    @property
    def is_ours(self) -> bool:
        return self.text.startswith(_PLUGIN_HEAD)

    @property
    def programs(self) -> dict[str, str]:
        """By event."""
        with contextlib.suppress(ValueError, LookupError, TypeError):
            setup = json.loads(_SETUP.findall(self.text)[0])
            return dict.fromkeys(setup["events"], str(setup.get("program", "")))
        return {}

    def set_up(self, setup: dict[str, Any]) -> None:
        if self.text and not self.is_ours:
            raise self._unusable("Merkwerk did not write it")
        template = resources.files("merkwerk.install").joinpath("opencode.js").read_text("utf-8")
        self.text = _SETUP.sub(lambda _: f"const SETUP = {json.dumps(setup)}", template)

    def write(self, content: bytes | None) -> None:
        if content:
            files.make_folder(self.path.parent)
            files.replace(self.path, content)
        else:
            self.path.unlink()


def open_file(path: Path) -> Config:
    return Plugin(path) if path.suffix == ".js" else Config(path)


def flags_for(client: Client, env: Mapping[str, str]) -> list[str]:
    """A hook does not get the entry's environment, so its settings travel as flags."""
    flags = ["--client", client.name]
    if (harness := env.get("ECC_MEMORY_HARNESS") or client.name) != client.name:
        flags += ["--harness", harness]
    for flag, name in _FLAGS.items():
        flags += [flag, env[name]] if env.get(name) else []
    return flags


def command_line(form: Form, words: Sequence[str], platform: str = sys.platform) -> str:
    """On Windows, words that need no quotes stay bare: then any shell can run the line."""
    if platform != "win32":
        return shlex.join(words)
    words = [word.replace("\\", "/") for word in words]
    if not form.uses_powershell:
        return shlex.join(words)
    # PowerShell takes curly quotes for straight ones, and runs a quoted program only after `&`.
    quoted = [
        word
        if re.fullmatch(r"[\w./:-]+", word)
        else "'" + re.sub("['‘’‚‛]", r"\g<0>" * 2, word) + "'"
        for word in words
    ]
    return ("" if quoted[0] == words[0] else "& ") + " ".join(quoted)


def add(
    client: Client, config: Config, events: Collection[str], program: PurePath, flags: list[str]
) -> list[str]:
    """Adds these events and renews the hooks that are there. Returns all that it then has."""
    form, present = FORMS[client.name], registered(client, config)
    wanted = [event for event in form.events if event in events or event in present]
    if isinstance(config, Plugin):
        config.set_up({"program": str(program), "flags": flags, "events": wanted})
        return wanted
    if form.is_flat and "version" not in config.data:
        config.put(["version"], 1)
        config.created.append(["version"])
    for event in wanted:
        command = command_line(form, [program.as_posix(), "hook", event, *flags])
        if places := list(_places(form, config, event)):
            config.put([*places[0], "command"], command)
            continue
        entry: dict[str, Any] = {
            "command": command,
            "timeout": form.timeouts.get(event, form.timeout),
        }
        if not form.is_flat:
            matcher = {"matcher": form.matchers[event]} if event in form.matchers else {}
            entry = matcher | {"hooks": [{"type": "command"} | entry]}
        keys = ["hooks", form.events[event]]
        config.put([*keys, len(config.get(keys, list))], entry)
    return wanted


def remove(client: Client, config: Config, receipt: Receipt) -> None:
    form = FORMS[client.name]
    if isinstance(config, Plugin):
        config.text = "" if config.is_ours else config.text
        return
    for event in form.events:
        for keys in reversed(list(_places(form, config, event))):
            alone = not form.is_flat and len(config.at(keys[:-1])) == 1
            config.drop(keys[:3] if alone else keys)
    if ["version"] in receipt.containers and not any(config.get(["hooks"]).values()):
        config.drop(["version"])


def registered(client: Client, config: Config) -> dict[str, str]:
    """Each event that has our hook, with the program that it starts."""
    if isinstance(config, Plugin):
        return config.programs
    form = FORMS[client.name]
    return {
        event: _program(str(config.at(keys)["command"]))
        for event in form.events
        for keys in _places(form, config, event)
    }


def _program(command: str) -> str:
    """Empty unless the line is as `command_line` writes it, since only a shell could tell."""
    with contextlib.suppress(ValueError):
        if shlex.join(words := shlex.split(command)) == command:
            return words[0]
    return ""


def _places(form: Form, config: Config, event: str) -> Iterator[list[str | int]]:
    """The keys of each entry that runs our hook for this event."""
    keys: list[str | int] = ["hooks", form.events[event]]
    groups = config.at(keys)
    for index, group in enumerate(groups if isinstance(groups, list) else []):
        if form.is_flat and _runs(group, event):
            yield [*keys, index]
        elif not form.is_flat and isinstance(group, dict) and isinstance(group.get("hooks"), list):
            numbers = (number for number, hook in enumerate(group["hooks"]) if _runs(hook, event))
            yield from ([*keys, index, "hooks", number] for number in numbers)


def _runs(hook: object, event: str) -> bool:
    found = _OURS.search(str(hook.get("command"))) if isinstance(hook, dict) else None
    return bool(found and runs.event_named(found[1]) == event)


def installed(client: Client) -> dict[str, str]:
    """What is `registered` in the client's file as it is now. A broken file has none."""
    with contextlib.suppress(MerkwerkError, OSError):
        return registered(client, open_file(client.hooks_path)) if client.hooks_path else {}
    return {}


def was_declined(home: Path, client: Client) -> bool:
    return Path(runs.path_of(home, client.name, _DECLINED)).exists()


def decline(home: Path, client: Client) -> None:
    files.make_folder(home / runs.FOLDER)
    files.replace(Path(runs.path_of(home, client.name, _DECLINED)), b"")


def forget(home: Path, client: Client) -> None:
    """Delete what the home has noted about this client's hooks and sessions."""
    for path in (home / runs.FOLDER).glob(f"{client.name}.*"):
        files.discard(path)
    with contextlib.suppress(OSError):
        (home / runs.FOLDER).rmdir()
