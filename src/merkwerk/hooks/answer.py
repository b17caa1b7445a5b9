"""Answering one run of `merkwerk hook`, in that process or in the resident."""

import argparse
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from merkwerk.caller import Caller, slugified
from merkwerk.errors import BadInput
from merkwerk.hooks.context import context_for
from merkwerk.memory import Memory
from merkwerk.memory.homes import Homes
from merkwerk.projects import find_project
from merkwerk.settings import Settings
from merkwerk.stores import background

_EVENTS = {"sessionstart": "SessionStart", "userpromptsubmit": "UserPromptSubmit"}


@dataclass(frozen=True)
class Answer:
    output: str = ""
    later: Callable[[], None] | None = None
    """Work that the client need not wait for. It may be killed at any point."""


def answer(
    arguments: Sequence[str], sent: bytes, env: Mapping[str, str], cwd: Path, homes: Homes
) -> Answer:
    """`env` and `cwd` are those of the hook's process, which may not be this one."""
    options = _parser().parse_args(arguments)
    payload = json.loads(sent or b"{}")
    env = {**env, **({"MERKWERK_MODEL": options.model} if options.model else {})}
    settings = Settings.load(env, home=options.home, graph=options.graph, cwd=cwd)
    project = find_project(settings, cwd / (payload.get("cwd") or "."), env)
    folder = project.folder if project else None
    harness = slugified(options.client)
    caller = Caller(harness, project=folder, harness=harness, user_scope=True)
    event = _EVENTS.get(options.event.lower().replace("-", "").replace("_", ""), options.event)
    with homes.borrowed(settings) as home:
        home.stores.background.patience = background.HOOK_PATIENCE_SECONDS
        context = context_for(Memory.of(home, caller), event, payload)
    output = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": context}}
    return Answer(json.dumps(output) if context else "")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(message)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("merkwerk hook", add_help=False)
    parser.add_argument("event")
    parser.add_argument("--client", default="claude-code")
    for name in ("--home", "--graph", "--model"):
        parser.add_argument(name)
    return parser
