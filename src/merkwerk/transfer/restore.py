"""Putting a backup in the place of the home's content, which is kept."""

import contextlib
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from merkwerk.access.carrying import carry_over
from merkwerk.errors import BadInput
from merkwerk.memory.home import Home
from merkwerk.storage import files
from merkwerk.storage.copies import copy_database, require_usable
from merkwerk.transfer import archive
from merkwerk.transfer.backup import NOT_BACKED_UP, OUTSIDE, matches, still

# These go even if the backup has none, or they would mix with it.
_STORES = ("memory.jsonl", "memory.jsonl.pending", "memory", "conversations", ".ecc", OUTSIDE)


@dataclass(frozen=True)
class Restored:
    files: int
    kept_in: Path
    outside: list[Path]
    """What came from outside the home and now waits inside it to be imported."""


def restore(home: Home, source: Path) -> Restored:
    root, database = home.settings.home, home.database
    files.make_folder(root)
    with tempfile.TemporaryDirectory(".tmp", ".restore-", root) as scratch:
        new = Path(scratch)
        count = archive.unpack(source, new)
        if any(matches(path.name, NOT_BACKED_UP) for path in new.iterdir()):
            raise BadInput(f"{source} holds files that no backup does. Nothing was changed.")
        if (new / database.path.name).exists():
            require_usable(new / database.path.name)
        kept = Path(tempfile.mkdtemp("", time.strftime("before-restore-%Y%m%d-%H%M%S-"), root))

        def swap() -> None:
            with still(home):
                _swap(root, new, kept, database.path.name)

        database.run(swap)
    home.index.vectors.renew()
    return Restored(count, kept, sorted((root / OUTSIDE).glob("*")))


def _swap(root: Path, new: Path, kept: Path, database: str) -> None:
    """Whole entries of the home move, so nothing is ever written through a symlink."""
    names = {*_STORES, *(path.name for path in new.iterdir())}
    with contextlib.ExitStack() as rollback:
        for name in sorted(name for name in names if not name.startswith(database)):
            for old, target in ((root / name, kept / name), (new / name, root / name)):
                if old.exists() or old.is_symlink():
                    old.rename(target)
                    rollback.callback(target.rename, old)
        files.sync_folder(root)
        # Copied rather than moved, since servers may have it open.
        copy_database(root / database, kept / database)
        if (new / database).exists():
            carry_over(kept / database, new / database)
            copy_database(new / database, root / database)
        rollback.pop_all()
