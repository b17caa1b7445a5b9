"""Walking a folder that is to be imported."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from merkwerk.items import timestamp
from merkwerk.storage.decoding import decode
from merkwerk.transfer.incoming import Report

MARKDOWN = (".md", ".markdown")
MOST_TEXT_BYTES = 16 << 20
_LITTER = (".DS_Store", ".gitignore")


@dataclass(frozen=True)
class Page:
    name: str
    """Its path with forward slashes."""
    text: str
    modified: str
    title: str = ""
    """For a text whose name is not the user's own."""
    summary: str = ""
    """What the source says about it elsewhere, as in an index."""


def pages_below(root: Path, report: Report, without: Collection[Path] = ()) -> Iterator[Page]:
    """Yield the Markdown files below a folder, and report all else as skipped."""
    folders = [root]
    while folders:
        folder = folders.pop()
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            report.skip(os.path.relpath(folder, root), f"It cannot be read: {error.strerror}.")
            continue
        for path in entries:
            name = path.relative_to(root).as_posix()
            if path.name in _LITTER or path in without:
                continue
            if path.name.startswith("."):
                report.skip(name, "Its name starts with a dot.")
            elif path.is_symlink():
                report.skip(name, "Symlinks are not followed.")
            elif path.name == "node_modules":
                report.skip(name, "It holds installed packages.")
            elif path.is_dir():
                folders.append(path)
            elif path.suffix.lower() not in MARKDOWN or not path.is_file():
                report.skip(name, "It is not Markdown.")
            elif page := page_of(path, name, report):
                yield page


def report_rest(root: Path, taken: Collection[Path], report: Report, reason: str) -> None:
    """Name what stands in the root beside the files and folders that were taken."""
    above = {parent for path in taken for parent in path.parents if parent.is_relative_to(root)}
    beside = {path for folder in above.difference(taken) for path in folder.iterdir()}
    for path in sorted(beside.difference(above, taken)):
        if path.name not in _LITTER:
            report.skip(path.relative_to(root).as_posix(), reason)


def page_of(path: Path, name: str, report: Report) -> Page | None:
    try:
        if path.stat().st_size > MOST_TEXT_BYTES:
            report.skip(name, f"It is larger than {MOST_TEXT_BYTES >> 20} MiB.")
        elif "\0" in (text := decode(path.read_bytes())):
            report.skip(name, "It is not text.")
        else:
            modified = datetime.fromtimestamp(max(0, path.stat().st_mtime), UTC)
            return Page(name, text, timestamp(modified))
    except OSError as error:
        report.skip(name, f"It cannot be read: {error.strerror}.")
    return None
