"""The verbs of the notes: those of ecc-memory, and what a person does with them by hand."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, MerkwerkError, NotAllowed, NotFound
from merkwerk.guard import require_text
from merkwerk.items import timestamp
from merkwerk.journal.changes import Change
from merkwerk.memory.results import Fact
from merkwerk.memory.similar import similar
from merkwerk.memory.view import View
from merkwerk.memory.writing import replacing
from merkwerk.storage.database import operation
from merkwerk.stores.background import Unready
from merkwerk.stores.collection import Stores
from merkwerk.stores.notes import listing, searching, values
from merkwerk.stores.notes.checkup import Checkup, Diagnostics
from merkwerk.stores.notes.drafts import Draft, draft_from
from merkwerk.stores.notes.listing import MOST_BACKLINKS, PAGE_SIZE, Listing, Opened, Wanted
from merkwerk.stores.notes.mirror import Location, Mirror, Stored
from merkwerk.stores.notes.records import Note
from merkwerk.stores.notes.searching import Match
from merkwerk.stores.notes.store import VaultStore
from merkwerk.stores.notes.vaults import Vault, make_folder, vaults_of, waiting_vault
from merkwerk.stores.protocol import changed_since
from merkwerk.stores.retyping import retyped
from merkwerk.text import listed

MOST_RESULTS = 100
# A note says at its start what it is about.
_COMPARED_LENGTH = 600


@dataclass
class Saved:
    note: Note
    location: Location
    change: str | None
    """None if the very same note was there already."""
    notices: list[str] = field(default_factory=list)
    similar: list[Fact] = field(default_factory=list)
    """The items that it may replace."""


@dataclass
class Results:
    matches: list[Match]
    diagnostics: Diagnostics
    notices: list[str] = field(default_factory=list)
    projects: dict[str | None, str] = field(default_factory=dict)
    """The names of the projects besides the caller's own, by id."""

    def as_json(self) -> dict[str, Any]:
        results = [m.as_json() | _labelled(self.projects.get(m.project)) for m in self.matches]
        return {"results": results, "diagnostics": self.diagnostics.as_json()}


@dataclass
class Reading:
    note: Note
    location: Location
    backlinks: list[Note]
    project: str | None = None
    """The name of its project, unless that is the caller's own."""

    def as_json(self, **between: str) -> dict[str, Any]:
        return {
            "memory": self.note.summary() | {"body": self.note.body},
            **between,
            **_labelled(self.project),
            "backlinks": [note.summary() for note in self.backlinks[:MOST_BACKLINKS]],
            "backlinksTruncated": len(self.backlinks) > MOST_BACKLINKS,
        }


