"""The command line. Commands import the library when they run, so that `--help` stays quick."""

import io
import os
import sys


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows pipe would get the local code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    command, arguments = sys.argv[1:2], sys.argv[2:]
    # These two go around Typer, which is slow to import.
    if {"-h", "--help"}.isdisjoint(arguments):
        if command == ["hook"]:
            from merkwerk.cli.hook import run_hook

            run_hook(arguments)
        if command == ["stdio"] and _is_relayed(arguments):
            os._exit(0)
    prepare()
    from merkwerk.cli.app import run

    run(sys.argv[1:] or ["--help"])


def prepare() -> None:
    """Set up logging and the garbage collector, which a thin client has no need of."""
    import atexit
    import gc
    import logging

    # Imports and indexing make many objects and hardly any cycles. By default the collector
    # walks them again and again, and once more at exit.
    gc.set_threshold(100_000, 5, 5)
    atexit.register(gc.freeze)
    logging.basicConfig(format="merkwerk: %(message)s", level=logging.WARNING)


def _is_relayed(arguments: list[str]) -> bool:
    from merkwerk.resident.address import is_wanted
    from merkwerk.resident.relay import relay_stdio

    return is_wanted(os.environ) and relay_stdio(arguments)
