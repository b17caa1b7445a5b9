"""A whole home, with its index, as a stream of parts."""

import contextlib
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from merkwerk.memory.home import Home
from merkwerk.storage import files
from merkwerk.transfer.archive import inside
from merkwerk.transfer.home_copy import matches

_PART_BYTES = 4 * 1024 * 1024
_LEFT_OUT = ("*.lock", ".*.tmp", "*.db", "*.db-wal", "*.db-shm", "*.db.corrupt-*", ".change")


@contextlib.contextmanager
def scratch_beside(home: Home) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(
        dir=home.settings.home.parent, ignore_cleanup_errors=True
    ) as name:
        yield Path(name)


def freeze(home: Home, folder: Path) -> None:
    """Inside an operation, copy it to where later writes do not reach."""
    root = home.settings.home
    home.flush()
    for path in files.files_under(root):
        if not matches(path.name, _LEFT_OUT):
            files.make_folder((copy := folder / path.relative_to(root)).parent)
            shutil.copy2(path, copy)
    for database in (home.journal.database, home.database, home.conversations.database):
        if database.path.exists():
            files.make_folder((copy := folder / database.path.relative_to(root)).parent)
            database.copy_to(copy)


def pack(folder: Path) -> Iterator[bytes]:
    """Each part is a line of JSON that lists its pieces of files, and then those, compressed."""
    pieces, data = list[tuple[str, int, int]](), bytearray()
    for path in sorted(files.files_under(folder)):
        name, modified = path.relative_to(folder).as_posix(), path.stat().st_mtime_ns
        with path.open("rb") as file:
            while True:
                data += (piece := file.read(_PART_BYTES - len(data)))
                pieces.append((name, len(piece), modified))
                if len(data) < _PART_BYTES:
                    break
                yield zlib.compress(json.dumps(pieces).encode() + b"\n" + data, 1)
                pieces, data = [], bytearray()
    yield zlib.compress(json.dumps(pieces).encode() + b"\n" + data, 1)


def unpack(parts: Iterable[bytes], folder: Path) -> None:
    """Into an empty folder. A note without frontmatter has its file's date, so dates are kept."""
    for part in parts:
        listing, _, data = zlib.decompress(part).partition(b"\n")
        rest = memoryview(data)
        for name, size, modified in json.loads(listing):
            files.make_folder((path := folder / inside(name)).parent)
            with path.open("ab") as file:
                file.write(rest[:size])
            os.utime(path, ns=(modified, modified))
            rest = rest[size:]
