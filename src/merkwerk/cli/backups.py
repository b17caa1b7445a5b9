"""`merkwerk backup` and `merkwerk restore`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from merkwerk.cli.opening import open_memory
from merkwerk.cli.output import say
from merkwerk.text import counted

commands = Typer()


@commands.command()
def backup(
    target: Annotated[
        Path, Argument(metavar="PATH", help="A new file, or a folder to put it in.")
    ] = Path(),
) -> None:
    """Write the whole home as one archive. Servers may keep running."""
    from merkwerk.transfer.backup import back_up

    target = target.expanduser().absolute()
    if target.is_dir():
        target /= time.strftime("merkwerk-%Y%m%d-%H%M%S.zip")
    with open_memory() as memory:
        count = back_up(memory.home, target)
    say(
        f"Backed up {counted(count, 'file')} to {target}",
        "It holds your memories and tokens, so keep it private.",
    )


@commands.command()
def restore(
    source: Annotated[Path, Argument(metavar="ARCHIVE", exists=True, dir_okay=False)],
) -> None:
    """Verify a backup and put it in place. What was there is kept."""
    from merkwerk.transfer.backup import restore as restore_from

    with open_memory() as memory:
        done = restore_from(memory.home, source)
    say(f"Restored {counted(done.files, 'file')}. What was there is in {done.kept_in}")
    for path in done.outside:
        scope = " --scope user" if path.is_dir() else ""
        if path.suffix != ".pending":
            say(f"This lived outside the home. If it is lost there: merkwerk import {path}{scope}")
