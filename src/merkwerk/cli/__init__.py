"""The command line. Commands import the library when they run, so that `--help` stays quick."""

import atexit
import contextlib
import gc
import io
import logging
import os
import sys


def main() -> None:
    # Imports and indexing make many objects and hardly any cycles. By default the collector
    # walks them again and again, and once more at exit.
    gc.set_threshold(100_000, 5, 5)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows pipe would get the local code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="merkwerk: %(message)s", level=logging.WARNING)
    if sys.argv[1:2] == ["hook"]:
        from merkwerk.cli.hook import run_hook

        run_hook(sys.argv[2:])
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(0)  # the user's prompt would wait for the model to be unloaded
    else:
        from merkwerk.cli.app import run

        run(sys.argv[1:] or ["--help"])
