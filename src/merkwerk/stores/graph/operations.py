"""The nine graph operations, for one caller."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from merkwerk.caller import Caller
from merkwerk.errors import NotFound
from merkwerk.guard import Guard, require_text, without_hidden
from merkwerk.journal.changes import Change
from merkwerk.settings import Settings
from merkwerk.storage.database import operation
from merkwerk.stores.graph import edits, paging, searching
from merkwerk.stores.graph.editor import Editor
from merkwerk.stores.graph.names import close_names, describe_missing
from merkwerk.stores.graph.records import Entity, Relation, Subgraph
from merkwerk.stores.graph.store import GraphStore
from merkwerk.stores.graph.withheld import echoed
from merkwerk.text import counted, listed

ADVISE_SEARCH_ABOVE = 100

T = TypeVar("T")
Observations = Sequence[tuple[str, Sequence[str]]]
"""Entities' names, each with some texts."""


@dataclass
class Outcome(Generic[T]):
    done: list[T] = field(default_factory=list)
    """What was really added or deleted."""
    change: str | None = None
    """None if nothing changed."""
    notices: list[str] = field(default_factory=list)


class Graph:
    def __init__(self, store: GraphStore, caller: Caller, settings: Settings) -> None:
        self.database = store.database
        self._store = store
        self._caller = caller
        self._settings = settings

    @operation
    def create_entities(self, entities: Sequence[Entity]) -> Outcome[Entity]:
        """Add those whose name is new."""
        guard, outcome = Guard(), Outcome[Entity]()
        wanted: dict[str, tuple[str, dict[str, None]]] = {}
        for number, entity in enumerate(entities):
            name = guard.admit(f"entities[{number}].name", entity.name)
            entity_type = guard.admit(f"entities[{number}].entityType", entity.entity_type)
            texts = _admit_all(guard, f"entities[{number}].observations", entity.observations)
            wanted.setdefault(name, (entity_type, {}))[1].update(dict.fromkeys(texts))
        with self._editing("create_entities", outcome, guard) as editor:
            mirror, skipped = editor.mirror, []
            for name, (entity_type, distinct) in wanted.items():
                if not mirror.head(name):
                    outcome.done.append(Entity(name, entity_type, list(distinct)))
                    editor.apply_all(edits.add_entity(outcome.done[-1]))
                elif any(not mirror.observation(name, text) for text in distinct):
                    skipped.append(echoed(name))
            if skipped:
                outcome.notices.append(
                    f"Skipped {listed(skipped)}: the name already exists, so the new observations "
                    "were not stored. Send them with add_observations."
                )
        return outcome

    @operation
    def create_relations(self, relations: Sequence[Relation]) -> Outcome[Relation]:
        """Add those that are new. An end need not exist."""
        guard, outcome = Guard(), Outcome[Relation]()
        wanted = [
            Relation(
                guard.admit(f"relations[{number}].from", relation.source),
                guard.admit(f"relations[{number}].to", relation.target),
                guard.admit(f"relations[{number}].relationType", relation.relation_type),
            )
            for number, relation in enumerate(relations)
        ]
        with self._editing("create_relations", outcome, guard) as editor:
            outcome.done = [r for r in wanted if editor.apply(edits.add_relation(r))]
            ends = (name for r in outcome.done for name in (r.source, r.target))
            outcome.notices += _missing(editor, ends, " The relation was stored all the same.")
        return outcome

    @operation
    def add_observations(self, additions: Observations) -> Outcome[tuple[str, list[str]]]:
        """Append the texts that each entity lacks. One unknown entity fails the whole call."""
        guard, outcome = Guard(), Outcome[tuple[str, list[str]]]()
        wanted = [
            (
                without_hidden(require_text(f"observations[{number}].entityName", name)),
                _admit_all(guard, f"observations[{number}].contents", texts),
            )
            for number, (name, texts) in enumerate(additions)
        ]
        with self._editing("add_observations", outcome, guard) as editor:
            for name, texts in wanted:
                if not (head := editor.mirror.head(name)):
                    (problem,) = _missing(editor, (name for name, _ in wanted))
                    raise NotFound(f"{problem} Nothing was added. Use create_entities first.")
                entity = Entity(name, head.text)
                added = [
                    t for t in texts if editor.apply(edits.change_observation(entity, None, t))
                ]
                outcome.done.append((name, added))
        return outcome

    @operation
    def delete_entities(self, names: Sequence[str]) -> Outcome[Entity | Relation]:
        """Remove them and every relation that names them, also where no such entity exists."""
        outcome = Outcome[Entity | Relation]()
        names = _as_shown("entityNames", names)
        with self._editing("delete_entities", outcome) as editor:
            mirror = editor.mirror
            outcome.notices += _missing(editor, names)
            for relation in reversed(mirror.relations_touching(names)):
                editor.apply(edits.remove_relation(relation))
                outcome.done.append(relation)
            for entity in map(mirror.entity, reversed(mirror.named(names))):
                editor.apply_all(edits.remove_entity(entity))
                outcome.done.append(entity)
        return outcome

    @operation
    def delete_observations(self, deletions: Observations) -> Outcome[str]:
        """Remove exact texts. Unknown ones are no error."""
        outcome = Outcome[str]()
        wanted = [
            (
                without_hidden(require_text(f"deletions[{number}].entityName", name)),
                _as_shown(f"deletions[{number}].observations", texts),
            )
            for number, (name, texts) in enumerate(deletions)
        ]
        with self._editing("delete_observations", outcome) as editor:
            outcome.notices += _missing(editor, (name for name, _ in wanted))
            unknown = []
            for name, texts in wanted:
                head = editor.mirror.head(name)
                for text in texts if head else ():
                    assert head
                    if editor.apply(edits.change_observation(Entity(name, head.text), text, None)):
                        outcome.done.append(text)
                    else:
                        unknown.append(f"{echoed(text)} of {echoed(name)}")
            if unknown:
                outcome.notices.append(
                    f"No observation matched {listed(unknown)}. The text must be exact: see it "
                    "with open_nodes."
                )
        return outcome

    @operation
    def delete_relations(self, relations: Sequence[Relation]) -> Outcome[Relation]:
        """Remove exact triples. Unknown ones are no error."""
        outcome = Outcome[Relation]()
        triples = dict.fromkeys(
            tuple(
                without_hidden(require_text(f"relations[{number}]", part))
                for part in relation.triple
            )
            for number, relation in enumerate(relations)
        )
        with self._editing("delete_relations", outcome) as editor:
            unknown: list[Relation] = []
            for source, target, relation_type in triples:
                relation = Relation(source, target, relation_type)
                removed = editor.apply(edits.remove_relation(relation))
                (outcome.done if removed else unknown).append(relation)
            if unknown:
                described = [
                    " ".join(map(echoed, (r.source, r.relation_type, r.target))) for r in unknown
                ]
                outcome.notices.append(f"No relation matched {listed(described)}.")
                outcome.notices += _missing(editor, (n for r in unknown for n in r.triple[:2]))
        return outcome

    @operation
    def read_graph(self, limit: int | None = None, cursor: str | None = None) -> Subgraph:
        """Everything in file order, or one page of it."""
        with self._store.reading() as mirror:
            if limit is not None or cursor:
                found = paging.page(mirror, None, limit, cursor)
            else:
                found = Subgraph(list(map(mirror.entity, mirror.heads())), mirror.relations())
                if len(found.entities) > ADVISE_SEARCH_ABOVE or paging.is_long(found):
                    found.notices.append(
                        f"The graph has {counted(len(found.entities), 'entity')}, and your client "
                        f"may cut this reply. Prefer search_nodes. {paging.HOW_TO_PAGE}"
                    )
        return self._with_file_notices(found)

    @operation
    def search_nodes(self, query: str) -> Subgraph:
        """Entities that contain the query, or else those that fit its words best."""
        settings = self._settings
        require_text("query", query)
        with self._store.reading() as mirror:
            found = searching.search(
                mirror, query, settings.search_limit, ranked=not settings.literal_search
            )
        return self._with_file_notices(found)

    @operation
    def open_nodes(
        self, names: Sequence[str], limit: int | None = None, cursor: str | None = None
    ) -> Subgraph:
        """The named entities and their relations. Unknown names are no error."""
        names = _as_shown("names", names)
        with self._store.reading() as mirror:
            heads = mirror.named(names)
            known = {head.about for head in heads}
            if limit is not None or cursor:
                found = paging.page(mirror, known, limit, cursor)
            else:
                found = Subgraph(list(map(mirror.entity, heads)), mirror.relations_touching(known))
                if paging.is_long(found):
                    found.notices.append(f"Your client may cut this reply. {paging.HOW_TO_PAGE}")
            unknown = [name for name in names if name not in known]
            if near_misses := [name for name in unknown[:5] if close_names(mirror, name)]:
                found.notices.append(describe_missing(mirror, near_misses))
        return self._with_file_notices(found)

    def revision(self) -> int:
        """A number that changes when the graph does, whoever changes it."""
        return self._store.refresh().revision

    @contextlib.contextmanager
    def _editing(
        self, action: str, outcome: Outcome[T], guard: Guard | None = None
    ) -> Iterator[Editor]:
        self._caller.require_write()
        with self._store.editing(Change(self._caller.name, action)) as editor:
            yield editor
        outcome.change = editor.change.id if editor.edits else None
        outcome.notices += [*(guard.notices if guard else ()), *self._store.take_notices()]

    def _with_file_notices(self, found: Subgraph) -> Subgraph:
        found.notices += self._store.take_notices()
        return found


def _admit_all(guard: Guard, path: str, texts: Sequence[str]) -> list[str]:
    return [guard.admit(f"{path}[{number}]", text) for number, text in enumerate(texts)]


def _as_shown(path: str, texts: Sequence[str]) -> list[str]:
    """Texts that name something stored, without repeats."""
    checked = (require_text(f"{path}[{number}]", text) for number, text in enumerate(texts))
    return list(dict.fromkeys(map(without_hidden, checked)))


def _missing(editor: Editor, names: Iterable[str], remark: str = "") -> list[str]:
    missing = [name for name in dict.fromkeys(names) if not editor.mirror.head(name)]
    return [describe_missing(editor.mirror, missing) + remark] if missing else []
