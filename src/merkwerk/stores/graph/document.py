"""A graph file in memory: read from any form, changed by edits, written in ours. No I/O."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from merkwerk.guard import secret_in, without_hidden
from merkwerk.guard.hidden import is_plain
from merkwerk.journal.changes import Edit
from merkwerk.storage.courtesy import politely
from merkwerk.stores.graph import dialects, records
from merkwerk.stores.graph.dialects import Damage, decode_joined, scan
from merkwerk.stores.graph.records import ENTITY, OBSERVATION, Entity, Relation, Triple
from merkwerk.stores.graph.withheld import DELETED, has_withheld_part
from merkwerk.text import compact_json

_quote = json.encoder.encode_basestring
_ENTITY_START = b'{"type":"entity","name":'
_RELATION_START = b'{"type":"relation","from":'
_RELATION_KEY = re.compile(rb'.*?,"relationType":"(?:[^"\\]|\\.)*"')
_STRING = r'"[^"\\\0-\x1f]*+(?:\\["\\nrt][^"\\\0-\x1f]*+)*+"'
# Exactly as we and the reference server would write it, so it need not be decoded and written.
_OWN_LINE = re.compile(
    rf'(?P<line>(?:(?P<entity>\{{"type":"entity","name":{_STRING}),"entityType":{_STRING},'
    rf'"observations":\[(?P<texts>(?:{_STRING}(?:,{_STRING})*+)?+)\]'
    rf'|(?P<relation>\{{"type":"relation","from":{_STRING},"to":{_STRING},'
    rf'"relationType":{_STRING}))\}})(?:\r?\n|\Z)'
)
_LINES_AT_ONCE = 500


def _encode(text: str) -> bytes:
    # A lone surrogate can only stand in a JSON string, where this writes the right escape.
    return text.encode("utf-8", "backslashreplace")


def _entity_key(name: str) -> bytes:
    return _ENTITY_START + _encode(_quote(name))


def _relation_key(triple: Triple) -> bytes:
    source, target, relation_type = map(_quote, triple)
    key = f'{{"type":"relation","from":{source},"to":{target},"relationType":{relation_type}'
    return _encode(key)


def _ending(extra: dict[str, Any]) -> bytes:
    return b"," + _encode(compact_json(extra))[1:] if extra else b"}"


def _entity_line(entity: Entity) -> bytes:
    texts = ",".join(map(_quote, entity.observations))
    middle = f',"entityType":{_quote(entity.entity_type)},"observations":[{texts}]'
    return _entity_key(entity.name) + _encode(middle) + _ending(entity.extra)


def _decoded(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    rest = iter(lines)
    while some := b",".join(itertools.islice(rest, _LINES_AT_ONCE)):
        yield from politely(json.loads(f"[{some.decode()}]"))


def _entity_of(record: dict[str, Any]) -> Entity:
    del record["type"]
    return Entity(record.pop("name"), record.pop("entityType"), record.pop("observations"), record)


def _relation_of(record: dict[str, Any]) -> Relation:
    del record["type"]
    return Relation(record.pop("from"), record.pop("to"), record.pop("relationType"), record)


def _are_distinct(strings: str) -> bool:
    """`strings` is the inside of a JSON list."""
    texts = json.loads(f"[{strings}]") if "\\" in strings else strings[1:-1].split('","')
    return len(set(texts)) == len(texts)


class _Lines:
    """Lines in file order, by key. Insertions are sorted in when the lines are read."""

    def __init__(self) -> None:
        self.by_key: dict[bytes, bytes] = {}
        self._after: defaultdict[bytes | None, list[bytes]] = defaultdict(list)

    def add(self, key: bytes, line: bytes, *after: bytes | None) -> None:
        """Add a line at the end, after the given key, or first if that is None."""
        self.by_key[key] = line
        if after and (after[0] is None or after[0] in self.by_key):
            self._after[after[0]].append(key)

    def remove(self, key: bytes) -> None:
        self._settle()
        self.by_key.pop(key, None)

    def __iter__(self) -> Iterator[bytes]:
        self._settle()
        return iter(self.by_key.values())

    def _settle(self) -> None:
        if not self._after:
            return
        inserted = {key for keys in self._after.values() for key in keys}
        stack = [key for key in reversed(self.by_key) if key not in inserted] + self._after[None]
        ordered = {}
        while stack:
            key = stack.pop()
            ordered[key] = self.by_key[key]
            stack += self._after.get(key, ())
        self.by_key, self._after = ordered, defaultdict(list)


def follows(edit: Edit) -> list[Any]:
    return [edit.detail["follows"]] if "follows" in edit.detail else []


class _Draft:
    """An entity that is being changed. It stays parsed, so many edits cost no more than one."""

    def __init__(self, entity: Entity) -> None:
        self.entity = entity
        self._stored: list[str] = []
        self.texts: dict[str, list[str]] = {}
        """Each text as it is shown, with the forms in which it is stored."""
        self._extend(entity)

    def merge(self, other: Entity) -> None:
        if self.entity.entity_type == dialects.UNKNOWN_TYPE:
            self.entity.entity_type = other.entity_type
        self.entity.extra = other.extra | self.entity.extra
        self._extend(other)

    def apply(self, edit: Edit) -> None:
        place = None
        for form in self.texts.pop(edit.before, ()) if edit.before is not None else ():
            last = len(self._stored) - 1
            place = last if self._stored[last] == form else self._stored.index(form)
            del self._stored[place]
        if edit.after is not None and edit.after not in self.texts:
            self._stored.insert(self._place_for(edit) if place is None else place, edit.after)
            self.texts[edit.after] = [edit.after]

    def shows_text(self) -> bool:
        """Whether it has an observation that is not withheld."""
        return not all(map(secret_in, self._stored))

    def finish(self) -> Entity:
        self.entity.observations = self._stored
        return self.entity

    def _extend(self, entity: Entity) -> None:
        for text in entity.observations:
            forms = self.texts.setdefault(without_hidden(text), [])
            if text not in forms:
                forms.append(text)
                self._stored.append(text)

    def _place_for(self, edit: Edit) -> int:
        for ref in follows(edit):
            if ref is None:
                return 0
            for text in reversed(self.texts):  # an undo restores in order: mostly the newest
                if records.observation_ref(edit.about, text).startswith(ref):
                    return self._stored.index(self.texts[text][-1]) + 1
        return len(self._stored)


@dataclass
class Findings:
    """What reading a file found besides its records."""

    unreadable: list[tuple[int, str]] = field(default_factory=list)
    """Line numbers, each with the text that could not be read."""
    is_graph: bool = True
    foreign: bool = False
    """Whether our form differs by more than spacing, line ends and order."""
    tidy: bool = True
    """Whether the file is in our form to the byte, so that `Document.split` may read it."""


class Document:
    """Records are kept as the lines that we would write, and parsed only when they are needed."""

    def __init__(self) -> None:
        self._markers: dict[bytes, None] = {}
        self._entities = _Lines()
        self._relations = _Lines()
        self._drafts: dict[bytes, _Draft] = {}
        self.splittable = True
        """Whether `split` may read what `dump` gives: each line starts with its key."""

    @classmethod
    def parse(cls, data: bytes) -> tuple["Document", Findings]:
        document, findings = cls(), Findings()
        text = decode_joined(data)
        values = readable = 0
        for number, value in politely(scan(text, _OWN_LINE)):
            values += 1
            if isinstance(value, re.Match):
                readable += 1
                document._take(value)
                continue
            if isinstance(value, Damage):
                findings.unreadable.append((number, value.text))
                continue
            standard = dialects.standard_record(value)
            found = [standard] if standard else list(dialects.records_in(value))
            findings.foreign |= standard is None and found != [dialects.Marker(value)]
            for record in found:
                if isinstance(record, dialects.Marker):
                    document._markers[_encode(compact_json(record.value))] = None
                elif isinstance(record, dialects.Unreadable):
                    findings.unreadable.append((number, compact_json(record.value)))
                else:
                    document._merge(record)
                    readable += 1
        findings.is_graph = readable > 0 or not findings.unreadable
        lines = len(document) + len(document._markers)
        findings.foreign |= values != lines or _encode(text) != data
        del text
        ours = document.dump()
        findings.tidy = document.splittable and (ours == data or ours == data + b"\n")
        return document, findings

    @classmethod
    def split(cls, data: bytes) -> "Document":
        """Read a file that is known to be tidy, ten times faster than `parse`."""
        document = cls()
        entities, relations = document._entities.by_key, document._relations.by_key
        for line in politely(data.splitlines()):
            # Quotes are escaped inside a string, so these marks cannot be part of a name.
            if line.startswith(_ENTITY_START):
                entities[line[: line.index(b',"entityType":"')]] = line
            elif line and not (entities or line.startswith(_RELATION_START)):
                document._markers[line] = None
            elif line.endswith(b'"}') and line.count(b'":') == 4:
                relations[line[:-1]] = line
            elif key := _RELATION_KEY.match(line):
                relations[key[0]] = line
        return document

    def __len__(self) -> int:
        return len(self._entities.by_key) + len(self._relations.by_key)

    def dump(self) -> bytes:
        self._store_drafts()
        return b"\n".join([*self._markers, *self._entities, *self._relations, b""])

    def entities(self) -> Iterator[Entity]:
        self._store_drafts()
        return map(_entity_of, _decoded(self._entities))

    def relations(self) -> Iterator[Relation]:
        return map(_relation_of, _decoded(self._relations))

    def apply(self, edit: Edit) -> None:
        """Edits name things as callers see them, which may differ from how they are stored."""
        if edit.kind == ENTITY:
            self._edit_entity(edit)
        elif edit.kind == OBSERVATION:
            self._edit_observation(edit)
        else:
            self._edit_relation(edit)

    def _take(self, own: re.Match[str]) -> None:
        """Keep a line as it stands, unless something in it is repeated or named by hidden text."""
        line, entity, texts, relation = own.groups()
        by_key, key = (self._entities if entity else self._relations).by_key, entity or relation
        is_new = is_plain(key) and (encoded := key.encode()) not in by_key
        if is_new and (not texts or _are_distinct(texts)):
            by_key[encoded] = line.encode()
        else:
            record = json.loads(line)
            self._merge(_entity_of(record) if entity else _relation_of(record))

    def _merge(self, record: Entity | Relation) -> None:
        if isinstance(record, Relation):
            source, target, relation_type = map(without_hidden, record.triple)
            own_key = key = _relation_key(record.triple)
            if (source, target, relation_type) != record.triple:
                key, self.splittable = _relation_key((source, target, relation_type)), False
            if earlier := self._relations.by_key.get(key):
                record.extra |= _relation_of(json.loads(earlier.decode())).extra
            self._relations.add(key, own_key + _ending(record.extra))
            return
        name = without_hidden(record.name)
        self.splittable &= name == record.name
        key = _entity_key(name)
        if key in self._entities.by_key:
            self._draft(key).merge(record)
        else:
            record.observations = list(dict.fromkeys(record.observations))
            self._entities.add(key, _entity_line(record))

    def _edit_entity(self, edit: Edit) -> None:
        key = _entity_key(edit.about)
        if key not in self._entities.by_key:
            if edit.after is not None:
                entity = Entity(edit.about, edit.after, (), edit.detail.get("extra", {}))
                after = [None if name is None else _entity_key(name) for name in follows(edit)]
                self._entities.add(key, _entity_line(entity), *after)
        elif edit.after is None:
            # Its observations were removed first. Any that remain were added by hand meanwhile.
            draft = self._draft(key)
            if draft.shows_text():
                return
            if has_withheld_part(draft.finish()):
                draft.entity.extra[DELETED] = True
            else:
                self._entities.remove(key)
                del self._drafts[key]
        else:
            self._set_type(key, edit, edit.after)

    def _set_type(self, key: bytes, edit: Edit, entity_type: str) -> None:
        """Also brings back a deleted entity whose line was kept for its secrets."""
        draft = self._draft(key)
        entity = draft.entity
        if entity.extra.pop(DELETED, False):
            line = self._entities.by_key[key]
            self._entities.remove(key)
            after = [None if name is None else _entity_key(name) for name in follows(edit)]
            self._entities.add(key, line, *after)
        elif edit.before is None:
            return
        if secret_in(entity.entity_type):  # kept as a withheld observation
            draft.merge(Entity(entity.name, entity_type, [entity.entity_type]))
        entity.entity_type = entity_type

    def _edit_observation(self, edit: Edit) -> None:
        key = _entity_key(edit.about)
        if key not in self._entities.by_key:
            if edit.after is None:
                return
            self._entities.add(key, _entity_line(Entity(edit.about, edit.detail["type"])))
        self._draft(key).apply(edit)

    def _edit_relation(self, edit: Edit) -> None:
        relation = records.relation_of(edit)
        key = _relation_key(relation.triple)
        if edit.after is None:
            self._relations.remove(key)
        elif key not in self._relations.by_key:
            after = [triple and _relation_key(triple) for triple in follows(edit)]
            self._relations.add(key, key + _ending(relation.extra), *after)

    def _draft(self, key: bytes) -> _Draft:
        if key not in self._drafts:
            self._drafts[key] = _Draft(_entity_of(json.loads(self._entities.by_key[key].decode())))
        return self._drafts[key]

    def _store_drafts(self) -> None:
        for key, draft in politely(self._drafts.items()):
            self._entities.by_key[key] = _entity_line(draft.finish())
        self._drafts.clear()
