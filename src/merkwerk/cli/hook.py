"""`merkwerk hook`. It runs before every prompt, so it goes around Typer, which is slow to import.

Whatever happens it exits 0: with 2, Claude Code would block the user's prompt.
"""

import argparse
import json
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from merkwerk.caller import Caller, slugified
from merkwerk.projects import find_project
from merkwerk.settings import Settings

_SUMMARY = "Answer a Claude Code hook: SessionStart or UserPromptSubmit."
_GIVE_UP_SECONDS = 5
_EVENTS = {"sessionstart": "SessionStart", "userpromptsubmit": "UserPromptSubmit"}


def run_hook(arguments: Sequence[str]) -> None:
    watchdog = threading.Timer(_GIVE_UP_SECONDS, os._exit, [0])
    watchdog.daemon = True
    watchdog.start()
    try:
        _answer(_parser().parse_args(arguments))
    except SystemExit:
        pass  # argparse has said why
    except Exception as error:  # noqa: BLE001
        print(f"merkwerk hook: {error}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("merkwerk hook", description=_SUMMARY)
    parser.add_argument("event")
    parser.add_argument("--client", default="claude-code", help="whose handoffs to show")
    parser.add_argument("--home", help="in place of MERKWERK_HOME")
    parser.add_argument("--graph", help="in place of MEMORY_FILE_PATH")
    parser.add_argument("--model", help="in place of MERKWERK_MODEL")
    return parser


def _answer(options: argparse.Namespace) -> None:
    from merkwerk.install.hooks import context_for
    from merkwerk.memory import Memory
    from merkwerk.memory.home import Home

    payload = json.loads(sys.stdin.buffer.read() or b"{}")
    env = {**os.environ, **({"MERKWERK_MODEL": options.model} if options.model else {})}
    settings = Settings.load(env, home=options.home, graph=options.graph)
    project = find_project(settings, Path(payload.get("cwd") or "."))
    folder = project.folder if project else None
    harness = slugified(options.client)
    caller = Caller(harness, project=folder, harness=harness, user_scope=True)
    # Not closed: that could start a long checkpoint, which a server will do anyway.
    memory = Memory.of(Home(settings), caller)
    event = _EVENTS.get(options.event.lower().replace("-", "").replace("_", ""), options.event)
    if context := context_for(memory, event, payload):
        output = {"hookEventName": event, "additionalContext": context}
        print(json.dumps({"hookSpecificOutput": output}), flush=True)
