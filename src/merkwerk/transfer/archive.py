"""A backup's form: a zip file with a manifest of checksums."""

import hashlib
import json
import os
import shutil
import zipfile
import zlib
from pathlib import Path

from merkwerk.errors import BadInput, StorageError
from merkwerk.items import timestamp
from merkwerk.storage import files

FORMAT = 2
_MANIFEST = "merkwerk-backup.json"
# RuntimeError is zipfile's word for a password or an unknown compression.
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError)


def pack(folder: Path, target: Path) -> int:
    """Write the folder's files as a new archive, whole or not at all. Returns their number."""
    paths = {p.relative_to(folder).as_posix(): p for p in sorted(folder.rglob("*")) if p.is_file()}
    sums = {name: _checksum(path) for name, path in paths.items()}
    temporary = files.write_temporary(target, b"")
    try:
        with temporary.open("r+b") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
                manifest = {"format": FORMAT, "at": timestamp(), "files": sums}
                archive.writestr(_MANIFEST, json.dumps(manifest, indent=1))
                for name, path in paths.items():
                    archive.write(path, name)
            file.flush()
            os.fsync(file.fileno())
        files.rename(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    return len(paths)


def unpack(source: Path, folder: Path) -> int:
    """Extract into an empty folder and verify. Only plain files are made, and only inside it."""
    try:
        with zipfile.ZipFile(source) as archive:
            # It is read whole, and a list of checksums cannot be packed this well.
            listing = archive.getinfo(_MANIFEST)
            if listing.file_size > max(1 << 20, 100 * listing.compress_size):
                raise ValueError("its manifest is too large")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT:
                raise BadInput(f"{source} was made by a newer Merkwerk. Upgrade this one.")
            if sorted([*manifest["files"], _MANIFEST]) != sorted(archive.namelist()):
                raise ValueError("its files are not those of its manifest")
            if sum(info.file_size for info in archive.infolist()) > shutil.disk_usage(folder).free:
                raise StorageError(f"There is not enough free space in {folder.parent}.")
            for name, checksum in manifest["files"].items():
                _extract(archive, name, path := folder / inside(name))
                if _checksum(path) != checksum:
                    raise ValueError(f"{name} has changed")
            return len(manifest["files"])
    except (*ZIP_FAULTS, KeyError, TypeError) as error:
        reason = "it has no manifest" if isinstance(error, KeyError) else error
        raise BadInput(f"{source} is no sound backup ({reason}). Nothing was changed.") from error


def inside(name: str) -> Path:
    path = Path(name)
    if path.anchor or ".." in name.replace("\\", "/").split("/") or not path.parts:
        raise ValueError("a name in it leads out of the home")
    return path


def _extract(archive: zipfile.ZipFile, name: str, path: Path) -> None:
    files.make_folder(path.parent)
    path.touch(files.PRIVATE_FILE)
    with archive.open(name) as packed, path.open("wb") as file:
        shutil.copyfileobj(packed, file)
        file.flush()
        os.fsync(file.fileno())


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
