"""Registering the hooks in Claude Code's settings.json."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from merkwerk.install.config import Config

EVENTS = ("SessionStart", "UserPromptSubmit")
TIMEOUT_SECONDS = 10
_FLAGS = {"--home": "MERKWERK_HOME", "--graph": "MEMORY_FILE_PATH", "--model": "MERKWERK_MODEL"}
_OURS = re.compile(r"""(?:^|[/\\])merkwerk(?:\.exe)?['"]? hook """, re.IGNORECASE)


def add(config: Config, program: Path, client: str, env: Mapping[str, str]) -> None:
    """A hook does not get the entry's environment, so its settings travel as flags."""
    flags = [word for flag, name in _FLAGS.items() if env.get(name) for word in (flag, env[name])]
    for event in EVENTS:
        # POSIX quoting on Windows too, where Claude Code runs hooks in Git Bash.
        command = shlex.join([program.as_posix(), "hook", event, "--client", client, *flags])
        if places := _places(config, event):
            group, number = places[0]
            config.put(["hooks", event, group, "hooks", number, "command"], command)
        else:
            hook = {"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}
            groups = config.get(["hooks", event], list)
            config.put(["hooks", event, len(groups)], {"hooks": [hook]})


def remove(config: Config) -> None:
    for event in EVENTS:
        for group, number in reversed(_places(config, event)):
            alone = len(config.get(["hooks", event], list)[group]["hooks"]) == 1
            keys: list[str | int] = ["hooks", event, group]
            config.drop(keys if alone else [*keys, "hooks", number])


def _places(config: Config, event: str) -> list[tuple[int, int]]:
    return [
        (index, number)
        for index, group in enumerate(config.get(["hooks", event], list))
        if isinstance(group, dict) and isinstance(group.get("hooks"), list)
        for number, hook in enumerate(group["hooks"])
        if isinstance(hook, dict) and _OURS.search(str(hook.get("command")))
    ]