class Notes:
    def __init__(self, stores: Stores, caller: Caller) -> None:
        self.database, self._stores, self._caller = stores.database, stores, caller

    @operation
    def vaults(self) -> list[Vault]:
        """The vaults that this caller may open."""
        return [store.vault for store in self._all()]

    @operation
    def init(self, scopes: Sequence[str] = values.DEFAULT_SCOPES) -> list[Path]:
        """Make the folders for all kinds."""
        self._caller.require("write")
        vaults = [self.vault_for_saving(scope).vault for scope in self._allowed(scopes)]
        return [make_folder(vault, f"{kind}s") for vault in vaults for kind in values.KINDS]

    @operation
    def save(self, draft: Draft, into: Vault | None = None, replaces: str | None = None) -> Saved:
        """`into` is one of `vaults()`. Without it, the first of the draft's scope.

        `replaces` is the ref or id of an item that the same change retires.
        """
        self._caller.require("write", "notes")
        note, notices = draft.admit(self._caller.signature, timestamp())
        if into and (into not in self.vaults() or into.scope != note.scope):
            raise NotAllowed(f"That folder takes no {note.scope} notes from this client.")
        vault = VaultStore.at(self._stores, into) if into else self.vault_for_saving(note.scope)
        # Who was given only the notes tools must not see or retire anything else through them.
        reader, replaces = self._caller, (replaces or "").strip()
        if "core" not in reader.toolsets:
            reader = replace(reader, stores=frozenset(VaultStore.sources))
        view = View(self._stores, reader)
        alike = [] if replaces else similar(view, f"{note.title}: {note.body[:_COMPARED_LENGTH]}")
        # Another project's note is no duplicate.
        opened = (store for store in view.stores.values() if isinstance(store, VaultStore))
        others = [v for v in opened if v.key and v.project in (None, vault.project)]
        with replacing(view, self._caller, "memory_save", vault, replaces) as editor:
            mirror, now = Mirror(vault.index, [vault, *others], self._caller), editor.change.at
            note = replace(note, created_at=now, updated_at=now)
            # The link leads from the old note to its successor. Elsewhere it would be a broken one.
            if values.ID.fullmatch(replaces) and mirror.narrowed([vault]).with_id(replaces):
                note = replace(note, links=tuple(dict.fromkeys([*note.links, replaces]))[-64:])
            twins = [twin for twin in mirror.with_body(note.body) if twin.note.id != replaces]
            if same := next((twin for twin in twins if _is_same(twin, note)), None):
                note, location, alike = same.note, same.location, []
                notices = [f"This is a duplicate of {note.id}, so no second note was saved."]
            else:
                location = editor.create(note)
                if ids := [twin.note.id for twin in twins]:
                    notices.append(f"Saved, but the body is a duplicate of {listed(ids)}.")
            editor.successor = note.id
        notices += editor.notices + self._stores.notices(self._caller, [vault])
        return Saved(note, location, editor.change_id, notices, alike)

    @operation
    def search(
        self,
        query: str = "",
        scopes: Sequence[str] = values.DEFAULT_SCOPES,
        kinds: Sequence[str] = values.KINDS,
        limit: int = 20,
    ) -> Results:
        """Active notes, best first. An empty query gives the newest."""
        query = values.query(require_text("query", query))
        kinds = values.distinct(
            "kinds", kinds, lambda f, k: values.one_of(f, k, values.KINDS), 0, 8
        )
        if not 1 <= limit <= MOST_RESULTS:
            raise BadInput(f"limit must be from 1 to {MOST_RESULTS}.")
        notices: list[str] = []
        mirror = self.open(self._allowed(scopes), only=True, notices=notices)
        notices += self._stores.notices(self._caller, list(mirror.vaults.values()))
        by_meaning = bool(query) and mirror.index.vectors.get_ready()
        with self.database.reading():
            matches = searching.search(mirror, query, kinds, limit, by_meaning)
            return Results(matches, Diagnostics.of(mirror), notices, self._other_projects(mirror))

    @operation
    def read(self, note_id: str, scopes: Sequence[str] | None = None) -> Reading:
        """A note of any status. Without scopes, from any that is open to the caller."""
        values.note_id("id", note_id)
        mirror = self.open(self._allowed(values.DEFAULT_SCOPES if scopes is None else scopes))
        with self.database.reading():
            stored = (mirror if scopes is None else mirror.only(scopes)).find(note_id)
            backlinks = [other.note for other in mirror.linking_to(note_id)]
        project = self._other_projects(mirror).get(stored.location.vault.project)
        return Reading(stored.note, stored.location, backlinks, project)

    @operation
    def handoff(self) -> Note | None:
        """The newest handoff made in the caller's project, else the newest of no known project."""
        mirror, projects = self.open(), self._stores.projects
        own, offset = projects.current(self._caller), 0
        unplaced: Note | None = None
        with self.database.reading():
            while page := mirror.newest(PAGE_SIZE, ["handoff"], offset=offset):
                for stored in page:
                    made_in = stored.location.vault.project or self._said_in(stored)
                    if made_in == (own and own.id):
                        return stored.note
                    unplaced = unplaced or (None if made_in else stored.note)
                offset += PAGE_SIZE
        return unplaced

    @operation
    def newest(
        self,
        scopes: Sequence[str],
        kinds: Sequence[str] = values.KINDS,
        statuses: Sequence[str] = (values.ACTIVE,),
        tag: str | None = None,
        limit: int = 20,
        offset: int = 0,
    ) -> list[Note]:
        mirror = self.open(self._allowed(scopes), only=True)
        return [stored.note for stored in mirror.newest(limit, kinds, statuses, tag, offset)]

    @operation
    def check(self, scopes: Sequence[str] = values.DEFAULT_SCOPES) -> Checkup:
        for store in self._all():
            store.distrust()
        mirror = self.open(self._allowed(scopes))
        with self.database.reading():
            return Checkup.of(mirror.only(scopes), mirror)

    @operation
    def listing(self, wanted: Wanted, page: int = 1) -> Listing:
        """One page of the notes of all projects in reach, newest first."""
        mirror = self.open(notices=(notices := list[str]()))
        found, has_more = listing.page(mirror, wanted, page)
        return Listing(found, has_more, listing.names(mirror, self._stores, self._caller), notices)

    @operation
    def places(self) -> list[tuple[VaultStore, str]]:
        """Where a new note can go, each with its project's name."""
        names = listing.names(mirror := self.open(), self._stores, self._caller)
        return [(v, names.get(listing.project_key(v), "")) for v in mirror.vaults.values()]

    @operation
    def details(self, note_id: str, handle: str = "") -> Opened:
        """A note with its links and versions. `handle` says which vault's copy is meant."""
        mirror = self.open()
        with self.database.reading():
            return listing.details(mirror, note_id, handle)

    @operation
    def edit(self, note_id: str, handle: str, version: str, typed: Draft | None) -> Saved:
        """Give a note that is still this version a successor with the typed title, body, kind
        and tags, or retire it for None. An empty version stands for any."""
        old = self.details(note_id, handle).stored
        # A write must never land in another clone than the one that was shown.
        if handle not in ("", old.location.vault.handle):
            raise NotFound("The note is no longer in that project, so nothing was changed.")
        note, location = old.note, old.location
        change = Change.of(self._caller, "revise" if typed else "forget")
        # A correction from another project does not change what "this repo" meant.
        change = replace(change, project=self._said_in(old))
        with self._stores.changing(self._caller, change, [location.vault]) as (editor,):
            if version not in ("", (old := editor.active(note_id)).note.version):
                raise changed_since("The note")
            before = draft_from(old.note)
            if not typed:
                editor.set_status(old, values.REJECTED)
            else:
                body = retyped(before.body, values.trim(typed.body), "\n")
                title, tags = values.trim(typed.title), tuple(typed.tags)
                draft = replace(before, title=title, body=body, kind=typed.kind, tags=tags)
                if draft != before:
                    note, location = editor.supersede(old, draft, self._caller.signature)
        return Saved(note, location, editor.change_id, editor.notices)

    @operation
    def restore(self, note_id: str, handle: str) -> Saved:
        """Put a retired note back into use."""
        old = self.details(note_id, handle).stored
        with self._stores.editing(self._caller, "restore", old.location.vault) as editor:
            if not old.note.active:
                editor.set_status(old, values.ACTIVE)
        return Saved(old.note, old.location, editor.change_id, editor.notices)

    @operation
    def open(
        self, needed: Sequence[str] = (), only: bool = False, notices: list[str] | None = None
    ) -> Mirror:
        """The caller's vaults, caught up. Only those of a needed scope may fail the call."""
        opened, is_told, notices = [], notices is not None, [] if notices is None else notices
        for store in self._all():
            is_needed = store.vault.scope in needed
            try:
                if is_needed or not only:
                    notices += self._stores.refresh(store, is_needed)
                    opened.append(store)
            except Unready as error:
                if not is_told:
                    raise
                notices.append(str(error))
            except MerkwerkError as error:
                if is_needed and store.vault in self._own():
                    raise
                notices.append(str(error))
        return Mirror(self._stores.index, [store for store in opened if store.key], self._caller)

    def vault_for_saving(self, scope: str) -> VaultStore:
        self._allowed([scope])
        own = self._own()
        for store in self._all():
            if store.vault.scope == scope and store.vault in own:
                return store
        if self._caller.entered and scope == "project" and self._stores.journal.log.is_kept():
            waiting = waiting_vault(self._stores.settings, self._caller.entered)
            return VaultStore.at(self._stores, waiting)
        if self._caller.entered:
            raise NotAllowed(
                f"That project has no folder on this machine, so a {scope} note has no place. "
                'Save it with scope "user", or remember it with target "project".'
            )
        raise NotAllowed(
            f"There is no project here, so a {scope} note has no place. Save it with scope "
            '"user", or start in a project\'s folder.'
        )

    def _own(self) -> list[Vault]:
        return vaults_of(self._caller.project, self._stores.settings)

    def _said_in(self, stored: Stored) -> str | None:
        shelves = stored.location.vault.shelves(self._caller)
        items = self._stores.index.with_ref(stored.note.id, shelves)
        return next((self._stores.projects.resolve(i.project) for i in items if i.project), None)

    def _other_projects(self, mirror: Mirror) -> dict[str | None, str]:
        projects, caller = self._stores.projects, self._caller
        own = None if caller.all_projects else projects.current(caller)
        others = {vault.project for vault in mirror.vaults.values()} - {own and own.id}
        return {other: name for other in others if (name := projects.name_of(caller, other))}

    def _all(self) -> list[VaultStore]:
        stores = self._stores.of(self._caller, VaultStore.sources)
        return [store for store in stores if isinstance(store, VaultStore)]

    def _allowed(self, scopes: Sequence[str]) -> Sequence[str]:
        values.distinct("scopes", scopes, lambda f, s: values.one_of(f, s, values.SCOPES), 0, 3)
        self._caller.require("notes")
        if not self._caller.harness:
            advice = "set --client or ECC_MEMORY_HARNESS"
            raise NotAllowed(f"Notes need a name for this client: {advice}.")
        if "user" in scopes:
            self._caller.require("user notes")
        return scopes


def _labelled(project: str | None) -> dict[str, str]:
    return {"project": project} if project else {}


def _is_same(twin: Stored, note: Note) -> bool:
    """Whether saving the note would only repeat a file that is there."""
    again = replace(twin.note, id=note.id, created_at=note.created_at, updated_at=note.updated_at)
    return again == note and twin.location.path.exists()
