"""Claude Code's auto-memory, and the memories in a claude.ai export."""

import io
import json
import re
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from merkwerk.conversations.records import iso_moment
from merkwerk.errors import BadInput
from merkwerk.items import timestamp
from merkwerk.storage.decoding import decode
from merkwerk.transfer import pages, properties
from merkwerk.transfer.folders import MOST_TEXT_BYTES, Page, page_of, pages_below, report_rest
from merkwerk.transfer.incoming import Incoming, Report, printable

_INDEX = "MEMORY.md"
_ENTRY = re.compile(r"\s*(?:[-*+] +)?\[([^\]]+)\]\(([^():]+\.md)\)")
_SECTION = re.compile(r"(#{1,6})[ \t]+(.*)")
_PROFILE_MARK = re.compile(r"^(?:§|#+ +Pinned)\s*$", re.MULTILINE | re.IGNORECASE)
_NOT_MEMORIES = "It holds no claude.ai memories."
_KEYS = ("conversations_memory", "project_memories", "memory_files")
_RECORD_KEYS = {"account_uuid", "uuid", "created_at", "updated_at"}
_FILE_KEYS = {"path", "content", *_RECORD_KEYS}
_UNKNOWN = "It is in no known form of a memory."


def is_auto_memory(folder: Path) -> bool:
    # By name, since a memory called user.md is USER.md to some file systems.
    if not (folder / _INDEX).is_file() or "USER.md" in (path.name for path in folder.iterdir()):
        return False
    in_place = folder.name == "memory" and folder.parent.parent.name == "projects"
    if in_place and (folder.parent.name.startswith("-") or ".claude" in folder.parts):
        return True
    lines = _statements(index := decode((folder / _INDEX).read_bytes()))
    if 2 * sum(bool(_ENTRY.match(line)) for line in lines) >= max(len(lines), 1):
        return True
    # Names in capitals, such as SOUL.md and README.md, belong to a workspace.
    beside = (path for path in folder.glob("*.md") if not path.stem.isupper())
    named = _file_key(index)
    return not _PROFILE_MARK.search(index) and any(_is_memory(path, named) for path in beside)


def _is_memory(path: Path, index: str) -> bool:
    if _file_key(path.name) in index or _file_key(f"[[{path.stem}]]") in index:
        return True
    page = page_of(path, path.name, Report()) if path.is_file() else None
    found = properties.split(page.text)[0] if page else []
    return {"name", "description"} <= {p.name for p in found}


def _file_key(name: str) -> str:
    return unicodedata.normalize("NFC", unquote(name)).removeprefix("./")


def _statements(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip() and not line.startswith("#")]


def read_auto_memory(incoming: Incoming, folder: Path) -> None:
    found = {_file_key(page.name): page for page in pages_below(folder, incoming.report)}
    if index := found.pop(_INDEX, None):
        own, summaries = _parted(incoming.report.cleaned(_INDEX, index.text), found)
        for name, lines in summaries.items():
            found[name] = replace(found[name], summary="\n".join(lines))
        if _statements(own):
            found[_INDEX] = Page(_INDEX, own, index.modified, "Claude Code memory")
        else:
            reason = "It only lists the other files. What it says of each is in that file's note."
            incoming.report.skip(_INDEX, reason)
    pages.read(incoming, list(found.values()), pages.CLAUDE_CODE)


def _parted(index: str, files: dict[str, Page]) -> tuple[str, dict[str, list[str]]]:
    """The index without its entries, and what those say of each file."""
    own, summaries = [], defaultdict[str, list[str]](list)
    sections: dict[int, str] = {}
    name, depth = "", 0
    for line in index.splitlines():
        indent = len(line) - len(line.lstrip())
        if (entry := _ENTRY.match(line)) and _file_key(entry[2]) in files:
            name, depth = _file_key(entry[2]), indent
            above = [title for level, title in sections.items() if level > 1]
            summaries[name].append(": ".join([*above, entry[1] + line[entry.end() :]]))
        elif name and line.strip() and indent > depth:
            summaries[name].append(line)
        else:
            name = ""
            own.append(line)
            if section := _SECTION.match(line):
                sections = {n: title for n, title in sections.items() if n < len(section[1])}
                sections[len(section[1])] = section[2].strip()
    return "\n".join(own), summaries


def export_pages(incoming: Incoming, path: Path) -> list[Page]:
    """None of an export's conversations is read."""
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
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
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
