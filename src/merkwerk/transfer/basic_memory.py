"""The observations and relations that basic-memory writes as list items in a note."""

import re
from collections.abc import Iterator

from merkwerk.markdown import lines_of, outline

_SECTIONS = {"observations", "relations"}
_ITEM = re.compile(r"\s*[-*+]\s+(.*\S)")
# One character in brackets is a checkbox, and a bracket after them makes a link.
_OBSERVATION = re.compile(r"\[[^\[\]()]{2,}\]\s+\S|(?!\[.\]).*\s#[^\W\d]")
_RELATION = re.compile(r"""(?:"([^"]+)"|'([^']+)'|([\w-]+))\s+\[\[([^\[\]|#]+)[^\[\]]*\]\]""")
_CONTEXT = re.compile(r"\s*(?:\(.*\))?")


def read(prose: str, title: str, permalink: bool) -> tuple[list[str], list[tuple[str, str]]]:
    """The observations, and each relation's type and target. Other tools' notes have none."""
    observations: list[str] = []
    relations: list[tuple[str, str]] = []
    if not permalink and not any(section in prose.lower() for section in _SECTIONS):
        return observations, relations
    for text, headings in _items(prose):
        if not permalink and _SECTIONS.isdisjoint(map(str.lower, headings)):
            continue
        if (found := _RELATION.match(text)) and _CONTEXT.fullmatch(text, found.end()):
            relations.append((found[1] or found[2] or found[3], found[4].strip()))
        elif _OBSERVATION.match(text):
            # A heading may say whose fact it is.
            owners = [h for h in headings if h.lower() not in {title.lower(), *_SECTIONS}]
            observations.append(": ".join([*owners, text]))
    return observations, relations


def _items(prose: str) -> Iterator[tuple[str, list[str]]]:
    lines = lines_of(prose)
    for block in outline(prose)[0]:
        items: list[list[str]] = []
        for line in lines[block.start : block.end]:
            if item := _ITEM.match(line):
                items.append([item[1]])
            elif items and line.strip():
                items[-1].append(line.strip())
        yield from ((" ".join(item), [h.text for h in block.headings]) for item in items)
