"""`export`: the memory as plain files that `import` reads again."""

import json
import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from merkwerk.errors import BadInput
from merkwerk.memory import Memory
from merkwerk.memory.view import View
from merkwerk.storage import files

MARKER, GRAPH, PROFILE, NOTES = "merkwerk-export.json", "memory.jsonl", "memory", "notes"


@dataclass
class Exported:
    folder: Path
    written: Counter[str] = field(default_factory=Counter)
    withheld: list[str] = field(default_factory=list)


def export(memory: Memory, folder: Path) -> Exported:
    memory.caller.require("upkeep")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is in use. Name a new or empty folder.")

    def work() -> Exported:
        view, contents = View(memory.home.stores, memory.caller), dict[str, bytes]()
        result = Exported(folder, withheld=view.gaps)
        for part in (store.export(memory.caller) for store in view.stores.values()):
            twins = [f"{n}: Another has the same name." for n in part.files if n in contents]
            result.withheld += part.withheld + twins
            result.written.update(part.written)
            contents = part.files | contents
        _write(folder, contents | {MARKER: json.dumps({"format": 1}).encode() + b"\n"})
        return result

    return memory.database.run(work)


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
