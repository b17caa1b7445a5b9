"""What `install` did to each file, so that `uninstall` can take back exactly that."""

import contextlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from merkwerk.errors import StorageError
from merkwerk.install.catalog import Entry
from merkwerk.install.config import Config
from merkwerk.storage import files


@dataclass
class Receipt:
    backup: str | None = None
    """The file before the first install. None if there was none."""
    digest: str = ""
    """The digest of what was last written. It is empty once someone else has changed the file."""
    containers: list[list[str | int]] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    replaced: dict[str, Entry] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    """The variables that were taken over from the replaced entries."""


class Receipts:
    def __init__(self, home: Path) -> None:
        self.path = home / "installed.json"
        try:
            stored = json.loads(files.read_bytes(self.path) or b"{}")
            self.all = {name: Receipt(**fields) for name, fields in stored.items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise StorageError(f"{self.path} is damaged. Delete it and run this again.") from error

    def of(self, path: Path) -> Receipt:
        return self.all.get(str(path)) or Receipt()

    def apply(self, config: Config, receipt: Receipt) -> Path | None:
        """Write an install's edits. Returns the backup."""
        first = str(config.path) not in self.all
        untouched = first or receipt.digest == files.digest(config.original)
        receipt.folders += [str(folder) for folder in config.path.parents if not folder.exists()]
        files.make_folder(self.path.parent)
        backup = config.write(config.content)
        if first:
            receipt.backup = str(backup) if backup else None
        receipt.digest = files.digest(config.content) if untouched else ""
        receipt.containers += config.created
        self.all[str(config.path)] = receipt
        self._save()
        return backup

    def take_back(self, config: Config) -> Path | None:
        """Write an uninstall's edits, as the original bytes if nothing else has changed."""
        receipt = self.of(config.path)
        for keys in sorted(receipt.containers, key=len, reverse=True):
            config.prune(keys)
        content: bytes | None = config.content
        if receipt.digest == files.digest(config.original):
            with contextlib.suppress(OSError, StorageError):  # the backup may be gone
                before = Path(receipt.backup).read_bytes() if receipt.backup else None
                if Config(config.path, before or b"").data == config.data:
                    content = before
        backup = config.write(content)
        if content is None and backup:  # it held nothing but our own entry
            backup.unlink()
            backup = None
        for folder in receipt.folders:
            with contextlib.suppress(OSError):
                Path(folder).rmdir()
            for name, other in self.all.items():  # a shared folder goes with its last file
                if other is not receipt and Path(name).is_relative_to(folder):
                    other.folders.append(folder)
        self.forget(config.path)
        return backup

    def forget(self, path: Path) -> None:
        if self.all.pop(str(path), None):
            self._save()

    def _save(self) -> None:
        if self.all:
            stored = {name: asdict(receipt) for name, receipt in self.all.items()}
            files.replace(self.path, json.dumps(stored, indent=2, default=str).encode())
        else:
            self.path.unlink(missing_ok=True)
