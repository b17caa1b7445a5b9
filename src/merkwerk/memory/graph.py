"""The graph's verbs: the nine of the reference server, and a person's corrections."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, Conflict, NotFound
from merkwerk.guard import Guard, require_text, without_hidden
from merkwerk.journal.changes import Edit
from merkwerk.memory.results import Outcome
from merkwerk.storage.database import operation
from merkwerk.stores.background import Unready
from merkwerk.stores.collection import Stores
from merkwerk.stores.graph import listing, paging, records, replies
from merkwerk.stores.graph.editor import GraphEditor, merge, rename, replace_relations
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.names import close_names, describe_missing
from merkwerk.stores.graph.records import ENTITY, Entity, Relation, Subgraph, Triple
from merkwerk.stores.graph.store import GraphStore
from merkwerk.stores.graph.withheld import echoed
from merkwerk.stores.protocol import changed_since
from merkwerk.text import counted, listed

ADVISE_SEARCH_ABOVE = 100

T = TypeVar("T")
Observations = Sequence[tuple[str, Sequence[str]]]
"""Entities' names, each with some texts."""


class Graph:
    def __init__(self, stores: Stores, caller: Caller) -> None:
        self.database, self._stores, self._caller = stores.database, stores, caller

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
                    editor.apply_all(records.add_entity(outcome.done[-1]))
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
        wanted = []
        for number, relation in enumerate(relations):
            source = guard.admit(f"relations[{number}].from", relation.source)
            target = guard.admit(f"relations[{number}].to", relation.target)
            relation_type = guard.admit(f"relations[{number}].relationType", relation.relation_type)
            wanted.append(Relation(source, target, relation_type))
        with self._editing("create_relations", outcome, guard) as editor:
            outcome.done = [r for r in wanted if editor.apply(records.add_relation(r))]
            ends = (name for r in outcome.done for name in (r.source, r.target))
            outcome.notices += _missing(editor, ends, " The relation was stored all the same.")
        return outcome

    @operation
    def add_observations(self, additions: Observations) -> Outcome[tuple[str, list[str]]]:
        """Append the texts that each entity lacks. One unknown entity fails the whole call."""
        guard, outcome = Guard(), Outcome[tuple[str, list[str]]]()
        wanted = []
        for number, (name, texts) in enumerate(additions):
            name = _shown(f"observations[{number}].entityName", name)
            wanted.append((name, _admit_all(guard, f"observations[{number}].contents", texts)))
        with self._editing("add_observations", outcome, guard) as editor:
            for name, texts in wanted:
                if not (head := editor.mirror.head(name)):
                    (problem,) = _missing(editor, (name for name, _ in wanted))
                    raise NotFound(f"{problem} Nothing was added. Use create_entities first.")
                entity = Entity(name, head.text)
                added = [t for t in texts if editor.change_text(entity, None, t)]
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
                editor.apply(records.remove_relation(relation))
                outcome.done.append(relation)
            for entity in map(mirror.entity, reversed(mirror.named(names))):
                editor.apply_all(records.remove_entity(entity))
                outcome.done.append(entity)
        return outcome

    @operation
    def delete_observations(self, deletions: Observations) -> Outcome[str]:
        """Remove exact texts. Unknown ones are no error."""
        outcome = Outcome[str]()
        wanted = []
        for number, (name, texts) in enumerate(deletions):
            name = _shown(f"deletions[{number}].entityName", name)
            wanted.append((name, _as_shown(f"deletions[{number}].observations", texts)))
        with self._editing("delete_observations", outcome) as editor:
            outcome.notices += _missing(editor, (name for name, _ in wanted))
            unknown = []
            for name, texts in wanted:
                if not (head := editor.mirror.head(name)):
                    continue
                for text in texts:
                    if editor.change_text(Entity(name, head.text), text, None):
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
            tuple(_shown(f"relations[{number}]", part) for part in relation.triple)
            for number, relation in enumerate(relations)
        )
        with self._editing("delete_relations", outcome) as editor:
            unknown: list[Relation] = []
            for source, target, relation_type in triples:
                relation = Relation(source, target, relation_type)
                removed = editor.apply(records.remove_relation(relation))
                (outcome.done if removed else unknown).append(relation)
            if unknown:
                worded = ((r.source, r.relation_type, r.target) for r in unknown)
                described = [" ".join(map(echoed, words)) for words in worded]
                outcome.notices.append(f"No relation matched {listed(described)}.")
                outcome.notices += _missing(editor, (n for r in unknown for n in r.triple[:2]))
        return outcome

    @operation
    def read_graph(self, limit: int | None = None, cursor: str | None = None) -> Subgraph:
        """Everything in file order, or one page of it."""
        with self._reading(notices := list[str]()) as mirror:
            if limit is not None or cursor:
                found = paging.page(mirror, None, limit, cursor)
            else:
                found = Subgraph(mirror.entities(list(mirror.heads())), mirror.relations())
                if len(found.entities) > ADVISE_SEARCH_ABOVE or paging.is_long(found):
                    found.notices.append(
                        f"The graph has {counted(len(found.entities), 'entity')}, and your client "
                        f"may cut this reply. Prefer search_nodes. {paging.HOW_TO_PAGE}"
                    )
        found.notices += notices
        return found

    @operation
    def search_nodes(self, query: str) -> Subgraph:
        """Entities that contain the query, or else those that fit its words best."""
        settings, query = self._stores.settings, require_text("query", query)
        with self._reading(notices := list[str](), may_lack_all=True) as mirror:
            found = replies.search(mirror, query, settings.search_limit, settings.literal_search)
        found.notices += notices
        return found

    @operation
    def open_nodes(
        self, names: Sequence[str], limit: int | None = None, cursor: str | None = None
    ) -> Subgraph:
        """The named entities and their relations. Unknown names are no error."""
        names = _as_shown("names", names)
        with self._reading(notices := list[str](), may_lack_all=not cursor) as mirror:
            heads = mirror.named(names)
            known = {head.about for head in heads}
            if limit is not None or cursor:
                found = paging.page(mirror, known, limit, cursor)
            else:
                found = Subgraph(mirror.entities(heads), mirror.relations_touching(known))
                if paging.is_long(found):
                    found.notices.append(f"Your client may cut this reply. {paging.HOW_TO_PAGE}")
            unknown = [name for name in names if name not in known]
            if near_misses := [name for name in unknown[:5] if close_names(mirror, name)]:
                found.notices.append(describe_missing(mirror, near_misses))
        found.notices += notices
        return found

    @operation
    def revision(self) -> int:
        """A number that changes when the graph does, whoever changes it."""
        self._stores.refresh(store := self._store(), needed=True)
        return store.state.revision

    @operation
    def entities(
        self, entity_type: str = "", part_of_name: str = "", page: int = 1
    ) -> listing.Listing:
        """One page of the entities, by name. An empty filter lets all through."""
        with self._reading() as mirror:
            return listing.listing(mirror, entity_type, part_of_name, page)

    @operation
    def details(
        self, name: str, page: int = 1, relations_page: int = 1, text: str = "", around: str = ""
    ) -> listing.Details:
        """`text` filters its facts, and `around` asks for the page that has this ref."""
        with self._reading() as mirror:
            return listing.details(mirror, name, page, relations_page, text, around)

    @operation
    def names_like(self, text: str) -> list[str]:
        """The entity with this name or ref, and those with a similar name."""
        with self._reading() as mirror:
            heads = [mirror.head_like(text), *mirror.index.with_ref(text, [mirror.entity_shelf])]
            return list(dict.fromkeys([*(h.about for h in heads if h), *close_names(mirror, text)]))

    @operation
    def create(self, name: str, entity_type: str = "", text: str = "") -> Outcome[str]:
        """Make one entity. `done` holds its name, as with `rename` and `merge`."""
        with self._editing("create_entities", outcome := Outcome[str]()) as editor:
            guard = editor.guard
            # Relations that already name it must go on doing so, to the last space.
            admit = guard.admit if editor.mirror.relations_touching([name]) else guard.admit_line
            outcome.done.append(name := _free(editor, admit("name", name)))
            kind = guard.admit_line("type", entity_type.strip() or records.NEW_ENTITY_TYPE)
            texts = [guard.admit_line("text", text)] if text.strip() else []
            editor.apply_all(records.add_entity(Entity(name, kind, texts)))
        return outcome

    @operation
    def retype(self, name: str, entity_type: str) -> Outcome[str]:
        with self._editing("retype", outcome := Outcome([name])) as editor:
            entity, after = _existing(editor, name), editor.guard.admit_line("type", entity_type)
            editor.apply(Edit(ENTITY, entity.name, entity.entity_type, after))
        return outcome

    @operation
    def rename(self, name: str, new_name: str) -> Outcome[str]:
        """Its facts keep their authors and dates, and its relations follow."""
        with self._editing("rename", outcome := Outcome[str]()) as editor:
            entity = _existing(editor, name)
            outcome.done.append(new_name := editor.guard.admit_line("new_name", new_name))
            if new_name != entity.name:
                rename(editor, entity, _free(editor, new_name))
        return outcome

    @operation
    def merge(self, name: str, into: str) -> Outcome[str]:
        """Move an entity's facts and relations to another one, and remove it."""
        with self._editing("merge", outcome := Outcome[str]()) as editor:
            duplicate, kept = _existing(editor, name), _existing(editor, into, "no-partner")
            if duplicate.name == kept.name:
                raise BadInput("An entity cannot be merged into itself.", "no-partner")
            merge(editor, duplicate, kept)
            outcome.done.append(kept.name)
        return outcome

    @operation
    def relate(self, name: str, before: Triple | None, after: Triple | None) -> Outcome[str]:
        """Add, replace or remove a relation of an entity, if both are still as they were seen."""
        one_sided = "create_relations" if after else "delete_relations"
        action = "revise" if before and after else one_sided
        with self._editing(action, outcome := Outcome([name])) as editor:
            guard, known = editor.guard, {name, *(before or ())}
            own = {r.triple: r for r in editor.mirror.relations_touching([name])}
            if not own:
                editor.head(name)
            if before and before not in own:
                raise changed_since("That relation")
            # Parts that are stored already stay as they are, with any spaces around them.
            parts = [
                (guard.admit if part in known else guard.admit_line)(label, part)
                for label, part in zip(("from", "to", "relation"), after or (), strict=False)
            ]
            extra = own[before].extra if before else {}
            new = Relation(parts[0], parts[1], parts[2], extra) if parts else None
            if before and (not new or new.triple != before):
                replace_relations(editor, [(own[before], new)])
            elif new:
                editor.apply(records.add_relation(new))
        return outcome

    def _store(self) -> GraphStore:
        self._caller.require("graph")
        return GraphStore.current(self._stores)

    @contextlib.contextmanager
    def _reading(
        self, notices: list[str] | None = None, may_lack_all: bool = False
    ) -> Iterator[Mirror]:
        store = self._store()
        try:
            stale = self._stores.refresh(store, needed=True)
        except Unready as error:
            if not may_lack_all:
                raise
            stale = [str(error)]
        with self.database.reading():
            yield store.mirror()
        if notices is not None:
            notices += stale + self._stores.notices(self._caller, [store])

    @contextlib.contextmanager
    def _editing(
        self, action: str, outcome: Outcome[T], guard: Guard | None = None
    ) -> Iterator[GraphEditor]:
        store = self._store()
        with self._stores.editing(self._caller, action, store) as editor:
            editor.guard = guard or editor.guard
            yield editor
        outcome.change = editor.change_id
        outcome.notices += editor.notices + self._stores.notices(self._caller, [store])


def _existing(editor: GraphEditor, name: str, code: str | None = None) -> Entity:
    if not (head := editor.mirror.head_like(require_text("name", name))):
        raise NotFound(describe_missing(editor.mirror, [name]), code)
    return editor.mirror.entity(head)


def _free(editor: GraphEditor, name: str) -> str:
    if editor.mirror.head(name):
        message = "Another entity has that name. Pick another, or merge the two."
        raise Conflict(message, "name-taken")
    return name


def _admit_all(guard: Guard, path: str, texts: Sequence[str]) -> list[str]:
    return [guard.admit(f"{path}[{number}]", text) for number, text in enumerate(texts)]


def _shown(path: str, text: str) -> str:
    return without_hidden(require_text(path, text))


def _as_shown(path: str, texts: Sequence[str]) -> list[str]:
    """Texts that name something stored, without repeats."""
    return list(dict.fromkeys(_shown(f"{path}[{n}]", text) for n, text in enumerate(texts)))


def _missing(editor: GraphEditor, names: Iterable[str], remark: str = "") -> list[str]:
    missing = [name for name in dict.fromkeys(names) if not editor.mirror.head(name)]
    return [describe_missing(editor.mirror, missing) + remark] if missing else []
