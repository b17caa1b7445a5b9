"""`merkwerk hook`, as a thin client if it can be. It runs before every prompt.

Whatever happens it exits 0: with 2, Claude Code would block the user's prompt.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Sequence

from merkwerk.hooks import runs
from merkwerk.resident.address import home_of, is_wanted
from merkwerk.resident.link import DONE, INPUT
from merkwerk.resident.reaching import Request, do_errand

_GIVE_UP_SECONDS = 5
# These leave the time to do without the resident.
_TO_ANSWER_SECONDS = 1
_TO_START_SECONDS = 2


def run_hook(arguments: Sequence[str]) -> None:
    """Answer and end the process at once, or the prompt would wait for the model to unload."""

    def give_up() -> None:
        runs.note_late(arguments, os.environ)
        os._exit(0)

    try:
        threading.Timer(_GIVE_UP_SECONDS, give_up).start()
        sent = sys.stdin.buffer.read()
        try:
            os.getcwd()  # noqa: PTH109 - pathlib takes too long to import
        except OSError:  # it was deleted, and the client names the project's folder itself
            os.chdir(os.path.expanduser("~"))  # noqa: PTH111
        if not (is_wanted(os.environ) and _ask_the_resident(arguments, sent)):
            _answer_here(arguments, sent)
    except Exception as error:  # noqa: BLE001
        print(f"merkwerk hook: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(0)


def _ask_the_resident(arguments: Sequence[str], sent: bytes) -> bool:
    """Returns False if there is no resident, or if it ended before it answered."""
    with contextlib.suppress(OSError):
        home = home_of(os.environ, runs.skim(arguments)[1].get("--home"))
        if link := Request("hook", arguments, home).reach(_TO_ANSWER_SECONDS, _TO_START_SECONDS):
            link.send(INPUT, sent)
            while (frame := link.receive())[0] != DONE:
                do_errand(link, *frame)
            _print(frame[1].decode())
            return True
    return False


def _answer_here(arguments: Sequence[str], sent: bytes) -> None:
    from pathlib import Path

    from merkwerk.cli import prepare

    prepare()
    from merkwerk.hooks.answer import answer
    from merkwerk.memory.homes import Homes

    answered = answer(arguments, sent, os.environ, Path.cwd(), Homes())
    _print(answered.output)
    if answered.later:
        answered.later()


def _print(output: str) -> None:
    if output:
        with contextlib.suppress(OSError):  # the client has stopped waiting
            print(output, flush=True)
