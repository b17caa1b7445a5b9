"""The command line. Commands import the library when they run, so that `--help` stays quick."""

import io
import logging
import os
import sys

import typer

from merkwerk.cli.app import app
from merkwerk.cli.output import harmless
from merkwerk.errors import MerkwerkError


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows pipe would get the local code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="merkwerk: %(message)s", level=logging.WARNING)
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="merkwerk", standalone_mode=False)
    except MerkwerkError as error:
        _fail(str(error))
    except typer.TyperException as error:
        _fail(error.format_message())
    except (typer.Abort, KeyboardInterrupt):
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    else:
        sys.exit(status)


def _fail(reason: str) -> None:
    sys.exit(f"Error: {harmless(' '.join(reason.splitlines()))}")
