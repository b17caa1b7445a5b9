"""Importing a graph file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from merkwerk.guard import object_without_hidden, secret_in
from merkwerk.journal.changes import Edit
from merkwerk.stores.graph import records
from merkwerk.stores.graph.document import Document
from merkwerk.stores.graph.editor import GraphEditor
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.records import ENTITY, OBSERVATION, RELATION, Entity, Relation
from merkwerk.stores.graph.withheld import DELETED, echoed, holds_secret
from merkwerk.text import composed, spellings
from merkwerk.transfer.incoming import Incoming, Report, printable

_NOUNS = {ENTITY: "entities", OBSERVATION: "observations", RELATION: "relations"}


def read(incoming: Incoming, name: str, data: bytes) -> bool:
    """Add the records of a graph file to `incoming`. Returns False if the data holds none."""
    document, findings = Document.parse(data)
    if not len(document):
        return False
    report = incoming.report
    for number, _ in findings.unreadable:
        report.skip(f"{name}:{number}", "The line is no graph record.")
    for entity in document.entities():
        where = f"entity {echoed(entity.name)}"
        if entity.extra.pop(DELETED, False) and all(map(secret_in, entity.observations)):
            report.skip(where, "It was deleted.")
        elif kind := secret_in(entity.name):
            report.skip(where, f"Its name holds a secret ({kind}).")
        else:
            fields = (entity.name, entity.entity_type, *entity.observations)
            title, entity_type, *texts = (report.cleaned(where, text) for text in fields)
            extra = _extra(report, where, entity.extra)
            incoming.entities.append(Entity(title, entity_type, list(dict.fromkeys(texts)), extra))
    for relation in document.relations():
        where = f"relation from {echoed(relation.source)} to {echoed(relation.target)}"
        if any(map(secret_in, relation.triple)):
            report.skip(where, "It holds a secret.")
        else:
            source, target, verb = (report.cleaned(where, text) for text in relation.triple)
            extra = _extra(report, where, relation.extra)
            incoming.relations.append(Relation(source, target, verb, extra))
    if any(e.extra for e in incoming.entities) or any(r.extra for r in incoming.relations):
        report.tell(name, "Its extra keys are kept in the graph file, but are not searched.")
    return True


def merge(incoming: Incoming, editor: GraphEditor) -> None:
    """Add what the graph lacks."""
    place, earlier = editor.store.place, incoming.earlier
    for edit, present in list(_candidates(incoming, editor.mirror)):
        if present or earlier.brought(place, edit.about, edit.after, edit.detail.get("to")):
            incoming.report.known += 1
        else:
            editor.apply(edit)
            text = f"{edit.about}: {edit.after}" if edit.kind == OBSERVATION else None
            incoming.report.add(_NOUNS[edit.kind], text)


def _respelled(incoming: Incoming, mirror: Mirror) -> tuple[list[Entity], list[Relation]]:
    """With each name in the Unicode form that the graph has, or else that the source has first."""
    entities: dict[str, Entity] = {}
    firsts: dict[str, str] = {}

    def spelled(name: str) -> str:
        if name.isascii():
            return name
        if head := mirror.head_like(name):
            return head.about
        first = firsts.setdefault(composed(name), name)
        return name if incoming.keeps_twins else first

    for entity in incoming.entities:
        if first := entities.get(name := spelled(entity.name)):
            reason = f"It joins its other spelling, of the type {echoed(first.entity_type)}."
            incoming.report.tell(f"entity {echoed(name)}", reason)
            texts = list(dict.fromkeys([*first.observations, *entity.observations]))
            entity = Entity(name, first.entity_type, texts, entity.extra | first.extra)
        entities[name] = replace(entity, name=name)
    relations = (
        replace(r, source=spelled(r.source), target=spelled(r.target)) for r in incoming.relations
    )
    return list(entities.values()), list({r.triple: r for r in relations}.values())


def _candidates(incoming: Incoming, mirror: Mirror) -> Iterator[tuple[Edit, bool]]:
    entities, relations = _respelled(incoming, mirror)
    for entity in entities:
        if head := mirror.head(entity.name):
            where, own = f"entity {echoed(entity.name)}", mirror.entity(head)
            if own.entity_type != entity.entity_type:
                incoming.report.tell(where, f"It keeps its type {echoed(own.entity_type)}.")
            if own.extra | entity.extra != own.extra:
                incoming.report.tell(where, "It exists, so it keeps its own extra keys.")
            entity = Entity(entity.name, own.entity_type, entity.observations)
        first, *rest = records.add_entity(entity)
        yield first, bool(head)
        for edit in rest:
            held = (mirror.observation(entity.name, text) for text in spellings(edit.after or ""))
            yield edit, bool(head) and any(held)
    for relation in relations:
        yield records.add_relation(relation), mirror.relation_position(relation.triple) is not None


def _extra(report: Report, where: str, extra: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for key, value in extra.items():
        if holds_secret({key: value}):
            report.skip(where, f"The key {echoed(printable(key))} holds a secret.")
        else:
            kept[key] = value
    return object_without_hidden(kept) if kept else kept
