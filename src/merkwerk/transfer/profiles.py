"""Importing USER.md and MEMORY.md."""

import re

from merkwerk.errors import BadInput
from merkwerk.guard import takeover_in
from merkwerk.markdown import lines_of
from merkwerk.storage.decoding import decode
from merkwerk.stores.profile import splicing
from merkwerk.stores.profile.document import Block, Document, Target, Trail, about_of
from merkwerk.stores.profile.editor import ProfileEditor
from merkwerk.text import caseless, quoted
from merkwerk.transfer.incoming import Incoming, Report

NAMES: dict[Target, str] = {"user": "USER.md", "memory": "MEMORY.md"}
_HEADING = re.compile(r"#{1,6}(?= )")


def read(incoming: Incoming, target: Target, data: bytes) -> None:
    incoming.profile[target] = admitted(incoming.report, NAMES[target], target, data)


def admitted(report: Report, name: str, target: Target, data: bytes) -> str:
    """The file's text as the guard lets it in."""
    document = Document.parse(target, report.cleaned(name, decode(data), flag=False))
    raws, parts = {block.raw for block in document.blocks}, []
    for line, part in document.parts():
        if kind := takeover_in(part):
            report.skip(f"{name}:{line}", f"It reads like an attempt to take over ({kind}).")
            part = "" if part in raws else _structure_of(part)
        parts.append(part)
    return "".join(parts)


def _structure_of(gap: str) -> str:
    """Separators and headings alone. Without a heading, its blocks could end up pinned."""
    kept = []
    for line in map(str.strip, lines_of(gap)):
        if heading := _HEADING.match(line):
            kept.append(heading[0] if takeover_in(line) else line)
        elif line == "§":
            kept.append(line)
    return "\n\n".join(["", *kept, ""])


def merge(incoming: Incoming, editor: ProfileEditor, text: str) -> None:
    """Add the blocks that the file lacks. The same words under "Ida" and "Carl" are two facts."""
    report, ours, place = incoming.report, editor.document, editor.store.place
    theirs = Document.parse(ours.target, text)
    present = {(block.key, caseless(block.about)) for block in ours.blocks}

    def is_known(block: Block) -> bool:
        last = block.trail[-1][1] if block.trail else ""  # all that format 1 recorded
        brought = (incoming.earlier.brought(place, a, block.text) for a in (block.about, last))
        return (block.key, caseless(block.about)) in present or any(brought)

    new = [block for block in theirs.blocks if not is_known(block)]
    report.known += len(theirs.blocks) - len(new)
    # An undone import leaves its headings behind, and they are no reason to merge.
    own_lines = _lines(ours) - _lines(theirs) - {"", "<!-- -->"}
    blank = not (ours.blocks or editor.version.has_secret or own_lines)
    if blank and len(new) == len(theirs.blocks):
        editor.document = theirs
    else:
        new = _insert(editor, new, report)
    for block in new:
        report.add(f"blocks in {editor.store.name}", block.text)


def _lines(document: Document) -> set[str]:
    return set(map(str.strip, lines_of(document.text)))


def _insert(editor: ProfileEditor, blocks: list[Block], report: Report) -> list[Block]:
    document, added, trails = editor.document, [], dict[str, Trail]()
    for block in blocks:
        if block.about not in trails:
            ours = document.trail_named(block.about)
            same = caseless(about_of(ours)) == caseless(block.about)
            trails[block.about] = ours if same and about_of(ours) != block.about else block.trail
        try:
            raw = splicing.form(document, block.raw)
            document = splicing.insert(document, raw, block.pinned, trails[block.about])
            added.append(block)
        except BadInput as error:
            report.skip(f"{editor.store.name}: {quoted(block.text)}", str(error))
    editor.document = document
    return added
