"""The check at the end: reading every byte that is left."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from merkwerk.purge.needle import Needle

_CHUNK_BYTES = 4 * 1024 * 1024
# A character takes up to 12 bytes as a JSON escape, and twice that in UTF-16.
_MOST_BYTES_PER_CHARACTER = 24


def files_under(root: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """Regular files, never through a symlink and never git's own."""
    for folder, folders, names in os.walk(root, onerror=on_error):
        folders[:] = sorted(name for name in folders if name != ".git")
        for path in (Path(folder, name) for name in sorted(names)):
            if not os.path.islink(path) and os.path.isfile(path):  # noqa: PTH113, PTH114 - never raise
                yield path


def leftovers(paths: Iterable[Path], needle: Needle) -> list[str]:
    """In a process of its own: closing a database's file drops all of a process's locks on it."""
    done = subprocess.run(
        [sys.executable, "-P", "-c", f"from {__name__} import main; main()"],
        input=json.dumps([needle.text, [str(path) for path in paths]]).encode(),
        capture_output=True,
        check=False,
    )
    if done.returncode:
        return ["The scan that checks the result failed, so the text may be left anywhere."]
    return list(json.loads(done.stdout))


def main() -> None:
    text, paths = json.load(sys.stdin)
    json.dump(_scan(map(Path, paths), Needle(text)), sys.stdout)


def _scan(roots: Iterable[Path], needle: Needle) -> list[str]:
    left: list[str] = []

    def unreadable(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            left.append(f"{error.filename} could not be checked: {error.strerror}.")

    found: dict[Path, bool] = {}
    for root in roots:
        try:
            for path in [root] if root.is_file() else files_under(root, unreadable):
                found[path.resolve()] = needle.in_text(str(path.relative_to(root)))
        except OSError as error:
            unreadable(error)
    for path, in_name in found.items():
        try:
            if in_name or _holds(path, needle):
                left.append(f"{path} still holds the text.")
        except OSError as error:
            unreadable(error)
    return left


def _holds(path: Path, needle: Needle) -> bool:
    overlap, tail = len(needle.text) * _MOST_BYTES_PER_CHARACTER, b""
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            if needle.in_bytes(tail + chunk):
                return True
            tail = chunk[-overlap:]
    return False
