"""Importing Claude Code's auto-memory: a folder of pages, with a MEMORY.md that lists them."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from merkwerk.storage.decoding import decode
from merkwerk.transfer import pages, properties
from merkwerk.transfer.folders import Page, page_of, pages_below
from merkwerk.transfer.incoming import Incoming, Report

_INDEX = "MEMORY.md"
_ENTRY = re.compile(r"\s*(?:[-*+] +)?\[([^\]]+)\]\(([^():]+\.md)\)")
_SECTION = re.compile(r"(#{1,6})[ \t]+(.*)")
_PROFILE_MARK = re.compile(r"^(?:§|#+ +Pinned)\s*$", re.MULTILINE | re.IGNORECASE)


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
