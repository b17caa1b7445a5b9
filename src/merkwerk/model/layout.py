"""Where a converted model lives, what it consists of, and whether it is intact."""

import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path

# Raise this whenever the conversion or the tokenising changes: stored vectors depend on both.
CONVERSION = 1

# The exit code of a conversion that downloading the files again would not help.
UNSUPPORTED = 3

MANIFEST = "manifest.json"
GRAPH = "encoder.onnx"
WORDS = "words.bin"

CONFIG = "config.json"
MODULES = "modules.json"
POOLING = "1_Pooling/config.json"
WEIGHTS = "model.safetensors"
SENTENCEPIECE = "sentencepiece.bpe.model"
TOKENIZER = "tokenizer.json"


@dataclass(frozen=True)
class Manifest:
    dimensions: int
    max_tokens: int
    tokenizer: str
    source: dict[str, str]  # the stamps of the files that were converted
    stamps: dict[str, str]
    checksums: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        try:
            return cls(**json.loads((folder / MANIFEST).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(json.dumps(asdict(self)), encoding="utf-8")

    @property
    def identity(self) -> str:
        # No name or path goes in, so moving a model keeps the stored vectors valid.
        content = json.dumps([self.max_tokens, self.checksums], sort_keys=True)
        return f"{CONVERSION}-{hashlib.sha256(content.encode()).hexdigest()[:16]}"

    def is_intact(self, folder: Path, *, thorough: bool = False) -> bool:
        """Unless `thorough`, a file is read only if its size or its time has changed."""
        try:
            return all(
                (not thorough and stamp(folder / file) == self.stamps[file])
                or checksum(folder / file) == expected
                for file, expected in self.checksums.items()
            )
        except (OSError, KeyError):
            return False


def stamp(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def source_stamps(folder: Path) -> dict[str, str]:
    files = (CONFIG, MODULES, POOLING, WEIGHTS, SENTENCEPIECE, TOKENIZER)
    return {file: stamp(folder / file) for file in files if (folder / file).is_file()}


def local_folder(name: str) -> Path | None:
    """The folder that `name` stands for, or None if it is a name on the hub."""
    path = _expanded(name)
    if re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name) and not path.is_dir():
        return None
    return path.resolve()


def places(name: str, home: Path) -> tuple[Path, Path]:
    """The converted model's folder in the shared cache, and its fallback in the home."""
    origin = str(local_folder(name) or name)
    label = re.sub(r"[^\w.-]", "-", Path(origin).name)[:50]
    key = f"{label}-{hashlib.sha256(os.fsencode(origin)).hexdigest()[:12]}-v{CONVERSION}"
    return _hub_folder("HF_ASSETS_CACHE", "assets") / "merkwerk" / key, home / "models" / key


def download_caches(home: Path) -> tuple[Path, Path]:
    return _hub_folder("HF_HUB_CACHE", "hub"), home / "models" / "downloads"


def _hub_folder(variable: str, child: str) -> Path:
    # The rules of huggingface_hub, which is too slow to import for a path.
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.environ.get("HF_HOME") or f"{cache}/huggingface"
    return _expanded(os.environ.get(variable) or f"{root}/{child}").absolute()


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for an unknown user)
