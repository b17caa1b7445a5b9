"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from merkwerk.caller import TOOLSETS

Tools = Annotated[
    str | None,
    Option("--tools", metavar="LIST", help=f"Toolsets to offer, of: {','.join(TOOLSETS)}."),
]
Audience = Annotated[
    str,
    Option("--audience", metavar="private|shared", help="A shared audience gets nothing personal."),
]
ReadOnly = Annotated[bool, Option("--read-only", help="Allow no change.")]
Project = Annotated[
    Path | None,
    Option("--project", exists=True, file_okay=False, help="The project whose notes to use."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
