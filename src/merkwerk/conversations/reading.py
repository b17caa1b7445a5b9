"""Finding logs and exports, and streaming their conversations one at a time."""

import codecs
import contextlib
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import ijson

from merkwerk.conversations import exports, logs
from merkwerk.conversations.records import Conversation, LeftOut, json_object
from merkwerk.errors import NotFound

Skip = Callable[[str, str], None]
"""Takes the reason and the place."""

DAMAGED = "damaged or cut off"
_FOREIGN = "no conversations in a known format"
_TOO_LARGE = "JSON object over 64 MB"
_BESIDE = "upload or other file beside an export's conversations"
_SKIPPED_FOLDERS = {
    "subagents": "folder of subagents' logs",
    "tool-results": "folder of tool results",
}
_CONVERSATIONS = re.compile(r"conversations.*\.(?:json|zip)", re.IGNORECASE)
_UPLOAD = re.compile(r"file[-_][A-Za-z0-9]{16}")
_LONGEST_LINE = 16 * 1024 * 1024
_LARGEST_DOCUMENT = 4 * _LONGEST_LINE
_DEEPEST_ZIP = 2
_DEEPEST_JSON = 200
# Real exports pack to about a tenth.
_MOST_INFLATION = 100
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
# RuntimeError is zipfile's word for a password or an unknown compression.
_FAULTS = (ijson.JSONError, BadZipFile, zlib.error, EOFError, ValueError, RuntimeError)


def usual_folders() -> list[Path]:
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    codex = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    gemini = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini"
    folders = [claude / "projects", codex / "sessions", codex / "archived_sessions"]
    folders += sorted(gemini.glob("tmp/*/chats"))
    return [folder for folder in folders if folder.is_dir()]


def files_in(paths: Iterable[Path], skip: Skip) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        skip(str(error.strerror), error.filename)

    for path in paths:
        if path.is_file():
            yield path
        elif not path.is_dir():
            raise NotFound(f"{path} is no file or folder. Name a log, an export or their folder.")
        else:
            for folder, folders, names in os.walk(path, onerror=unreadable):
                for name in sorted(_SKIPPED_FOLDERS.keys() & folders):
                    skip(_SKIPPED_FOLDERS[name], str(Path(folder, name)))
                folders[:] = sorted(set(folders) - {*_SKIPPED_FOLDERS, ".git"})
                for found in (Path(folder, name) for name in sorted(names)):
                    if _UPLOAD.match(found.name):
                        skip(_BESIDE, str(found))
                    elif os.path.isfile(found):  # noqa: PTH113 (Path.is_file may raise)
                        yield found
                    else:
                        skip("no regular file", str(found))


def conversations_in(
    file: IO[bytes], place: str, skip: Skip, depth: int = 0
) -> Iterator[Conversation]:
    """What stands before a damaged spot is still read."""
    try:
        head = file.read(4096)
        file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
        start = b"".join(head.removeprefix(codecs.BOM_UTF8).split())[:2]
        if head.startswith(b"PK") and depth < _DEEPEST_ZIP:
            with ZipFile(file) as archive:
                yield from _archive(archive, place, skip, depth)
        elif start == b"[{" or (start.startswith(b"[") and Path(place).suffix in ("", ".json")):
            yield from _export(file, place, skip)
        elif start.startswith(b"{") or b'\n{"' in head:
            yield from _log(file, place, skip)
        else:
            skip(_FOREIGN, place)
    except _FAULTS:
        skip(DAMAGED, place)


def _archive(archive: ZipFile, place: str, skip: Skip, depth: int) -> Iterator[Conversation]:
    """An upload may itself be a log or broken JSON, so an export's own file names count first."""
    names = {m: PurePosixPath(m.filename).name for m in archive.infolist() if not m.is_dir()}
    is_export = any(map(_CONVERSATIONS.fullmatch, names.values()))
    for member, name in names.items():
        where = f"{place}/{member.filename}"
        if _UPLOAD.match(name) or (is_export and not _CONVERSATIONS.fullmatch(name)):
            skip(_BESIDE, where)
        elif member.file_size > max(_LONGEST_LINE, _MOST_INFLATION * member.compress_size):
            skip(f"unpacks to over {_MOST_INFLATION} times its size, so unpack it first", where)
        else:
            try:
                with archive.open(member) as file:
                    yield from conversations_in(file, where, skip, depth + 1)
            except _FAULTS:
                skip(DAMAGED, where)


def _export(file: IO[bytes], place: str, skip: Skip) -> Iterator[Conversation]:
    known = unknown = 0
    for value in _entries(file):
        if found := exports.from_export(value, lambda reason: skip(reason, place)):
            known += 1
            yield found
        else:
            unknown += 1
    for reason in ["entry that is no conversation"] * unknown if known else [_FOREIGN]:
        skip(reason, place)


def _entries(file: IO[bytes]) -> Iterator[Any]:
    """An array's elements. `ijson.items` needs memory that grows with the square of the depth."""
    depth, builder = 0, ijson.ObjectBuilder()
    for event, value in ijson.basic_parse(file, use_float=True):
        before, depth = depth, depth + _STEPS.get(event, 0)
        if depth > _DEEPEST_JSON:
            raise ValueError("nested too deeply")
        if before and depth:
            builder.event(event, value)
            if depth == 1:
                yield builder.value
                builder = ijson.ObjectBuilder()


def _log(file: IO[bytes], place: str, skip: Skip) -> Iterator[Conversation]:
    faults: list[str] = []
    log = logs.Log(Path(place).stem, faults.append)
    for row in (document_in if is_document(file) else rows_in)(file, faults.append):
        log.add(row)
    if found := log.take():
        for reason in faults:
            skip(reason, place)
        if log.state.source == "gemini":  # it names the folder beside its chats
            with contextlib.suppress(OSError):
                found.cwd = (Path(place).parent.parent / ".project_root").read_text("utf-8").strip()
                found.folder = Path(found.cwd).name
        yield found
    else:
        skip(next((why for why in (logs.SUBAGENT, _TOO_LARGE) if why in faults), _FOREIGN), place)


def is_document(file: IO[bytes]) -> bool:
    """Whether one object spans the lines, as in OpenCode's exports and Gemini's older logs."""
    start = file.tell()
    first, second = file.readline(4), file.readline(4)
    file.seek(start)
    return first.strip() == b"{" and second.startswith((b" ", b"\t"))


def document_in(file: IO[bytes], left_out: LeftOut) -> Iterator[dict[str, Any]]:
    if len(data := file.read(_LARGEST_DOCUMENT)) == _LARGEST_DOCUMENT:
        left_out(_TOO_LARGE)
    elif row := json_object(data):
        yield row


def rows_in(file: IO[bytes], left_out: LeftOut) -> Iterator[dict[str, Any]]:
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            while line and not line.endswith(b"\n"):
                line = file.readline(_LONGEST_LINE)
            left_out("line over 16 MB")
        elif (row := json_object(line)) is not None:
            yield row
        elif line.strip():
            left_out("unreadable line")
        if not line.endswith(b"\n"):
            return  # it is being written, and its rest must not pass for the next line
