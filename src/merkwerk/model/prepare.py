"""From a model's name to a converted model that is ready to run."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from merkwerk.model import download, layout
from merkwerk.model.encoder import Model
from merkwerk.model.errors import ModelUnavailable, unavailable
from merkwerk.model.layout import Manifest
from merkwerk.model.packages import why_unsupported


def is_prepared(name: str, home: Path) -> bool:
    """Whether `load` would find the model converted and could run it. Cheap, and offline."""
    try:
        return _find(name, home) is not None and not why_unsupported()
    except OSError:
        return False


def damage(name: str, home: Path) -> str | None:
    """What is wrong with a model that should be there. Reads all of its files."""
    if why_unsupported():
        return None  # fetching would mend nothing
    folder = layout.local_folder(name)
    if folder and not folder.is_dir():
        return str(unavailable(name, "there is no such folder"))
    if any(_conversions(name, home)) and not _find(name, home, thorough=True):
        return str(unavailable(name, "its converted files are damaged"))
    return None


def fetch(name: str, home: Path, progress: bool = False) -> None:
    """Download, convert or repair the model, as far as needed. `name` is a hub name or a folder."""
    _require_packages()
    with _explained(name):
        if _find(name, home, thorough=True):
            return
        with _locked_place(name, home) as place:
            if _find(name, home, thorough=True):
                return
            if folder := layout.local_folder(name):
                _convert(name, folder, place)
                return
            cache = _writable(layout.download_caches(home))
            source = download.downloaded(name, home) or download.download(
                name, cache, progress=progress, afresh=False
            )
            try:
                _convert(name, source, place)
            except _BrokenSource:
                source = download.download(name, cache, progress=progress, afresh=True)
                _convert(name, source, place)


def load(name: str, home: Path) -> Model:
    """Open the model without the network, converting it first if its files are at hand."""
    _require_packages()
    with _explained(name):
        return Model(*(_find(name, home) or _convert_offline(name, home)))


class _BrokenSource(ModelUnavailable):
    """Downloading the files again may help."""


def _require_packages() -> None:
    if reason := why_unsupported():
        raise ModelUnavailable(f"No model can run here, since {reason}.")


def _find(name: str, home: Path, *, thorough: bool = False) -> tuple[Path, Manifest] | None:
    for place, manifest in _conversions(name, home):
        if manifest.is_intact(place, thorough=thorough):
            return place, manifest
    return None


def _conversions(name: str, home: Path) -> Iterator[tuple[Path, Manifest]]:
    folder = layout.local_folder(name)
    for place in layout.places(name, home):
        manifest = Manifest.read(place)
        if manifest and (folder is None or manifest.source == layout.source_stamps(folder)):
            yield place, manifest


def _convert_offline(name: str, home: Path) -> tuple[Path, Manifest]:
    if any(_conversions(name, home)):
        # Another process may have finished the model just now.
        if found := _find(name, home):
            return found
        raise unavailable(name, "its converted files are damaged")
    source = layout.local_folder(name) or download.downloaded(name, home)
    if source is None:
        raise unavailable(name, "it has not been downloaded")
    with _locked_place(name, home) as place:
        if not _find(name, home):
            _convert(name, source, place)
        if found := _find(name, home):
            return found
    raise unavailable(name, "its files changed while it was converted")


def _convert(name: str, source: Path, place: Path) -> None:
    import shutil
    import subprocess
    import tempfile

    if not source.is_dir():
        raise unavailable(name, "there is no such folder")
    if download.is_damaged(source):
        raise _BrokenSource(*unavailable(name, "its download is damaged").args)
    # Under the lock, any such folder is what a killed process left behind.
    prefix = f"{place.name}.tmp-"
    for leftover in place.parent.glob(f"{prefix}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=prefix, dir=place.parent, ignore_cleanup_errors=True
    ) as scratch:
        new = Path(scratch, "new")
        # A process of its own gives the memory back. -P keeps the working folder off its path.
        result = subprocess.run(
            [sys.executable, "-P", "-m", "merkwerk.model.convert", source, new],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if result.returncode:
            reason = result.stderr.strip().rpartition("\n")[2] or f"exit {result.returncode}"
            error = unavailable(name, f"it could not be converted ({reason})")
            raise error if result.returncode == layout.UNSUPPORTED else _BrokenSource(*error.args)
        if place.exists():
            place.rename(Path(scratch, "old"))
        new.rename(place)


@contextmanager
def _locked_place(name: str, home: Path) -> Iterator[Path]:
    from filelock import FileLock

    places = layout.places(name, home)
    place = _writable(place.parent for place in places) / places[0].name
    with FileLock(f"{place}.lock"):
        yield place


def _writable(folders: Iterable[Path]) -> Path:
    for folder in folders:
        try:
            # One level at a time, since this may be what creates the home, which is private.
            for level in (folder.parent.parent, folder.parent, folder):
                level.mkdir(0o700, parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return folder
    raise PermissionError("neither the Hugging Face cache nor the home can be written")


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except ModelUnavailable:
        raise
    except Exception as error:  # onnxruntime's errors have no narrower base class
        raise unavailable(name, error) from error
