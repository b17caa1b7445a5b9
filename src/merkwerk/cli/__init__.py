"""The command line. Commands import the library when they run, so that `--help` stays quick."""

import io
import logging
import sys


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows pipe would get the local code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="merkwerk: %(message)s", level=logging.WARNING)
    if sys.argv[1:2] == ["hook"]:
        from merkwerk.cli.hook import run_hook

        run_hook(sys.argv[2:])
    else:
        from merkwerk.cli.app import run

        run(sys.argv[1:] or ["--help"])
