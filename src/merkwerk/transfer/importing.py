"""`import`: telling what a path holds, reading it, and adding it as one change."""

import zipfile
from pathlib import Path

from merkwerk.errors import BadInput, NotFound
from merkwerk.journal.changes import Change
from merkwerk.memory import Memory
from merkwerk.stores.notes import values
from merkwerk.transfer import (
    claude_ai,
    claude_code,
    folders,
    graphs,
    pages,
    profiles,
    projects,
    vaults,
)
from merkwerk.transfer.exporting import GRAPH, MARKER, NOTES, PROFILE
from merkwerk.transfer.folders import Page
from merkwerk.transfer.incoming import Incoming, Report

_PROFILE = "USER.md and MEMORY.md"
_OUTSIDE = "It is outside the {}. Import it by itself if wanted."


def import_path(
    memory: Memory, path: Path, *, scope: str | None = None, dry_run: bool = False
) -> Report:
    """Import a file or folder as one change. `scope` is for the notes that name none."""
    memory.caller.require("upkeep")
    if scope is not None:
        values.one_of("--scope", scope, values.SCOPES)

    def work() -> Report:
        in_project = any(vault.scope == "project" for vault in memory.notes.vaults())
        incoming = read(path.resolve(), scope, "project" if in_project else "user")
        incoming.report.dry_run = dry_run
        _add(memory, incoming, dry_run)
        return incoming.report

    return memory.database.run(work)


def _add(memory: Memory, incoming: Incoming, dry_run: bool) -> None:
    home, change = memory.home, Change.of(memory.caller, "import")
    if memory.caller.space is not None:
        _without_the_personal(incoming)
    scopes = sorted({entry.note.scope for entry in incoming.notes})
    own = [memory.notes.vault_for_saving(scope) for scope in scopes]
    for vault in own:
        vault.distrust()
    notes = memory.notes.open(scopes)
    graph = [home.graph] if incoming.entities or incoming.relations else []
    texts = [(home.profile(target), text) for target, text in incoming.profile.items()]
    texts += projects.stores_for(incoming, home.stores, dry_run)
    stores = [*own, *dict.fromkeys(store for store, _ in texts), *graph]
    with home.stores.changing(memory.caller, change, stores, dry_run) as editors:
        incoming.earlier.read(home.journal)
        editor_of = dict(zip(stores, editors, strict=True))
        for store in graph:
            graphs.merge(incoming, editor_of[store])
        for profile, text in texts:
            profiles.merge(incoming, editor_of[profile], text)
        by_scope = {vault.vault.scope: editor_of[vault] for vault in own}
        vaults.merge(incoming, by_scope, notes.narrowed([*own, *notes.vaults.values()]))
    if not dry_run and any(editor.edits for editor in editors):
        incoming.report.change = change.id


def _without_the_personal(incoming: Incoming) -> None:
    reason = "A shared space has no USER.md and no user notes."
    if incoming.profile.pop("user", None) is not None:
        incoming.report.skip("USER.md", reason)
    for entry in (entry for entry in incoming.notes if entry.note.scope == "user"):
        incoming.report.skip(entry.note.title, reason)
    incoming.notes = [entry for entry in incoming.notes if entry.note.scope != "user"]


def read(path: Path, scope: str | None, default_scope: str) -> Incoming:
    if not (path.is_dir() or path.is_file()):
        raise NotFound(f"There is no file or folder {path}. Check the path.")
    incoming = Incoming(Report(), scope or default_scope)
    if not (path / MARKER).exists() and (found := claude_ai.export_pages(incoming, path)):
        incoming.scope = scope or "user"  # they are about the person, whatever the project
        pages.read(incoming, found, "claude-ai")
        name: str | None = "claude.ai memories"
    else:
        name = _read_folder(incoming, path) if path.is_dir() else _read_file(incoming, path)
    if not name:
        reasons = "".join(f" {r.where}: {r.reason}" for r in incoming.report.skipped[:3])
        raise BadInput(
            f"{path} holds nothing to import.{reasons} Give a graph file, an ECC vault, USER.md or "
            "MEMORY.md, a claude.ai export with memories (if split, the folder of its parts), "
            "Markdown, or a Merkwerk export."
        )
    incoming.report.format = name
    incoming.report.notices = list(dict.fromkeys(incoming.report.notices))
    return incoming


