"""`merkwerk hook`. It runs before every prompt, so it goes around Typer, which is slow to import.

Whatever happens it exits 0: with 2, Claude Code would block the user's prompt.
"""

import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

_GIVE_UP_SECONDS = 5


def run_hook(arguments: Sequence[str]) -> None:
    watchdog = threading.Timer(_GIVE_UP_SECONDS, os._exit, [0])
    watchdog.daemon = True
    watchdog.start()
    try:
        from merkwerk.hooks.answer import answer
        from merkwerk.memory.homes import Homes

        answered = answer(arguments, sys.stdin.buffer.read(), os.environ, Path.cwd(), Homes())
        if answered.output:
            print(answered.output, flush=True)
        if answered.later:
            answered.later()
    except Exception as error:  # noqa: BLE001
        print(f"merkwerk hook: {error}", file=sys.stderr)
