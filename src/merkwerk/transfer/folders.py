"""Walking a folder that is to be imported."""

import os
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from merkwerk.items import timestamp
from merkwerk.storage.decoding import decode
from merkwerk.transfer.incoming import Report

MARKDOWN = (".md", ".markdown")
MOST_TEXT_BYTES = 16 << 20
_LITTER = (".DS_Store", ".gitignore")


def modified(path: Path) -> str:
    return timestamp(datetime.fromtimestamp(max(0, path.stat().st_mtime), UTC))


def texts_below(
    root: Path, report: Report, without: Collection[Path] = ()
) -> Iterator[tuple[str, str, str]]:
    """Each Markdown file's relative name, text and date. What else is there gets reported."""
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
            elif (text := text_of(path, name, report)) is not None:
                yield name, text, modified(path)


def report_rest(root: Path, taken: Collection[Path], report: Report, reason: str) -> None:
    """Name what stands in the root beside the files and folders that were taken."""
    above = {parent for path in taken for parent in path.parents if parent.is_relative_to(root)}
    beside = {path for folder in above.difference(taken) for path in folder.iterdir()}
    for path in sorted(beside.difference(above, taken)):
        if path.name not in _LITTER:
            report.skip(path.relative_to(root).as_posix(), reason)


def text_of(path: Path, name: str, report: Report) -> str | None:
    try:
        if path.stat().st_size > MOST_TEXT_BYTES:
            report.skip(name, f"It is larger than {MOST_TEXT_BYTES >> 20} MiB.")
        elif "\0" in (text := decode(path.read_bytes())):
            report.skip(name, "It is not text.")
        else:
            return text
    except OSError as error:
        report.skip(name, f"It cannot be read: {error.strerror}.")
    return None
