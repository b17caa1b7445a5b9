"""All commands, in the order in which `--help` lists them."""

from typing import Annotated

import typer

from merkwerk.cli import core, notes, purge, serving, upkeep
from merkwerk.version import __version__

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(serving.commands)
app.add_typer(core.commands)
app.add_typer(purge.commands)
app.add_typer(notes.commands, name="notes")
app.add_typer(upkeep.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"merkwerk {__version__}")
        raise typer.Exit


@app.callback()
def merkwerk(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """One memory for all of your AI assistants, in plain files that you own."""
