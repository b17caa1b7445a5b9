"""All commands, in the order in which `--help` lists them."""

import json
import os
import sys
from typing import Annotated

import typer
from typer import Option

from merkwerk.cli import (
    conversations,
    core,
    database,
    install,
    notes,
    projects,
    purge,
    resident,
    serving,
    spaces,
    sync,
    tokens,
    transfer,
    upkeep,
)
from merkwerk.cli.output import harmless
from merkwerk.errors import BadInput, MerkwerkError, StorageError
from merkwerk.version import __version__

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(install.commands)
app.add_typer(serving.commands)
app.add_typer(core.commands)
app.add_typer(notes.commands, name="notes")
app.add_typer(projects.commands, name="project")
app.add_typer(conversations.commands, name="conversations")
app.add_typer(transfer.commands)
app.add_typer(tokens.commands, name="token")
app.add_typer(spaces.person_commands, name="person")
app.add_typer(spaces.space_commands, name="space")
app.add_typer(sync.commands, name="sync")
app.add_typer(database.commands, name="database")
app.add_typer(resident.commands, name="resident")
app.add_typer(upkeep.commands)
app.add_typer(purge.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"merkwerk {__version__}")
        raise typer.Exit


@app.callback()
def merkwerk(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
    json_errors: Annotated[
        bool, Option("--json-errors", help="Print a failure as JSON with its code.")
    ] = False,
) -> None:
    """One memory for all of your AI assistants, in plain files that you own."""


@app.command()
def hook(event: str) -> None:
    """Answer a client's hook, such as SessionStart, UserPromptSubmit or Stop."""
    from merkwerk.cli.hook import run_hook

    run_hook([event])


def run(arguments: list[str]) -> None:
    """Every error becomes one line on stderr and exit code 1."""

    def fail(reason: str, code: str) -> None:
        line = harmless(" ".join(reason.splitlines()))
        as_json = arguments[:1] == ["--json-errors"]
        sys.exit(json.dumps({"code": code, "message": line}) if as_json else f"Error: {line}")

    try:
        status = app(arguments, prog_name="merkwerk", standalone_mode=False)
    except MerkwerkError as error:
        fail(str(error), error.code)
    except typer.TyperException as error:
        fail(error.format_message(), BadInput.code)
    except (typer.Abort, KeyboardInterrupt):
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        reason = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
        fail(reason, StorageError.code)
    else:
        sys.exit(status)
