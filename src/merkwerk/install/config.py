"""A client's configuration file, JSON or TOML, edited in memory and then written once."""

import codecs
import contextlib
import copy
import itertools
import os
import time
import tomllib
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from merkwerk.errors import Conflict, StorageError
from merkwerk.install import jsonc
from merkwerk.install.jsonc import Keys
from merkwerk.storage import files


class Config:
    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path, self.toml = path, path.suffix == ".toml"
        self.original = files.read_bytes(path) if content is None else content
        self.bom = codecs.BOM_UTF8 if self.original.startswith(codecs.BOM_UTF8) else b""
        self.created: list[list[str | int]] = []
        """The containers that `put` had to make."""
        self._take(self.original)

    def _take(self, content: bytes) -> None:
        try:
            self.text = content.decode("utf-8-sig")
            data = tomlkit.parse(self.text).unwrap() if self.toml else jsonc.loads(self.text)
        except (ValueError, TOMLKitError, RecursionError) as error:
            raise self._unusable(f"it does not parse ({error})") from error
        if not isinstance(data, dict):
            raise self._unusable("it is not a JSON object")
        self.data: dict[str, Any] = data

    def _unusable(self, reason: str) -> StorageError:
        return StorageError(f"{self.path} was left alone: {reason}. Mend it and run this again.")

    @property
    def content(self) -> bytes:
        return self.bom + self.text.encode(errors="backslashreplace")

    def get(self, keys: Keys, kind: type = dict) -> Any:
        """The container at these keys. An empty one if it is missing."""
        found = self.get(keys[:-1]).get(keys[-1]) if keys else self.data
        if found is not None and not isinstance(found, kind):
            shape = "a list" if kind is list else "a table" if self.toml else "an object"
            raise self._unusable(f"{'.'.join(map(str, keys))} is not {shape}")
        return kind() if found is None else found

    def at(self, keys: Keys, root: Any = None) -> Any:
        found: Any = self.data if root is None else root
        try:
            for key in keys:
                found = found[key]
        except (LookupError, TypeError):
            return None
        return found

    def put(self, keys: Keys, value: Any) -> None:
        old = self.at(keys)
        if old == value:
            return
        if isinstance(old, dict) and isinstance(value, dict):
            # Key by key, to keep the comments inside.
            for key in value:
                if key not in old or old[key] != value[key]:
                    self.put([*keys, key], value[key])
            for key in old.keys() - value.keys():
                self.drop([*keys, key])
        elif self.at(keys[:-1]) is None:
            self.created.append(list(keys[:-1]))
            self.put(keys[:-1], [value] if isinstance(keys[-1], int) else {keys[-1]: value})
        elif self.toml:
            self._put_toml(keys, value)
        else:
            self._take(jsonc.put(self.text, keys, value).encode(errors="backslashreplace"))

    def _put_toml(self, keys: Keys, value: Any) -> None:
        """Among dotted keys a table would swallow the keys after it, so the result is checked."""
        wanted = copy.deepcopy(self.data)
        self.at(keys[:-1], wanted)[keys[-1]] = value
        inline = tomlkit.inline_table()
        inline.update(value if isinstance(value, dict) else {})
        for form in (value, inline):
            with contextlib.suppress(ValueError, TOMLKitError):
                document = tomlkit.parse(self.text)
                self.at(keys[:-1], document)[keys[-1]] = form
                if tomllib.loads(document.as_string()) == wanted:
                    self._take_toml(document)
                    return
        raise self._unusable(f"{keys[0]} is not written as [{keys[0]}.NAME] tables")

    def drop(self, keys: Keys) -> None:
        if self.toml:
            document = tomlkit.parse(self.text)
            del self.at(keys[:-1], document)[keys[-1]]
            self._take_toml(document, self._closing_comments(keys))
        else:
            self._take(jsonc.drop(self.text, keys).encode())

    def _closing_comments(self, keys: Keys) -> str:
        """tomlkit counts the comments above the next table as part of the one before."""
        item = self.at(keys, tomlkit.parse(self.text))
        lines = item.as_string().splitlines(keepends=True) if hasattr(item, "as_string") else []
        tail = itertools.takewhile(lambda line: line.lstrip()[:1] in ("", "#"), reversed(lines))
        comments = "".join(reversed(list(tail)))
        return comments if "#" in comments else ""

    def _take_toml(self, document: tomlkit.TOMLDocument, comments: str = "") -> None:
        text = document.as_string()
        if comments and text.count(comments) < self.text.count(comments):
            following = self.text.rpartition(comments)[2].partition("\n")[0]
            at = text.find(following) if following else -1
            text = text + comments if at < 0 else text[:at] + comments + text[at:]
        if b"\r\n" in self.original and self.original.count(b"\n") == self.original.count(b"\r\n"):
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        self._take(text.encode())

    def prune(self, keys: Keys) -> None:
        if self.at(keys) in ({}, []):
            self.drop(keys)

    def write(self, content: bytes | None) -> Path | None:
        """Back the file up, then replace it, or delete it for None. Returns the backup."""
        target, backup = Path(os.path.realpath(self.path)), None
        if target.exists():
            if not files.is_writable(target):
                raise self._unusable("it is read-only")
            stem = f"{self.path}.merkwerk-{time.strftime('%Y%m%d-%H%M%S')}"
            names = (Path(f"{stem}{f'-{n}' if n else ''}.bak") for n in itertools.count())
            backup = next(name for name in names if not name.exists())
            files.replace(backup, self.original)
        files.make_folder(target.parent)
        if files.read_bytes(target) != self.original:
            raise Conflict(f"{self.path} changed meanwhile. Quit the client and run this again.")
        if content is None:
            target.unlink()
        else:
            files.replace(target, content)
        return backup
