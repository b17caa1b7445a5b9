"""The blocks of a Markdown text: what can be understood, found and removed by itself."""

import functools
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
# Text pasted from a web page or typed on a Mac has these after its bullets.
SPACES = " \t\xa0\u2007\u202f\u3000"
_ODD_SPACE = re.compile(f"[{SPACES[2:]}]")
_LEAD_IN = re.compile(
    r"[*_]{0,3}(\w[^\r\n]{0,118}?)[*_]{0,3}[:：][*_]{0,3}|\*\*(\w[^\r\n*.!]{0,60})\*\*"
)


@dataclass(frozen=True)
class Heading:
    level: int
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Block:
    start: int
    end: int
    """Line numbers from 0, the end excluded. Blank lines around the block are not part of it."""
    headings: tuple[Heading, ...]
    """Those that it stands under, outermost first."""
    is_item: bool = False
    is_paragraph: bool = False
    continues_list: bool = False


def lead_in(text: str) -> str | None:
    """The words of a line that only announces what follows, such as `**How to apply:**`."""
    found = _LEAD_IN.fullmatch(text.strip())
    return (found[1] or found[2]).strip() if found else None


def lines_of(text: str) -> list[str]:
    """With their endings. Unlike `str.splitlines`, only what Markdown counts as one."""
    return _LINE.findall(text)


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable("table").disable(["inline", "text_join", "reference"])


def outline(text: str) -> tuple[list[Block], list[Heading]]:
    """Top-level paragraphs, fences, tables, quotes and list items; and the headings."""
    lines, tokens = lines_of(text), _parser().parse(_ODD_SPACE.sub(" ", text))
    blocks: list[Block] = []
    headings: list[Heading] = []
    above: tuple[Heading, ...] = ()
    for number, token in enumerate(tokens):
        is_item = token.type == "list_item_open" and token.level == 1
        if not token.map or not (is_item or token.level == 0) or token.type.endswith("list_open"):
            continue
        start, end = token.map[0], min(token.map[1], len(lines))
        if token.type == "heading_open":
            heading = Heading(int(token.tag[1]), tokens[number + 1].content, start, end)
            above = (*(other for other in above if other.level < heading.level), heading)
            headings.append(heading)
        elif token.type != "hr" and _COMMENT.sub("", "".join(lines[start:end])).strip():
            while not lines[end - 1].strip():
                end -= 1
            continues = is_item and tokens[number - 1].type == "list_item_close"
            is_paragraph = token.type == "paragraph_open"
            blocks.append(Block(start, end, above, is_item, is_paragraph, continues))
    return blocks, headings
