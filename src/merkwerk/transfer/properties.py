"""Frontmatter as people and models write it, which YAML would cut short at `#` or refuse at `:`."""

import contextlib
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from merkwerk.stores.notes import frontmatter
from merkwerk.stores.notes.records import Fault
from merkwerk.text import LINE_END

_FENCED = re.compile(
    r"(\s*(?:<!--[^>]*-->\s*)*)---[ \t]*(?:\r\n|\r|\n)"
    r"(.*?)(?<=[\r\n])(?:---|\.\.\.)[ \t]*(?:\r\n|\r|\n|\Z)",
    re.DOTALL,
)
_ENTRY_START = re.compile(r"\n(?=[^\s\]}-])")
_KEY = re.compile(r"([^\s#:][^:\n]*):(?!//)")


@dataclass(frozen=True)
class Property:
    key: str
    """Empty for a comment or a stray line."""
    texts: tuple[str, ...]

    @property
    def name(self) -> str:
        return re.sub(r"[\W_]", "", self.key.lower())

    @property
    def text(self) -> str:
        return ", ".join(self.texts)

    def __str__(self) -> str:
        return f"{self.key}: {self.text}".strip() if self.key else self.text


def words(*texts: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", " ".join(texts)).casefold()))


def split(text: str) -> tuple[list[Property], str]:
    """The properties, and the rest of the text."""
    fenced = _FENCED.match(text)
    if not fenced or (":" not in fenced[2] and fenced[2].strip()):  # prose between two rules
        return [], text
    return list(_properties(LINE_END.sub("\n", fenced[2]))), fenced[1] + text[fenced.end() :]


def _properties(block: str, nested: bool = False) -> Iterator[Property]:
    for entry in filter(str.strip, _ENTRY_START.split(textwrap.dedent(block))):
        if not (key := _KEY.match(entry := entry.strip())):
            yield Property("", (" ".join(entry.lstrip("#").split()),))
        elif key[1] == "metadata" and not nested:  # Claude Code keeps the type there
            inner = entry[key.end() :]
            if inner.strip().startswith("{"):
                inner = re.sub(r",\s*(?=\w+:)", "\n", inner.strip().strip("{ }"))
            yield from _properties(inner, nested=True)
        else:
            yield Property(key[1].strip("\"' \t"), _texts(entry[key.end() :]))


def _texts(written: str) -> tuple[str, ...]:
    """What YAML reads, if that is a text or a list of texts with all the words."""
    texts = [written]
    if written.lstrip().startswith(("'", '"', "[", "-", "|", ">")):
        with contextlib.suppress(Fault, KeyError, UnicodeError):
            matter = frontmatter.read(f"---\nkey: {written}\n---\n")
            value = matter.fields["key"].value if matter else None
            read = value if isinstance(value, list) else [value]
            plain = (word for word in written.split() if "\\" not in word)  # no escapes
            if all(isinstance(text, str) for text in read) and words(*plain) <= words(*read):
                texts = [str(text).encode().decode() for text in read]  # no half emoji
    return tuple(" ".join(text.split()) for text in texts if text.strip())
