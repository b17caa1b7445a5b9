"""Who is asking. The library filters every read and checks every write against this."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from merkwerk.errors import BadSetting, NotAllowed

Audience = Literal["private", "shared"]
TOOLSETS = ("graph",)
DEFAULT_TOOLSETS = frozenset({"graph"})


def parse_audience(text: str) -> Audience:
    if text == "private":
        return "private"
    if text == "shared":
        return "shared"
    raise BadSetting(f"--audience must be 'private' or 'shared', not {text!r}.")


def parse_toolsets(text: str) -> frozenset[str]:
    names = frozenset(text.replace(",", " ").split())
    if not names or not names.issubset(TOOLSETS):
        raise BadSetting(f"--tools takes some of {','.join(TOOLSETS)}, not {text!r}.")
    return names


@dataclass(frozen=True)
class Caller:
    name: str
    """The author of this caller's changes in history."""
    audience: Audience = "private"
    read_only: bool = False
    project: Path | None = None
    toolsets: frozenset[str] = DEFAULT_TOOLSETS

    def __post_init__(self) -> None:
        parse_audience(self.audience)

    def require_write(self) -> None:
        if self.read_only:
            raise NotAllowed("This connection is read-only, so nothing was changed.")
