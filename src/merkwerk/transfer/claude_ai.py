"""Reading the memories in a claude.ai export, which may be a zip file, a folder or JSON."""

import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from merkwerk.errors import BadInput
from merkwerk.items import iso_moment, timestamp
from merkwerk.storage.decoding import decode
from merkwerk.transfer.archive import ZIP_FAULTS
from merkwerk.transfer.folders import MOST_TEXT_BYTES, Page, report_rest
from merkwerk.transfer.incoming import Incoming, Report, printable

_NOT_MEMORIES = "It holds no claude.ai memories."
_KEYS = ("conversations_memory", "project_memories", "memory_files")
_RECORD_KEYS = {"account_uuid", "uuid", "created_at", "updated_at"}
_FILE_KEYS = {"path", "content", *_RECORD_KEYS}
_UNKNOWN = "It is in no known form of a memory."


def export_pages(incoming: Incoming, path: Path) -> list[Page]:
    """The memories in a claude.ai export, or none for another path. No conversation is read."""
    found: list[Page] = []
    report, rest, files = incoming.report, Report(), _export_files(path)
    for file in files:
        where = file.relative_to(path).as_posix() if path.is_dir() else path.name
        for name, data in _memory_files(file, where, rest):
            try:
                value = json.loads(decode(data))
            except (ValueError, RecursionError):
                if _is_memories(name):
                    report.skip(name, "It is not valid JSON.")
                continue
            for record in value if isinstance(value, list) else [value]:
                if isinstance(record, dict) and record.keys() & _KEYS:
                    found += _pages_of(record, name, rest)
                else:
                    rest.skip(name, "A record in it holds no claude.ai memories.")
    if found:  # otherwise the path is of another format, whose reader names the rest
        report.skipped += rest.skipped
        report_rest(path, files, report, f"{_NOT_MEMORIES} Import it by itself if wanted.")
    return found


def _pages_of(record: dict[str, Any], name: str, report: Report) -> Iterator[Page]:
    now = iso_moment(record.get("updated_at")) or timestamp()
    for key, value in record.items():
        entries = [("", value)]
        if key == "project_memories" and isinstance(value, dict):
            entries = list(value.items())
        elif key == "memory_files" and isinstance(value, list):
            entries = [(f"entry {number}", file) for number, file in enumerate(value, 1)]
        for label, entry in entries:
            match key, entry:
                case "conversations_memory", str():
                    yield Page(key, _valid(entry), now, "claude.ai memory")
                case "project_memories", str():
                    title, summary = "claude.ai project memory", f"project: {printable(label)}"
                    yield Page(f"{key}/{label}", _valid(entry), now, title, summary * bool(entry))
                case "memory_files", {"content": str(content)}:
                    path = str(entry.get("path") or "").strip("/") or "memory"
                    yield Page(path, _valid(content), iso_moment(entry.get("updated_at")) or now)
                    if others := ", ".join(sorted(entry.keys() - _FILE_KEYS)):
                        report.skip(f"{name}: {path}: {others}", _UNKNOWN)
                case _ if entry and key not in _RECORD_KEYS:
                    report.skip(f"{name}: {key} {label}".strip(), _UNKNOWN)


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()


def _is_memories(name: str) -> bool:
    path = PurePosixPath(name)
    named = path.name.startswith("memories") or path.parent.name.startswith("memories")
    return named and path.suffix == ".json"


def _export_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    patterns = ["memories*.json", "memories*/*.json", "*/memories/*.json", "memories*.zip"]
    # Among Markdown, an export is an attachment and not what the folder is about.
    if any(path.rglob("*.md")):
        patterns[2] = "memories*/memories/*.json"
    else:
        patterns += ["*.zip", "*/memories*.json"]
    return sorted({file for pattern in patterns for file in path.glob(pattern) if file.is_file()})


def _memory_files(path: Path, name: str, report: Report) -> Iterator[tuple[str, bytes]]:
    if zipfile.is_zipfile(path) or path.match("memories*.zip"):
        try:
            yield from _members(path, name, report)
        except ZIP_FAULTS as error:
            raise BadInput(f"{path} is damaged or encrypted. Download it again.") from error
    elif path.suffix == ".zip":
        report.skip(name, "It is damaged. Download it again.")
    elif _is_memories(name) or path.stat().st_size <= MOST_TEXT_BYTES:
        data = path.read_bytes()
        if _is_memories(name) or any(key in decode(data) for key in _KEYS):
            yield name, data


def _members(file: Path | io.BytesIO, name: str, report: Report) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            where = f"{name}/{member.filename}"
            # The parts of a split export may have been packed into one zip.
            part = isinstance(file, Path) and PurePosixPath(where).match("memories*.zip")
            if not (part or _is_memories(member.filename)):
                if not member.is_dir():
                    report.skip(where, _NOT_MEMORIES)
            elif member.file_size > MOST_TEXT_BYTES:
                raise BadInput(f"The memories in {where} are too large to import.")
            elif part:
                yield from _members(io.BytesIO(archive.read(member)), where, report)
            else:
                yield where, archive.read(member)
