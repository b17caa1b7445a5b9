"""A space's folder: its name on the disk, and settings that reach nothing outside it."""

import contextlib
import functools
import hashlib
import json
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from merkwerk.caller import Caller
from merkwerk.errors import Conflict
from merkwerk.settings import Settings
from merkwerk.storage import files

LABEL = "space.json"
SET_ASIDE = ".removed"
_PLAIN = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,39}")


@functools.lru_cache(maxsize=4096)
def handle_of(name: str) -> str:
    """A name as every file system, URL and ref can hold it. A plain one stays as it is."""
    if _PLAIN.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:24]
    return f"{re.sub(r'[^a-z0-9]+', '-', name[:24].lower()).strip('-') or 'space'}~{digest}"


@dataclass(frozen=True)
class Label:
    name: str
    is_shared: bool
    id: str = ""
    """Tells it from an earlier space of the same name."""

    @classmethod
    def at(cls, folder: Path) -> "Label":
        """A folder that has lost its label is a private space of its own name."""
        try:
            label = json.loads((folder / LABEL).read_bytes())
            return cls(str(label["name"]), label["is_shared"] is True, str(label["id"]))
        except (OSError, ValueError, LookupError, TypeError):
            return cls(folder.name, is_shared=False)


class Folders:
    def __init__(self, root: Path, base: Settings) -> None:
        """Of `base`, only the model and how to search carry over."""
        self.root, self._base = root, base

    @classmethod
    def of_server(cls, settings: Settings) -> "Folders":
        return cls(settings.spaces_folder, settings)

    def path(self, name: str) -> Path:
        return self.root / handle_of(name)

    def settings(self, name: str) -> Settings:
        return self.settings_at(self.path(name))

    def settings_at(self, folder: Path) -> Settings:
        base = self._base
        return Settings(
            *(folder, folder / "memory.jsonl", base.search_limit, base.literal_search, base.model),
            user_folder=folder / "user",
            public_url=base.public_url,
            project=folder,
            model_home=base.home,
        )

    def at_work(self, caller: Caller, name: str) -> Caller:
        """The caller with the space's folder as its project, since that folder keeps the notes."""
        return replace(caller, project=self.path(name))

    def make(self, name: str, is_shared: bool = False) -> None:
        """Make the space unless it exists. A private one must never come back as a shared one."""
        label = self.path(name) / LABEL
        with _explained():
            if not label.exists():
                files.make_folder(self.path(name) / "user")
                files.replace(
                    label, json.dumps(vars(Label(name, is_shared, secrets.token_hex(8)))).encode()
                )
            elif Label.at(label.parent).is_shared != is_shared:
                raise Conflict(f"{label.parent} holds another kind of space. Move it away first.")

    def all(self) -> list[Path]:
        return sorted(path for path in self.root.glob("[!.]*") if path.is_dir())

    def those_set_aside(self) -> list[Path]:
        return sorted(path for path in self.root.glob(f"{SET_ASIDE}/*/*") if path.is_dir())

    def copies_of(self, name: str) -> list[Path]:
        return [folder for folder in self.those_set_aside() if folder.name == handle_of(name)]

    def names(self) -> list[str]:
        labels = ((folder, Label.at(folder)) for folder in self.all())
        return sorted(label.name for folder, label in labels if self.path(label.name) == folder)

    def set_aside(self, name: str) -> Path | None:
        """Move the space out of use, and return its new folder, or None if it had none."""
        return self.move_aside(folder) if (folder := self.path(name)).exists() else None

    def move_aside(self, folder: Path) -> Path:
        with _explained():
            files.make_folder(self.root / SET_ASIDE)
            prefix = time.strftime("%Y%m%d-%H%M%S-")
            place = Path(tempfile.mkdtemp(prefix=prefix, dir=self.root / SET_ASIDE))
            return folder.rename(place / folder.name)

    def erase(self, name: str) -> None:
        """Delete the space and those of its copies that were set aside.

        It is moved first, so that a half-deleted space is never found under its name.
        """
        self.set_aside(name)
        with _explained():
            for copy in self.copies_of(name):
                shutil.rmtree(copy.parent)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise files.explained(error) from error
