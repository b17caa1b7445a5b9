"""`export`: the memory as plain files that `import` reads again."""

import io
import json
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from merkwerk.errors import BadInput
from merkwerk.memory import Memory
from merkwerk.memory.view import View
from merkwerk.storage import files
from merkwerk.stores import projects
from merkwerk.stores.notes.store import VaultStore
from merkwerk.stores.notes.vaults import WAITING
from merkwerk.stores.profile.store import ProjectStore
from merkwerk.stores.protocol import Store

MARKER, GRAPH, PROFILE, NOTES = "merkwerk-export.json", "memory.jsonl", "memory", "notes"
REGISTRY, PROJECTS = "projects.json", "projects"


@dataclass
class Exported:
    folder: Path
    written: Counter[str] = field(default_factory=Counter)
    withheld: list[str] = field(default_factory=list)


def export(memory: Memory, folder: Path, all_notes: bool = False) -> Exported:
    """Write the memory to a new folder. Notes in other projects' folders need `all_notes`."""
    memory.caller.require("upkeep")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is in use. Name a new or empty folder.")

    def work() -> Exported:
        stores, caller, contents = memory.home.stores, memory.caller, dict[str, bytes]()
        near = View(stores, caller)
        here = stores.projects.current(caller)
        facts = View(stores, replace(caller, all_projects=True), ProjectStore.sources)
        # An import puts all notes into one project, so those around a submodule stay out.
        own = {p: s for p, s in near.stores.items() if s.project in (None, here and here.id)}
        result = Exported(folder, withheld=list(dict.fromkeys(near.gaps + facts.gaps)))
        result.withheld += filter(None, [stores.projects.fault])
        # A project that was merely opened is no memory, and would differ in every home.
        filed = {store.project for store in facts.stores.values() if store.path.exists()}
        if known := [k for k in stores.projects.all() if k.keys and k.id in filed]:
            contents[REGISTRY] = projects.dump(sorted(known, key=lambda known: known.id))
        for part in (store.export(caller) for store in (own | facts.stores).values()):
            twins = [f"{n}: Another has the same name." for n in part.files if n in contents]
            result.withheld += part.withheld + twins
            result.written.update(part.written)
            contents = part.files | contents
        for name, store in _other_vaults(memory, all_notes):
            part = store.export(caller)
            result.withheld += part.withheld
            result.written.update(part.written)
            for path, data in part.files.items():
                contents[f"{NOTES}-of/{name}/{path.removeprefix(f'{NOTES}/')}"] = data
        _write(folder, contents | {MARKER: json.dumps({"format": 1}).encode() + b"\n"})
        return result

    return memory.database.run(work)


def export_all(memory: Memory) -> bytes:
    """A zip file of an export, with the history and the conversations beside it."""
    with tempfile.TemporaryDirectory() as scratch:
        withheld = export(memory, folder := Path(scratch), all_notes=True).withheld
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in files.files_under(folder):
                archive.write(path, path.relative_to(folder))
            conversations = memory.home.conversations
            for key in conversations.ids() if memory.caller.may("conversations") else ():
                path = conversations.path(key)
                archive.write(path, f"conversations/{path.name}")
            history = [entry.as_json() for entry in memory.changes()]
            archive.writestr("history.json", json.dumps(history, ensure_ascii=False, indent=1))
            if withheld:
                archive.writestr("withheld.txt", "\n".join(withheld) + "\n")
    return packed.getvalue()


def _other_vaults(memory: Memory, in_clones: bool) -> Iterator[tuple[str, Store]]:
    """An import puts all notes into one project, so each of these gets a folder of its own."""
    stores, caller = memory.home.stores, memory.caller
    here, waiting = stores.projects.current(caller), stores.settings.home / WAITING
    view = View(stores, replace(caller, all_projects=True), VaultStore.sources)
    for store in view.stores.values():
        name = stores.projects.name_of(caller, store.project)
        is_wanted = in_clones or store.path.is_relative_to(waiting)
        if name and is_wanted and store.project != (here and here.id):
            yield name, store


def _write(folder: Path, contents: dict[str, bytes]) -> None:
    try:
        for name, data in contents.items():
            files.make_folder((folder / name).parent)
            files.replace(folder / name, data)
    except BaseException:
        # Half an export must not pass for a whole one.
        for path in {folder / name.partition("/")[0] for name in contents}:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else files.discard(path)
        raise
