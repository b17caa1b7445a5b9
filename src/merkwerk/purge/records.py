"""A graph file's content without the text. No I/O."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from merkwerk.purge.needle import Needle
from merkwerk.purge.report import Finding
from merkwerk.stores.graph import dialects
from merkwerk.stores.graph.records import Entity, Relation
from merkwerk.stores.graph.scanning import Damage, decode_joined, scan
from merkwerk.text import compact_json


class Cleaned:
    """Works on the file's own values: the index lacks secrets and whatever cannot be read."""

    def __init__(self, path: Path, data: bytes, needle: Needle) -> None:
        self._path, self._needle = path, needle
        self.found: list[Finding] = []
        self.data = data
        text = decode_joined(data)
        if not (needle.in_text(text) or needle.in_bytes(data)):
            return
        lines = [line for _, value in scan(text) for line in self._lines(value)]
        cleaned = "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")
        if not self.found and not needle.in_bytes(cleaned):
            self._note("text that is part of no record")
        if self.found:
            self.data = cleaned

    def _lines(self, value: Any) -> Iterator[str]:
        if isinstance(value, Damage):
            if not self._drops("unreadable line", value.text):
                yield value.text
        elif not self._needle.in_value(value):
            yield compact_json(value)
        else:
            standard = dialects.standard_record(value)
            for record in [standard] if standard else dialects.records_in(value):
                if isinstance(record, Entity):
                    yield from self._entity(record)
                elif isinstance(record, Relation):
                    yield from self._relation(record)
                elif not self._drops("unreadable line", line := compact_json(record.value)):
                    yield line

    def _entity(self, entity: Entity) -> Iterator[str]:
        name = entity.name
        if self._drops("entity, with all of its observations", name):
            return
        if self._drops("entity type", entity.entity_type, name):
            entity.entity_type = dialects.UNKNOWN_TYPE
        entity.observations = [
            text for text in entity.observations if not self._drops("observation", text, name)
        ]
        yield compact_json(
            {"type": "entity", **entity.as_json(), **self._extra(entity.extra, name)}
        )

    def _relation(self, relation: Relation) -> Iterator[str]:
        label = f"{relation.source} → {relation.relation_type} → {relation.target}"
        if self._needle.in_value(relation.triple):
            self._note("relation", label)
        else:
            extra = self._extra(relation.extra, label)
            yield compact_json({"type": "relation", **relation.as_json(), **extra})

    def _extra(self, extra: dict[str, Any], owner: str) -> dict[str, Any]:
        kept = {
            key: value for key, value in extra.items() if not self._needle.in_value((key, value))
        }
        for key in extra:
            if key not in kept:
                self._note("extra key", f"{owner}: {key}")
        return kept

    def _drops(self, kind: str, text: str, owner: str = "") -> bool:
        if holds := self._needle.in_text(text):
            self._note(kind, f"{owner}: {text}" if owner else text)
        return holds

    def _note(self, kind: str, text: str = "") -> None:
        self.found.append(self._needle.finding(self._path, kind, text))
