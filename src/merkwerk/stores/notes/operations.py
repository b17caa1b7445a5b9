"""The notes, for one caller."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, MerkwerkError, NotAllowed, NotFound
from merkwerk.guard import require_text
from merkwerk.journal.changes import Change
from merkwerk.settings import Settings
from merkwerk.storage.database import operation
from merkwerk.stores.notes import disk, searching, values
from merkwerk.stores.notes.checkup import Checkup, Diagnostics
from merkwerk.stores.notes.drafts import Draft
from merkwerk.stores.notes.mirror import Location, Mirror, Stored
from merkwerk.stores.notes.records import Note
from merkwerk.stores.notes.searching import Match
from merkwerk.stores.notes.store import NotesStore
from merkwerk.stores.notes.vaults import Vault, distinct, vaults_of
from merkwerk.text import listed

MOST_RESULTS = 100
_MOST_BACKLINKS = 100


@dataclass
class Saved:
    note: Note
    location: Location
    change: str | None
    """None if the very same note was there already."""
    notices: list[str] = field(default_factory=list)


@dataclass
class Results:
    matches: list[Match]
    diagnostics: Diagnostics

    def as_json(self) -> dict[str, Any]:
        results = [match.as_json() for match in self.matches]
        return {"results": results, "diagnostics": self.diagnostics.as_json()}


@dataclass
class Reading:
    note: Note
    location: Location
    backlinks: list[Note]

    def as_json(self, **between: str) -> dict[str, Any]:
        return {
            "memory": self.note.summary() | {"body": self.note.body},
            **between,
            "backlinks": [note.summary() for note in self.backlinks[:_MOST_BACKLINKS]],
            "backlinksTruncated": len(self.backlinks) > _MOST_BACKLINKS,
        }


class Notes:
    def __init__(self, store: NotesStore, caller: Caller, settings: Settings) -> None:
        self.database = store.database
        self.store = store
        self._caller = caller
        self._settings = settings

    def vaults(self) -> list[Vault]:
        """Those that this caller may open. Found anew each time: `git init` moves the root."""
        caller = self._caller
        vaults = vaults_of(caller.project, self._settings) if caller.harness else []
        if caller.harness and caller.all_projects:
            vaults = distinct([*vaults, *self.store.known_vaults()])
        user_scope = caller.user_scope and caller.audience == "private"
        return [vault for vault in vaults if vault.scope != "user" or user_scope]

    @operation
    def init(self, scopes: Sequence[str] = values.DEFAULT_SCOPES) -> list[Path]:
        """Make the folders for all kinds."""
        self._caller.require_write()
        vaults = [self.vault_for_saving(scope) for scope in self._allowed(scopes)]
        return [disk.make_folder(vault, f"{kind}s") for vault in vaults for kind in values.KINDS]

    @operation
    def save(self, draft: Draft, into: Vault | None = None) -> Saved:
        """`into` is one of `vaults()`. Without it, the first of the draft's scope."""
        self._caller.require_write()
        change = Change(self._caller.name, "memory_save")
        note, notices = draft.admit(self._caller.harness or "unknown", change.at)
        if into and (into not in self.vaults() or into.scope != note.scope):
            raise NotAllowed(f"That folder takes no {note.scope} notes from this client.")
        vault = self.store.open(into or self.vault_for_saving(note.scope))
        mirror = self.open()
        if self._caller.all_projects:  # another project's note is no duplicate
            mirror = mirror.narrowed([vault])
        with self.store.editing(change) as editor:
            twins = mirror.with_body(note.body)
            for twin in twins:
                other = replace(twin.note, id=note.id, created_at=change.at, updated_at=change.at)
                if other == note and twin.location.path.exists():
                    notice = f"This is a duplicate of {twin.note.id}, so no second note was saved."
                    return Saved(twin.note, twin.location, None, [notice])
            if twins:
                ids = listed([twin.note.id for twin in twins])
                notices.append(f"Saved, but the body is a duplicate of {ids}.")
            return Saved(note, editor.create(vault, note), change.id, notices)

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
        mirror = self._open_only(scopes)
        by_meaning = bool(query) and self.store.index.vectors.get_ready()
        with self.database.reading():
            matches = searching.search(mirror, query, kinds, limit, by_meaning)
            return Results(matches, Diagnostics.of(mirror))

    @operation
    def read(self, note_id: str, scopes: Sequence[str] | None = None) -> Reading:
        """A note of any status. Without scopes, from any that is open to the caller."""
        values.note_id("id", note_id)
        mirror = self.open(self._allowed(values.DEFAULT_SCOPES if scopes is None else scopes))
        with self.database.reading():
            stored = find(mirror if scopes is None else mirror.only(scopes), note_id)
            backlinks = [other.note for other in mirror.linking_to(note_id)]
        return Reading(stored.note, stored.location, backlinks)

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
        found = self._open_only(scopes).newest(limit, kinds, statuses, tag, offset)
        return [stored.note for stored in found]

    @operation
    def check(self, scopes: Sequence[str] = values.DEFAULT_SCOPES) -> Checkup:
        mirror = self.open(self._allowed(scopes), thorough=True)
        with self.database.reading():
            return Checkup.of(mirror.only(scopes), mirror)

    def open(
        self, needed: Sequence[str] = (), thorough: bool = False, notices: list[str] | None = None
    ) -> Mirror:
        """All of the caller's vaults, caught up. Only those of a needed scope may fail the call."""
        opened = []
        for vault in self.vaults():
            try:
                opened.append(self.store.open(vault, thorough))
            except MerkwerkError as error:
                if vault.scope in needed:
                    raise
                if notices is not None:
                    notices.append(str(error))
        return Mirror(self.store.index, opened, self._caller)

    def vault_for_saving(self, scope: str) -> Vault:
        self._allowed([scope])
        for vault in self.vaults():
            if vault.scope == scope:
                return vault
        raise NotAllowed(
            f"There is no project here, so a {scope} note has no place. Save it with scope "
            '"user", or start in a project\'s folder.'
        )

    def _open_only(self, scopes: Sequence[str]) -> Mirror:
        scopes = self._allowed(scopes)
        opened = [self.store.open(vault) for vault in self.vaults() if vault.scope in scopes]
        return Mirror(self.store.index, opened, self._caller)

    def _allowed(self, scopes: Sequence[str]) -> Sequence[str]:
        values.distinct("scopes", scopes, lambda f, s: values.one_of(f, s, values.SCOPES), 0, 3)
        if not self._caller.harness:
            raise NotAllowed(
                "Notes need a name for this client: set --client or ECC_MEMORY_HARNESS."
            )
        if "user" in scopes and self._caller.audience == "shared":
            raise NotAllowed("The user scope is closed to a shared audience.")
        if "user" in scopes and not self._caller.user_scope:
            raise NotAllowed(
                "The user scope is locked. The user can open it with ECC_MEMORY_ALLOW_USER_SCOPE=1."
            )
        return scopes


def find(mirror: Mirror, note_id: str) -> Stored:
    """A note that is hidden from the caller looks like one that does not exist."""
    found = mirror.with_id(note_id)
    found = [stored for stored in found if stored.note.scope != "user"] or found
    if mirror.spans_projects:  # clones of a repository hold the same team notes
        found = mirror.nearest_first(found)[:1]
    if len(found) > 1:
        raise NotFound("Several notes have this id. The doctor lists them.")
    if not found:
        raise NotFound("No note with this id is readable here. Search for it, or run the doctor.")
    return found[0]
