"""Erasing a text from a graph file and the files beside it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from merkwerk.erasing import Finding, Needle, Step
from merkwerk.storage import files
from merkwerk.stores.graph import dialects
from merkwerk.stores.graph.dialects import Damage, decode_joined, scan
from merkwerk.stores.graph.document import Document
from merkwerk.stores.graph.file import GraphFile, Pending
from merkwerk.stores.graph.records import Entity, Relation
from merkwerk.text import compact_json

if TYPE_CHECKING:
    from merkwerk.stores.graph.store import GraphStore


class Cleaned:
    """Works on the file's own values: the index lacks secrets and whatever cannot be read."""

    def __init__(self, path: Path, needle: Needle) -> None:
        self._path, self._needle = path, needle
        self.found: list[Finding] = []
        self.data = data = files.read_bytes(path)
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
        extra = self._extra(entity.extra, name)
        yield compact_json({"type": "entity", **entity.as_json(), **extra})

    def _relation(self, relation: Relation) -> Iterator[str]:
        label = f"{relation.source} → {relation.relation_type} → {relation.target}"
        if self._needle.in_value(relation.triple):
            self._note("relation", label)
        else:
            extra = self._extra(relation.extra, label)
            yield compact_json({"type": "relation", **relation.as_json(), **extra})

    def _extra(self, extra: dict[str, Any], owner: str) -> dict[str, Any]:
        kept = {}
        for key, value in extra.items():
            if self._needle.in_value((key, value)):
                self._note("extra key", f"{owner}: {key}")
            else:
                kept[key] = value
        return kept

    def _drops(self, kind: str, text: str, owner: str = "") -> bool:
        if holds := self._needle.in_text(text):
            self._note(kind, f"{owner}: {text}" if owner else text)
        return holds

    def _note(self, kind: str, text: str = "") -> None:
        self.found.append(self._needle.finding(self._path, kind, text))


def steps(store: "GraphStore", needle: Needle) -> Iterator[Step]:
    file = store.file

    def erase() -> None:
        if any(_find(file, needle)):
            store.checkpoint()
            _erase(file, needle)

    yield Step([file.path, file.pending, *_copies(file)], lambda: _find(file, needle), erase)
    yield needle.in_temporaries(_temporaries(file))


def _copies(file: GraphFile) -> list[Path]:
    paths = [file.rejected, *file.backups()]
    legacy = file.path.with_suffix(".json")
    if file.path.suffix == ".jsonl" and legacy.is_file():
        with contextlib.suppress(OSError):
            paths += [legacy.resolve()] if Document.parse(legacy.read_bytes())[1].is_graph else []
    return paths


def _temporaries(file: GraphFile) -> list[Path]:
    # By pattern, since the backup that a killed process was writing does not exist.
    ours = f".{file.path.name}.", f".{file.path.stem}.json."
    found = (path for path in file.path.parent.glob(".*.tmp") if path.name.startswith(ours))
    return sorted(path for path in found if not path.is_symlink())


def _find(file: GraphFile, needle: Needle) -> Iterator[Finding]:
    for path in (file.path, *_copies(file)):
        yield from Cleaned(path, needle).found
    pending = Pending.read(file.pending)
    for edit in (edit for entry in pending.entries for edit in entry.edits):
        if needle.in_value([edit.about, edit.before, edit.after, *edit.detail.values()]):
            text = f"{edit.about}: {edit.after or edit.before}"
            yield needle.finding(file.pending, f"pending {edit.kind}", text)
    if needle.in_value(pending.unreadable):
        yield needle.finding(file.pending, "unreadable line")


def _erase(file: GraphFile, needle: Needle) -> None:
    for path in _copies(file):
        if (cleaned := Cleaned(path, needle)).found:
            files.replace(path, cleaned.data)
    if not (cleaned := Cleaned(file.path, needle)).found:
        return
    file.require_writable()
    data = cleaned.data
    if not Document.parse(data)[1].is_graph:  # unreadable lines alone would pass for a wrong file
        file.keep_unreadable(data.splitlines())
        data = b""
    file.sign(files.digest(data))
    if file.in_place:
        copy = files.write_temporary(file.path, data)
        files.overwrite(file.path, data)
        copy.unlink()
    else:
        files.replace(file.path, data)
