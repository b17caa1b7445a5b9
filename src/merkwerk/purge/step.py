"""One part of a purge. It may fail without stopping the others."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from merkwerk.purge.report import Finding


@dataclass(frozen=True)
class Step:
    paths: list[Path]
    """The files and folders to scan afterwards."""
    find: Callable[[], Iterable[Finding]]
    erase: Callable[[], None]
