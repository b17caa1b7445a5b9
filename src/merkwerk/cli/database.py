"""The commands that move a server's home into PostgreSQL and out again."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from merkwerk.cli.options import Json
from merkwerk.cli.output import report
from merkwerk.errors import BadSetting
from merkwerk.settings import Settings
from merkwerk.text import counted

if TYPE_CHECKING:
    from merkwerk.replicas.replica import Replica

commands = Typer(help="Move a server's memory into the database of its replicas, and out again.")


@commands.command()
def load(
    folder: Annotated[
        Path | None,
        Argument(exists=True, file_okay=False, help="The home, if not MERKWERK_HOME."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Copy a home, with its spaces, tokens and history, into an empty database."""
    from merkwerk.replicas import moving

    source = replace(Settings.load(os.environ, home=folder), database_url=None)
    done = moving.load(_replica(), source)
    counts = f"{counted(done.spaces, 'other space')} and {counted(done.tokens, 'token')}"
    lines = [f"Left out: {line}" for line in done.left_out]
    data = {"spaces": done.spaces, "tokens": done.tokens, "leftOut": done.left_out}
    report(data, [], as_json, *lines, f"Loaded {source.home}, with {counts}. Its files stay.")


@commands.command()
def dump(folder: Annotated[Path, Argument(help="A new folder.")], as_json: Json = False) -> None:
    """Write all that the database holds as a plain home. Replicas may keep running."""
    from merkwerk.replicas import moving

    spaces = moving.dump(_replica(), folder := folder.expanduser().absolute())
    line = (
        f"Wrote the memory and {counted(spaces, 'other space')}. Use it as MERKWERK_HOME={folder}"
    )
    report({"folder": str(folder), "spaces": spaces}, [], as_json, line)


def _replica() -> "Replica":
    from merkwerk.replicas.operator import replica_of

    if not (settings := Settings.load()).database_url:
        raise BadSetting("Set MERKWERK_DATABASE_URL to postgresql://user:password@host/name.")
    return replica_of(settings)
