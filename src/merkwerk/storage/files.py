"""Writing files so that a crash leaves the old or the new content, and noticing changes."""

import contextlib
import glob
import hashlib
import os
import secrets
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from merkwerk.errors import StorageError

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
_BINARY = getattr(os, "O_BINARY", 0)
_SECOND_NS = 1_000_000_000
# Editors save in several steps. A file counts as saved once it has rested this long.
_REST_SECONDS = 0.02
_REST_IF_CUT_OFF_SECONDS = 0.25
_MOST_WAIT_SECONDS = 5.0


_syncs = True


def stop_syncing() -> None:
    """Turn off fsync, in a process that writes only caches that no later process reads."""
    global _syncs
    _syncs = False


def is_syncing() -> bool:
    return _syncs


def _sync(descriptor: int) -> None:
    if _syncs:
        os.fsync(descriptor)


class Signature(NamedTuple):
    """Changes whenever the file does, once the file is `settled`. All zeros for a missing file."""

    size: int = 0
    modified_ns: int = 0
    changed_ns: int = 0
    inode: int = 0

    @classmethod
    def of(cls, path: Path | str) -> "Signature":
        try:
            return cls.from_stat(os.stat(path))  # noqa: PTH116 - on every call's path
        except (FileNotFoundError, NotADirectoryError):
            return cls()

    @classmethod
    def from_stat(cls, status: os.stat_result) -> "Signature":
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    @property
    def exists(self) -> bool:
        return any(self)

    @property
    def age_seconds(self) -> float:
        return abs(time.time_ns() - self.modified_ns) / _SECOND_NS

    @property
    def settled(self) -> bool:
        """False while a second write could still land in the same tick of the file clock."""
        whole_seconds = self.modified_ns % _SECOND_NS == 0
        return self.age_seconds > (2.0 if whole_seconds else 0.02)

    def __str__(self) -> str:
        return f"{self.size}:{self.modified_ns}:{self.changed_ns}:{self.inode}"


def place_of(path: Path, home: Path) -> str:
    """How the database names a file. Relative inside the home, so that a home can be moved."""
    home = home.resolve()
    place = (path.relative_to(home) if path.is_relative_to(home) else path).as_posix()
    return place.encode(errors="backslashreplace").decode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def explained(error: OSError) -> StorageError:
    where = f"{error.filename}: " if error.filename else ""
    return StorageError(f"{where}{error.strerror or error}.")


def content(path: Path) -> bytes | None:
    """The file's bytes, or None if it is missing."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def read_bytes(path: Path) -> bytes:
    return content(path) or b""


def read_when_saved(
    path: Path, expected: str | None, looks_whole: Callable[[bytes], bool]
) -> tuple[bytes | None, Signature]:
    """The content, once whoever is writing it has finished. The expected digest needs no wait."""
    started = time.monotonic()
    while True:
        signature, data = Signature.of(path), content(path)
        waited = time.monotonic() - started
        if Signature.of(path) == signature:
            rested = max(waited, signature.age_seconds) if signature.exists else waited
            rest = _REST_SECONDS if looks_whole(data or b"") else _REST_IF_CUT_OFF_SECONDS
            if rested >= rest or waited > _MOST_WAIT_SECONDS or digest(data or b"") == expected:
                return data, signature
        elif waited > _MOST_WAIT_SECONDS:
            raise StorageError(f"Another program keeps writing {path}. Try again.")
        time.sleep(_REST_SECONDS / 2)


def files_under(root: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """Regular files, never through a symlink and never git's own."""
    for folder, folders, names in os.walk(root, onerror=on_error):
        folders[:] = sorted(name for name in folders if name != ".git")
        for path in (Path(folder, name) for name in sorted(names)):
            if not os.path.islink(path) and os.path.isfile(path):  # noqa: PTH113, PTH114 - never raise
                yield path


def make_folder(path: Path) -> None:
    """Make the folder and its missing parents, each for the owner only."""
    if not path.is_dir():
        if path.parent != path:  # on Windows, the drive itself may be missing
            make_folder(path.parent)
        path.mkdir(PRIVATE_FOLDER, exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    # Windows cannot open a folder, and some network file systems refuse to sync one.
    with contextlib.suppress(OSError), _opened(path, os.O_RDONLY) as descriptor:
        _sync(descriptor)


def is_writable(path: Path) -> bool:
    """Whether the file may be changed. Root honours a file that was marked read-only, too."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def write_temporary(target: Path, data: bytes, like: Path | None = None) -> Path:
    """A synced, dot-named file beside the target, with the mode and owner of `like` or of it."""
    path = temporary_name(target)
    try:
        with _opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
            _copy_permissions(like or target, path)
            _write_synced(descriptor, data)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return path


def temporaries(target: Path) -> list[Path]:
    """What `write_temporary` made for this target, for instance in a process that was killed."""
    return list(target.parent.glob(f".{glob.escape(target.name)}.{'?' * 12}.tmp"))


def rename(temporary: Path, target: Path) -> None:
    # Windows refuses while a virus scanner or another reader has the target open.
    for pause_seconds in (0.01, 0.05, 0.2, 0.5) if os.name == "nt" else ():
        try:
            temporary.replace(target)
            return
        except PermissionError:
            time.sleep(pause_seconds)
    temporary.replace(target)
    sync_folder(target.parent)


def replace(target: Path, data: bytes, like: Path | None = None) -> None:
    temporary = write_temporary(target, data, like)
    try:
        rename(temporary, target)
    finally:
        discard(temporary)


def discard(temporary: Path) -> None:
    """Tidying up must not turn a write that has happened into an error."""
    with contextlib.suppress(OSError):
        temporary.unlink()


def overwrite(target: Path, data: bytes) -> None:
    """Rewrite in place. Not atomic: keep a synced copy until this returns."""
    with _opened(target, os.O_WRONLY) as descriptor:
        os.ftruncate(descriptor, len(data))
        _write_synced(descriptor, data)


def append_lines(path: Path, lines: bytes, like: Path) -> None:
    """Append durably, on a fresh line. A failure leaves the file as it was."""
    with _opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
        size = os.fstat(descriptor).st_size
        if size:
            os.lseek(descriptor, size - 1, os.SEEK_SET)
            if os.read(descriptor, 1) != b"\n":
                lines = b"\n" + lines
        else:
            _copy_permissions(like, path)
            sync_folder(path.parent)
        try:
            _write_synced(descriptor, lines)
        except BaseException:
            os.ftruncate(descriptor, size)
            raise


def truncate(path: Path, size: int) -> None:
    with _opened(path, os.O_WRONLY) as descriptor:
        os.ftruncate(descriptor, size)
        _sync(descriptor)


def temporary_name(target: Path) -> Path:
    return target.with_name(f".{target.name}.{secrets.token_hex(6)}.tmp")


@contextlib.contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags | _BINARY, PRIVATE_FILE)
    try:
        yield descriptor
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        os.close(descriptor)


def _write_synced(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
    _sync(descriptor)


def _copy_permissions(model: Path, path: Path) -> None:
    # The model may be missing, and only root may give a file away.
    with contextlib.suppress(OSError):
        status = model.stat()
        path.chmod(stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
        if hasattr(os, "chown"):
            os.chown(path, status.st_uid, status.st_gid)
