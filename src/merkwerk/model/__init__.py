"""The embedding model: fetched once, converted to int8, and run locally on onnxruntime.

Importing this package is instant, since the heavy libraries are imported on use.
"""

import os
import re
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from merkwerk.errors import MerkwerkError
from merkwerk.model import layout
from merkwerk.model.encoder import Model as Model
from merkwerk.model.layout import Manifest
from merkwerk.settings import DEFAULT_MODEL as DEFAULT_MODEL

# Only the model needs these compiled packages, so an install leaves them out where it must.
_NEEDED = ("numpy", "onnx", "onnxruntime", "sentencepiece")
_PROBE_SECONDS = 5
_PROXY_VARIABLES = ("all_proxy", "http_proxy", "https_proxy")

_loaded = weakref.WeakValueDictionary[tuple[Path, str], Model]()
_loading = threading.Lock()


class ModelUnavailable(MerkwerkError):
    """The model is missing, broken or of a kind that cannot be run."""


def _unavailable(name: str, reason: object) -> ModelUnavailable:
    return ModelUnavailable(
        f"The model {name} is not available: {_brief(reason).rstrip('.')}. "
        "Run `merkwerk index` to fetch or repair it, or choose another with MERKWERK_MODEL."
    )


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
        return str(_unavailable(name, "there is no such folder"))
    if any(_conversions(name, home)) and not _find(name, home, thorough=True):
        return str(_unavailable(name, "its converted files are damaged"))
    return None


def fetch(name: str, home: Path, progress: bool = False) -> None:
    """Download, convert or repair the model, as far as needed. `name` is a hub name or a folder."""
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
            source = _downloaded(name, home) or _download(name, cache, progress)
            try:
                _convert(name, source, place)
            except _BrokenSource:
                _convert(name, _download(name, cache, progress, afresh=True), place)


def load(name: str, home: Path) -> Model:
    """Open the model without the network, converting it first if its files are at hand.

    All callers in a process get the same object, which is freed with the last of them.
    """
    with _explained(name):
        place, manifest = _find(name, home) or _convert_offline(name, home)
        # A repaired model has the same identity, but not the files that the loaded one has open.
        key = place, f"{manifest.identity} {manifest.stamps}"
        with _loading:
            model = _loaded[key] = _loaded.get(key) or Model(place, manifest)
        return model


class _BrokenSource(ModelUnavailable):
    """Downloading the files again may help."""


def _find(name: str, home: Path, *, thorough: bool = False) -> tuple[Path, Manifest] | None:
    found = _conversions(name, home)
    return next(((place, m) for place, m in found if m.is_intact(place, thorough=thorough)), None)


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
        raise _unavailable(name, "its converted files are damaged")
    source = layout.local_folder(name) or _downloaded(name, home)
    if source is None:
        raise _unavailable(name, "it has not been downloaded")
    with _locked_place(name, home) as place:
        if not _find(name, home):
            _convert(name, source, place)
        if found := _find(name, home):
            return found
    raise _unavailable(name, "its files changed while it was converted")


def _convert(name: str, source: Path, place: Path) -> None:
    import shutil
    import subprocess
    import tempfile

    if not source.is_dir():
        raise _unavailable(name, "there is no such folder")
    if _is_damaged(source):
        raise _BrokenSource(*_unavailable(name, "its download is damaged").args)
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
            error = _unavailable(name, f"it could not be converted ({reason})")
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
    if reason := why_unsupported():
        raise ModelUnavailable(f"No model can run here, since {reason}.")
    try:
        yield
    except ModelUnavailable:
        raise
    except Exception as error:  # onnxruntime's errors have no narrower base class
        raise _unavailable(name, error) from error


def why_unsupported() -> str | None:
    """Why no model can run in this installation, as a clause. Imports none of the packages."""
    if not (missing := [name for name in _NEEDED if not _is_installed(name)]):
        return None
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    return (
        f"the model needs packages that are not installed for this {python} "
        f"({', '.join(missing)}); they come with Merkwerk on Python 3.11 to 3.14, but on an "
        "Intel Mac or macOS 13 only up to Python 3.13, and not on an older macOS"
    )


def _is_installed(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except ImportError:
        return False


def _downloaded(name: str, home: Path) -> Path | None:
    """The folder of a complete earlier download, found without the network."""
    for cache in layout.download_caches(home):
        repository = cache / f"models--{name.replace('/', '--')}"
        try:
            revision = (repository / "refs/main").read_text(encoding="utf-8").strip()
            folder = repository / "snapshots" / revision
            files = layout.source_stamps(folder).keys()
            # The hub's client notes the files that a model turned out not to have.
            absent = repository / ".no_exist" / revision
            optional = (layout.MODULES, layout.POOLING, layout.SENTENCEPIECE)
            asked_for_all = all(file in files or (absent / file).exists() for file in optional)
            has_tokenizer = layout.SENTENCEPIECE in files or layout.TOKENIZER in files
            if {layout.CONFIG, layout.WEIGHTS} <= files and has_tokenizer and asked_for_all:
                return folder
        except (OSError, ValueError):
            continue
    return None


def _is_damaged(folder: Path) -> bool:
    """The cache names large files by their SHA-256, which reveals damage that still parses."""
    files = [folder / file for file in layout.source_stamps(folder)]
    # Only the first link counts: a blob may link on to a store that names files by another hash.
    blobs = {file: file.readlink() for file in files if file.is_symlink()}
    return any(
        blob.parent.name == "blobs"
        and re.fullmatch(r"[0-9a-f]{64}", blob.name)
        and layout.checksum(file) != blob.name
        for file, blob in blobs.items()
    )


def _download(name: str, cache: Path, progress: bool, *, afresh: bool = False) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

    constants.HF_HUB_DISABLE_TELEMETRY = True  # in case it was imported earlier
    for variable, proxy in os.environ.items():
        if variable.lower() in _PROXY_VARIABLES and proxy.startswith("socks"):
            # Desktops write socks://, which the HTTP library refuses.
            os.environ[variable] = proxy.replace("socks://", "socks5://", 1)
            constants.HF_HUB_DISABLE_XET = True  # Xet would bypass that library

    def get(file: str) -> Path:
        return Path(hf_hub_download(name, file, cache_dir=cache, force_download=afresh))

    if constants.HF_HUB_DISABLE_PROGRESS_BARS is None:
        (enable_progress_bars if progress else disable_progress_bars)()
    try:
        # A download retries for a long time, so one short request goes first.
        get_hf_file_metadata(hf_hub_url(name, layout.CONFIG), timeout=_PROBE_SECONDS)
        for file in (layout.MODULES, layout.POOLING):
            with suppress(RemoteEntryNotFoundError):
                get(file)
        try:
            get(layout.SENTENCEPIECE)
        except RemoteEntryNotFoundError:
            get(layout.TOKENIZER)
        get(layout.CONFIG)
        return get(layout.WEIGHTS).parent
    except Exception as error:  # the HTTP library's errors pass through, and vary by version
        raise _unavailable(name, f"it could not be downloaded ({_brief(error)})") from error


def _brief(error: object) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
