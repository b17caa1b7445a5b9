"""`import`: adding what a path holds, as one change."""

import contextlib
from pathlib import Path

from merkwerk.errors import NotAllowed
from merkwerk.history import queries
from merkwerk.history.changes import Change
from merkwerk.memory import Memory
from merkwerk.notes import values
from merkwerk.profile.disk import Reading
from merkwerk.profile.mirror import PLACES
from merkwerk.transfer import graphs, profiles, recognising, vaults
from merkwerk.transfer.ledger import ACTION, Ledger
from merkwerk.transfer.parcel import Parcel, Report


def import_path(
    memory: Memory, path: Path, *, scope: str | None = None, dry_run: bool = False
) -> Report:
    """`scope` is for notes that bring none."""
    if memory.caller.audience != "private":
        raise NotAllowed("A shared audience cannot import.")
    if scope is not None:
        values.one_of("--scope", scope, values.SCOPES)

    def work() -> Report:
        in_project = any(vault.scope == "project" for vault in memory.notes.vaults())
        parcel = recognising.read(path.resolve(), scope, "project" if in_project else "user")
        parcel.report.dry_run = dry_run
        _add(memory, parcel, dry_run)
        return parcel.report

    return memory.database.run(work)


def _add(memory: Memory, parcel: Parcel, dry_run: bool) -> None:
    home, change = memory.home, Change(memory.caller.name, ACTION)
    opened = {
        scope: home.notes.open(memory.notes.vault_for_saving(scope), thorough=True)
        for scope in sorted({arrival.note.scope for arrival in parcel.notes})
    }
    notes = memory.notes.open()
    if graph := bool(parcel.entities or parcel.relations):
        home.graph.refresh()
    with contextlib.ExitStack() as stack:
        if dry_run:
            editors = None
            stack.enter_context(memory.database.reading())
        else:
            editors = stack.enter_context(memory.stores.editing(change, graph=graph))
        # Opening an editor takes the write lock, which must be held while looking for what is new.
        note_editor = editors.notes if editors and parcel.notes else None
        profile_editor = editors.profile if editors and parcel.profile else None
        ledger = Ledger(memory.database, [home.graph.place, *PLACES.values()])
        if graph:
            wanted = graphs.missing(parcel, home.graph.mirror(), ledger)
            if editors:
                editors.graph.apply_all(wanted)
        for target in parcel.profile:
            reading = Reading.of(home.profile.path(target))
            profiles.merge(parcel, target, reading, ledger, profile_editor)
        vaults.merge(parcel, opened, notes, ledger, note_editor)
    if parcel.report.added and queries.entry(memory.database, change.id):
        parcel.report.change = change.id
