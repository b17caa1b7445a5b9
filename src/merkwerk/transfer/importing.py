"""`import`: adding what a path holds, as one change."""

from pathlib import Path

from merkwerk.journal.changes import Change
from merkwerk.memory import Memory
from merkwerk.stores.notes import values
from merkwerk.transfer import graphs, profiles, recognising, vaults
from merkwerk.transfer.earlier import ACTION, EarlierImports
from merkwerk.transfer.incoming import Incoming, Report


def import_path(
    memory: Memory, path: Path, *, scope: str | None = None, dry_run: bool = False
) -> Report:
    """`scope` is for notes that bring none."""
    memory.caller.require("upkeep")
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
    home, change = memory.home, Change.of(memory.caller, ACTION)
    scopes = sorted({entry.note.scope for entry in incoming.notes})
    own = [memory.notes.vault_for_saving(scope) for scope in scopes]
    for vault in own:
        vault.distrust()
    notes = memory.notes.open(scopes)
    graph = [home.graph] if incoming.entities or incoming.relations else []
    stores = [*own, *map(home.profile, incoming.profile), *graph]
    with home.stores.changing(memory.caller, change, stores, dry_run) as editors:
        earlier, editor_of = EarlierImports(home.journal), dict(zip(stores, editors, strict=True))
        for store in graph:
            graphs.merge(incoming, editor_of[store], earlier)
        for target in incoming.profile:
            profiles.merge(incoming, editor_of[home.profile(target)], earlier)
        by_scope = {vault.vault.scope: editor_of[vault] for vault in own}
        vaults.merge(incoming, by_scope, notes.narrowed([*own, *notes.vaults.values()]), earlier)
    if not dry_run and any(editor.edits for editor in editors):
        incoming.report.change = change.id