def _read_file(incoming: Incoming, path: Path) -> str | None:
    if path.name == profiles.NAMES["memory"] and claude_code.is_auto_memory(path.parent):
        return _read_folder(incoming, path.parent)
    for target, name in profiles.NAMES.items():
        if path.name.lower() == name.lower():
            profiles.read(incoming, target, path.read_bytes())
            return _PROFILE
    if zipfile.is_zipfile(path):
        return None
    markdown = path.suffix.lower() in folders.MARKDOWN
    with path.open("rb") as file:
        # A page may quote a graph record without being a graph.
        may_be_graph = not markdown or file.read(4096).lstrip()[:1] in (b"{", b"[")
    if may_be_graph and graphs.read(incoming, path.name, path.read_bytes()):
        return "graph file"
    if not markdown or not (page := folders.page_of(path, path.name, incoming.report)):
        return None
    _read_pages(incoming, [page])
    return "Markdown"


def _read_folder(incoming: Incoming, folder: Path) -> str | None:
    if (folder / MARKER).is_file():
        if (folder / GRAPH).is_file():
            data = (folder / GRAPH).read_bytes()
            if not graphs.read(incoming, GRAPH, data) and data.strip():
                incoming.report.skip(GRAPH, "It holds no graph record.")
        incoming.keeps_twins = True
        taken = [folder / MARKER, folder / GRAPH, *_read_profile(incoming, folder / PROFILE)]
        taken += projects.read(incoming, folder)
        roots = [root for scope in values.SCOPES if (root := folder / NOTES / scope).is_dir()]
        vaults.read(incoming, [(root, root.name) for root in roots])
        for other in sorted(folder.glob(f"{NOTES}-of/*")):
            advice = "These notes are another project's. Import this folder into that project."
            incoming.report.skip(f"{NOTES}-of/{other.name}", advice)
            taken.append(other.parent)
        folders.report_rest(folder, taken + roots, incoming.report, _OUTSIDE.format("export"))
        return "Merkwerk export"
    if found := vaults.roots_in(folder):
        vaults.read(incoming, found)
        folders.report_rest(folder, dict(found), incoming.report, _OUTSIDE.format("vault"))
        return "ECC vault"
    for base in (folder, folder / "memory", folder / "memories"):
        if claude_code.is_auto_memory(base):
            claude_code.read_auto_memory(incoming, base)
            folders.report_rest(folder, [base], incoming.report, _OUTSIDE.format("memory folder"))
            return "Claude Code auto-memory"
        if taken := _read_profile(incoming, base):
            _read_workspace(incoming, folder, taken)
            return _PROFILE
    texts = list(folders.pages_below(folder, incoming.report))
    _read_pages(incoming, texts)
    return "Markdown" if texts else None


def _read_profile(incoming: Incoming, folder: Path) -> list[Path]:
    taken = []
    for target, name in profiles.NAMES.items():
        if (folder / name).is_file():
            profiles.read(incoming, target, (folder / name).read_bytes())
            taken.append(folder / name)
    return taken


def _read_workspace(incoming: Incoming, folder: Path, taken: list[Path]) -> None:
    """OpenClaw keeps daily notes in `memory`. The rest, such as SOUL.md, instructs its agent."""
    daily = folder / "memory"
    if daily.is_dir():
        _read_pages(incoming, list(folders.pages_below(daily, incoming.report, taken)))
        taken = [daily, *(path for path in taken if path.parent != daily)]
    reason = "It is no profile file. Import it by itself if wanted."
    folders.report_rest(folder, taken, incoming.report, reason)


def _read_pages(incoming: Incoming, found: list[Page]) -> None:
    plain = []
    for page in found:
        if page.text.startswith("---") and values.SCHEMA in page.text.partition("\n---")[0]:
            vaults.read_note(incoming, page, None)
        else:
            plain.append(page)
    pages.read(incoming, plain, "import")
