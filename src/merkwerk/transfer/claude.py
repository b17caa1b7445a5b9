"""Claude Code's auto-memory, and the memories in a claude.ai export."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from merkwerk.errors import BadInput
from merkwerk.items import timestamp
from merkwerk.storage.decoding import decode
from merkwerk.transfer import pages
from merkwerk.transfer.folders import MOST_TEXT_BYTES, texts_below
from merkwerk.transfer.pages import Page
from merkwerk.transfer.parcel import Parcel

_INDEX = "MEMORY.md"
_ENTRY = re.compile(r"\s*(?:[-*+] +)?\[[^\]]+\]\(([^():]+\.md)\)")
_KEYS = ("conversations_memory", "project_memories", "memory_files")


def is_auto_memory(folder: Path) -> bool:
    if not (folder / _INDEX).is_file() or (folder / "USER.md").exists():
        return False
    in_place = folder.name == "memory" and folder.parent.parent.name == "projects"
    if in_place and (folder.parent.name.startswith("-") or ".claude" in folder.parts):
        return True
    lines = _statements(decode((folder / _INDEX).read_bytes()))
    return 2 * sum(bool(_ENTRY.match(line)) for line in lines) >= max(len(lines), 1)


def _statements(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip() and not line.startswith("#")]


def read_auto_memory(parcel: Parcel, folder: Path) -> None:
    found = {name: Page(name, *rest) for name, *rest in texts_below(folder, parcel.report)}
    if index := found.pop(_INDEX, None):
        # A line that points at no file is all that is left of its memory.
        own = "\n".join(
            line
            for line in index.text.splitlines()
            if not ((entry := _ENTRY.match(line)) and entry[1].removeprefix("./") in found)
        )
        if _statements(own):
            found[_INDEX] = Page(_INDEX, own, index.modified, "Claude Code memory")
        else:
            parcel.report.skip(_INDEX, "It only lists the other files.")
    pages.read(parcel, list(found.values()), "claude-code")


def export_pages(parcel: Parcel, path: Path) -> list[Page]:
    """None of an export's conversations is read."""
    found: list[Page] = []
    for name, data in _memory_files(path):
        try:
            value = json.loads(decode(data))
        except (ValueError, RecursionError):
            if _is_memories(name):
                parcel.report.skip(name, "It is not valid JSON.")
            continue
        for record in value if isinstance(value, list) else [value]:
            if isinstance(record, dict):
                found += _pages_of(record)
    return found


def _pages_of(record: dict[str, Any]) -> Iterator[Page]:
    summary, projects, files = map(record.get, _KEYS)
    now = pages.moment(record.get("updated_at")) or timestamp()
    if isinstance(summary, str):
        yield Page("conversations_memory", _valid(summary), now, "claude.ai memory")
    for key, text in projects.items() if isinstance(projects, dict) else ():
        if isinstance(text, str):
            yield Page(f"project_memories/{key}", _valid(text), now, "claude.ai project memory")
    for file in files if isinstance(files, list) else ():
        if isinstance(file, dict) and isinstance(file.get("content"), str):
            name = str(file.get("path") or "memory").strip("/")
            yield Page(name, _valid(file["content"]), pages.moment(file.get("updated_at")) or now)


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()


def _is_memories(name: str) -> bool:
    path = PurePosixPath(name)
    named = path.name.startswith("memories") or path.parent.name == "memories"
    return named and path.suffix == ".json"


def _memory_files(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        for pattern in ("memories*.json", "memories*/*.json", "memories*/memories/*.json"):
            for file in sorted(filter(Path.is_file, path.glob(pattern))):
                yield file.relative_to(path).as_posix(), file.read_bytes()
        for file in sorted(path.glob("memories*.zip")):
            yield from _memory_files(file)
    elif zipfile.is_zipfile(path):
        try:
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    if _is_memories(member.filename):
                        if member.file_size > MOST_TEXT_BYTES:
                            raise BadInput(f"The memories in {path} are too large to import.")
                        yield member.filename, archive.read(member)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise BadInput(f"{path} is damaged or encrypted. Download it again.") from error
    elif path.stat().st_size <= MOST_TEXT_BYTES:
        data = path.read_bytes()
        if any(key.encode() in data for key in _KEYS):
            yield path.name, data
