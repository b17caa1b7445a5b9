"""`import`: adding what a path holds, as one change."""

import contextlib
from pathlib import Path

from merkwerk.errors import NotAllowed
from merkwerk.journal import queries
from merkwerk.journal.changes import Change
from merkwerk.memory import Memory
from merkwerk.stores.notes import values
from merkwerk.stores.profile.disk import Reading
from merkwerk.stores.profile.mirror import PLACES
from merkwerk.transfer import graphs, profiles, recognising, vaults
from merkwerk.transfer.earlier import ACTION, EarlierImports
from merkwerk.transfer.incoming import Incoming, Report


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
        incoming = recognising.read(path.resolve(), scope, "project" if in_project else "user")
        incoming.report.dry_run = dry_run
        _add(memory, incoming, dry_run)
        return incoming.report

    return memory.database.run(work)


def _add(memory: Memory, incoming: Incoming, dry_run: bool) -> None:
    home, change = memory.home, Change(memory.caller.name, ACTION)
    opened = {
        scope: home.notes.open(memory.notes.vault_for_saving(scope), thorough=True)
        for scope in sorted({entry.note.scope for entry in incoming.notes})
    }
    notes = memory.notes.open()
    if graph := bool(incoming.entities or incoming.relations):
        home.graph.refresh()
    with contextlib.ExitStack() as stack:
        if dry_run:
            editors = None
            stack.enter_context(memory.database.reading())
        else:
            editors = stack.enter_context(memory.stores.editing(change, graph=graph))
        # Opening an editor takes the write lock, which must be held while looking for what is new.
        note_editor = editors.notes if editors and incoming.notes else None
        profile_editor = editors.profile if editors and incoming.profile else None
        earlier = EarlierImports(memory.database, [home.graph.place, *PLACES.values()])
        if graph:
            wanted = graphs.missing(incoming, home.graph.mirror(), earlier)
            if editors:
                editors.graph.apply_all(wanted)
        for target in incoming.profile:
            reading = Reading.of(home.profile.path(target))
            profiles.merge(incoming, target, reading, earlier, profile_editor)
        vaults.merge(incoming, opened, notes, earlier, note_editor)
    if incoming.report.added and queries.entry(memory.database, change.id):
        incoming.report.change = change.id
