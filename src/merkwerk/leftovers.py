"""The check that ends a purge: a look at every byte of the files that may have held the text."""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from merkwerk.erasing import Needle
from merkwerk.storage import files

_CHUNK_BYTES = 4 * 1024 * 1024
# A character takes up to 12 bytes as a JSON escape, and twice that in UTF-16.
_MOST_BYTES_PER_CHARACTER = 24
# A database's pages are mostly zeros, which are slow to read as text.
# Even counts keep UTF-16 aligned.
_FEWER_ZEROS = bytes(256), bytes(4)


def leftovers(paths: Iterable[Path], apart: Path, needle: Needle) -> list[str]:
    """A line for each file that still holds the text.

    The scan has its own process: closing a database's file drops all of a process's locks on it.
    """
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
    request = json.dumps([needle.text, [str(path) for path in paths], str(apart)]).encode()
    done = subprocess.run(command, input=request, capture_output=True, check=False)
    if done.returncode:
        return ["The scan that checks the result failed, so the text may be left anywhere."]
    return list(json.loads(done.stdout))


def main() -> None:
    text, paths, apart = json.load(sys.stdin)
    json.dump(_scan(map(Path, paths), Path(apart), Needle(text)), sys.stdout)


def _scan(roots: Iterable[Path], apart: Path, needle: Needle) -> list[str]:
    left: list[str] = []

    def unreadable(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            left.append(f"{error.filename} could not be checked: {error.strerror}.")

    found: dict[Path, bool] = {}
    for root in roots:
        try:
            for path in [root] if root.is_file() else files.files_under(root, unreadable):
                if not path.parent.parent.is_relative_to(apart):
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
    # An index holds only decoded text, and is too large to read in six more ways for nothing.
    is_utf8 = path.name in ("index.db", "index.db-wal")
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            data = (tail + chunk).replace(*_FEWER_ZEROS)
            if needle.in_text(data.decode(errors="replace")) if is_utf8 else needle.in_bytes(data):
                return True
            tail = chunk[-overlap:]
    return False
