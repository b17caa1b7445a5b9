"""`export`: the memory as plain files that `import` reads again."""

import json
import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from merkwerk.errors import BadInput, NotAllowed
from merkwerk.guard import redact, secret_in, without_hidden
from merkwerk.memory import Memory
from merkwerk.storage import files
from merkwerk.stores.graph import edits
from merkwerk.stores.graph.document import Document
from merkwerk.stores.notes import format as note_format
from merkwerk.stores.profile.disk import Reading
from merkwerk.stores.profile.document import Document as ProfileDocument

MARKER, GRAPH, PROFILE, NOTES = "merkwerk-export.json", "memory.jsonl", "memory", "notes"


@dataclass
class Exported:
    folder: Path
    written: Counter[str] = field(default_factory=Counter)
    withheld: list[str] = field(default_factory=list)


def export(memory: Memory, folder: Path) -> Exported:
    if memory.caller.audience != "private":
        raise NotAllowed("A shared audience cannot export.")

    def work() -> Exported:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInput(f"{folder} is in use. Name a new or empty folder.")
        result = Exported(folder)
        contents = _graph(memory, result) | _profile(memory, result) | _notes(memory, result)
        contents[MARKER] = json.dumps({"format": 1}).encode() + b"\n"
        _write(folder, contents)
        return result

    return memory.database.run(work)


def _graph(memory: Memory, result: Exported) -> dict[str, bytes]:
    store, document = memory.home.graph, Document()
    with store.reading() as mirror:
        for entity in map(mirror.entity, list(mirror.heads())):
            result.written.update(entities=1, observations=len(entity.observations))
            for edit in edits.add_entity(entity):
                document.apply(edit)
        for relation in mirror.relations():
            result.written["relations"] += 1
            document.apply(edits.add_relation(relation))
    # Text that is only flagged for review is exported.
    result.withheld += [str(p) for p in store.problems() if "take over" not in str(p)]
    return {GRAPH: document.dump()}


def _profile(memory: Memory, result: Exported) -> dict[str, bytes]:
    contents = {}
    for target in memory.stores.targets():
        path = memory.home.profile.path(target)
        text = Reading.of(path).text
        if kind := secret_in(text):
            result.withheld.append(f"{path}: A secret ({kind}) was redacted.")
        text = without_hidden(redact(text))
        result.written[f"blocks in {path.name}"] = len(ProfileDocument.parse(target, text).blocks)
        contents[f"{PROFILE}/{path.name}"] = text.encode()
    return contents


def _notes(memory: Memory, result: Exported) -> dict[str, bytes]:
    mirror, contents = memory.notes.open(notices=result.withheld), dict[str, bytes]()
    with memory.database.reading():
        result.withheld += [f"{location}: {fault.reason}" for location, fault in mirror.faults()]
        for stored in mirror.everything():
            note = stored.note
            name = f"{NOTES}/{note.scope}/{note.kind}s/{note.id}.md"
            if name in contents:
                result.withheld.append(f"{stored.location}: Another note has the same id.")
            else:
                contents[name] = note_format.dump(note)
                result.written[f"{note.scope} notes"] += 1
    return contents


def _write(folder: Path, contents: dict[str, bytes]) -> None:
    try:
        for name, data in contents.items():
            files.make_folder((folder / name).parent)
            files.replace(folder / name, data)
    except BaseException:
        # Half an export must not pass for a whole one.
        for name in (PROFILE, NOTES):
            shutil.rmtree(folder / name, ignore_errors=True)
        (folder / GRAPH).unlink(missing_ok=True)
        raise
