"""Files that came from a browser, as the file or folder that `import` reads."""

import contextlib
import io
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from merkwerk.errors import BadInput
from merkwerk.storage import files
from merkwerk.transfer.archive import ZIP_FAULTS, inside

MOST_BYTES = 16 * 1024 * 1024
_MOST_UNPACKED_BYTES, _MOST_FILES = 128 * 1024 * 1024, 20_000


def bundled(uploads: Sequence[tuple[str, bytes]]) -> bytes:
    """Pack the uploads as one zip file, which a page can carry from the preview to the import."""
    if len(uploads) == 1 and zipfile.is_zipfile(io.BytesIO(uploads[0][1])):
        return uploads[0][1]
    names = [PurePosixPath(name.replace("\\", "/")).name for name, _ in uploads]
    if not all(name.strip("\0.") and "\0" not in name for name in names):
        raise BadInput("One of the files has no usable name.")
    if len(set(names)) < len(names):
        raise BadInput("Two of the files have the same name. Put their folder into a zip file.")
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (_, data) in zip(names, uploads, strict=True):
            archive.writestr(name, data)
    return packed.getvalue()


@contextlib.contextmanager
def unbundled(bundle: bytes) -> Iterator[Path]:
    """Unpack a bundle into a temporary folder, as plain files that cannot point anywhere else."""
    with tempfile.TemporaryDirectory() as scratch:
        files.make_folder(path := Path(scratch, "upload"))
        try:
            _unpack(bundle, path)
        except (*ZIP_FAULTS, OSError) as error:
            raise BadInput(
                "The zip file is damaged, locked, or has names that lead out."
            ) from error
        # A zipped folder, or a single file, stands for itself.
        entries = [entry for entry in path.iterdir() if entry.name != "__MACOSX"]
        yield entries[0] if len(entries) == 1 else path


def _unpack(bundle: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if len(members) > _MOST_FILES or sum(m.file_size for m in members) > _MOST_UNPACKED_BYTES:
            raise BadInput("That is more than 20,000 files or 128 MiB. Use `merkwerk import`.")
        for member in members:
            files.make_folder((path := folder / inside(member.filename)).parent)
            path.write_bytes(archive.read(member))
