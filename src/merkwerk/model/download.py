"""Getting a model's files from the Hugging Face hub."""

import os
import re
from pathlib import Path

from merkwerk.model import layout
from merkwerk.model.errors import unavailable

_PROBE_SECONDS = 5
_PROXY_VARIABLES = ("all_proxy", "http_proxy", "https_proxy")


def downloaded(name: str, home: Path) -> Path | None:
    """The folder of a complete earlier download, found without the network."""
    for cache in layout.download_caches(home):
        repository = cache / f"models--{name.replace('/', '--')}"
        try:
            revision = (repository / "refs/main").read_text(encoding="utf-8").strip()
            folder = repository / "snapshots" / revision
            files = layout.source_stamps(folder).keys()
            # The hub's client notes the files that a model turned out not to have.
            absent = repository / ".no_exist" / revision
            if (
                {layout.CONFIG, layout.WEIGHTS} <= files
                and {layout.SENTENCEPIECE, layout.TOKENIZER} & files
                and all(
                    file in files or (absent / file).exists()
                    for file in (layout.MODULES, layout.POOLING, layout.SENTENCEPIECE)
                )
            ):
                return folder
        except (OSError, ValueError):
            continue
    return None


def is_damaged(folder: Path) -> bool:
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


def download(name: str, cache: Path, *, progress: bool, afresh: bool) -> Path:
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

    def get_optional(file: str) -> Path | None:
        try:
            return get(file)
        except RemoteEntryNotFoundError:
            return None

    if constants.HF_HUB_DISABLE_PROGRESS_BARS is None:
        (enable_progress_bars if progress else disable_progress_bars)()
    try:
        # A download retries for a long time, so one short request goes first.
        get_hf_file_metadata(hf_hub_url(name, layout.CONFIG), timeout=_PROBE_SECONDS)
        for file in (layout.MODULES, layout.POOLING):
            get_optional(file)
        if not get_optional(layout.SENTENCEPIECE):
            get(layout.TOKENIZER)
        get(layout.CONFIG)
        return get(layout.WEIGHTS).parent
    except Exception as error:  # the HTTP library's errors pass through, and vary by version
        raise unavailable(name, f"it could not be downloaded ({_brief(error)})") from error


def _brief(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
