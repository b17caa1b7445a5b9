"""The YAML between a note's `---` lines, as texts and lists of texts, with their places."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from merkwerk.stores.notes.records import Fault
from merkwerk.text import line_at

_OPENING = re.compile(r"\s*(?:<!--[^>]*-->\s*)*---[ \t]*(?:\r\n|\r|\n)")
_CLOSING = re.compile(r"(?<=[\r\n])(?:---|\.\.\.)[ \t]*(?:\r\n|\r|\n|\Z)")
_JSON_LINE = re.compile(r' *([a-z_]+) *: *(".*"|\[.*\])[ \r]*\n')
_NULLS = ("", "~", "null", "Null", "NULL")
_DEEPEST = 20


@dataclass(frozen=True)
class Field:
    value: Any
    """A text, None, a list of these, or for anything more complex a dict."""
    start: int
    end: int
    """Where the value stands in the file's text."""


@dataclass(frozen=True)
class Frontmatter:
    fields: dict[str, Field]
    end: int
    """Where the closing line starts."""
    body_start: int


def read(text: str) -> Frontmatter | None:
    """None if the text has none."""
    if not (opening := _OPENING.match(text)):
        return None
    if not (closing := _CLOSING.search(text, opening.end())):
        raise Fault("The frontmatter has no closing --- line.", 1)
    start, end = opening.end(), closing.start()
    if ":" not in text[start:end] and text[start:end].strip():
        return None  # prose between two rules
    fields: dict[str, Field] = {}
    for key, field in _json_fields(text, start, end) or _Yaml(text, start, end).fields():
        if key in fields:
            raise Fault("A key stands twice in the frontmatter.", line_at(text, field.start))
        fields[key] = field
    return Frontmatter(fields, end, closing.end())


def _json_fields(text: str, position: int, end: int) -> list[tuple[str, Field]]:
    """The form that tools write. Quicker than YAML, which also misreads some JSON strings."""
    fields = []
    with contextlib.suppress(ValueError, RecursionError):
        while line := _JSON_LINE.match(text, position, end):
            value = json.loads(line[2])
            if isinstance(value, list) and not all(isinstance(part, str) for part in value[:1000]):
                break
            fields.append((line[1], Field(value, *line.span(2))))
            position = line.end()
    return fields if position == end else []


class _Yaml:
    """Reads events rather than objects, so that `no` stays a word and nothing is ever expanded."""

    def __init__(self, text: str, start: int, end: int) -> None:
        import yaml

        self._text, self._start = text, start
        self._anchored: dict[str, Any] = {}
        # People indent with tabs, which YAML forbids.
        source = re.sub(r"(?m)^\t+", lambda tabs: " " * len(tabs[0]), text[start:end])
        self._events = yaml.parse(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader))

    def fields(self) -> list[tuple[str, Field]]:
        import yaml

        try:
            return list(self._fields())
        except yaml.YAMLError as error:
            mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
            if getattr(error, "context", "") == "while parsing a block mapping":
                mark = getattr(error, "problem_mark", mark)
            raise Fault(
                "The frontmatter is not valid YAML. Put quotes around a value with : or # in it.",
                line_at(self._text, self._start + (mark.index if mark else 0)),
            ) from error

    def _fields(self) -> Iterator[tuple[str, Field]]:
        for event in self._events:
            if _kind(event) == "MappingStart":
                break
            if _kind(event) in ("Scalar", "SequenceStart", "Alias"):
                raise self._fault("The frontmatter must consist of key: value lines.", event)
        for event in self._events:
            if _kind(event) == "MappingEnd":
                break
            key, first = self._value(event, 0)[0], next(self._events)
            value, last = self._value(first, 0)
            marks: tuple[Any, Any] = first.start_mark, last
            yield str(key), Field(value, *(self._start + mark.index for mark in marks))
        for event in self._events:
            if _kind(event) == "DocumentStart":
                raise self._fault("The frontmatter holds more than one YAML document.", event)

    def _value(self, event: Any, depth: int) -> tuple[Any, Any]:
        """The value that starts with this event, and the mark of its end."""
        kind = _kind(event)
        if kind == "Scalar":
            value = None if not event.style and event.value in _NULLS else event.value
            self._anchored[event.anchor] = value
            return value, event.end_mark
        if kind == "Alias":
            if event.anchor not in self._anchored or len(repr(self._anchored[event.anchor])) > 200:
                raise self._fault("A YAML alias may only repeat a short value.", event)
            return self._anchored[event.anchor], event.end_mark
        if depth > _DEEPEST:
            raise self._fault("The frontmatter is nested too deeply.", event)
        values, last = [], event.end_mark
        while not _kind(inner := next(self._events)).endswith("End"):
            value, last = self._value(inner, depth + 1)
            values.append(value)
        self._anchored[event.anchor] = values if kind == "SequenceStart" else {}
        # Without brackets, the end's mark lies beyond any comments, at the next key.
        return self._anchored[event.anchor], inner.end_mark if event.flow_style else last

    def _fault(self, reason: str, event: Any) -> Fault:
        return Fault(reason, line_at(self._text, self._start + event.start_mark.index))


def _kind(event: object) -> str:
    return type(event).__name__.removesuffix("Event")
