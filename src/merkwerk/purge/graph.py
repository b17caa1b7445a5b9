"""The graph files of a home, and the files beside them."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from merkwerk.memory.home import Home
from merkwerk.purge.needle import Needle
from merkwerk.purge.records import Cleaned
from merkwerk.purge.report import Finding
from merkwerk.purge.step import Step
from merkwerk.storage import files
from merkwerk.stores.graph.document import Document
from merkwerk.stores.graph.file import GraphFile
from merkwerk.stores.graph.pending import Pending
from merkwerk.stores.graph.store import GraphStore


def steps(home: Home, needle: Needle) -> Iterator[Step]:
    for file in _graph_files(home):
        yield Step(
            [file.path, file.pending, *_copies(file), *_temporaries(file)],
            functools.partial(_find, file, needle),
            functools.partial(_erase, home, file, needle),
        )


def _graph_files(home: Home) -> list[GraphFile]:
    folder = home.settings.home
    known = [folder / place for (place,) in home.database.execute("SELECT place FROM graphs")]
    paths = [home.settings.graph_path, *known, *sorted(folder.glob("*.jsonl"))]
    return list({file.path: file for file in map(GraphFile, paths)}.values())


def _is_graph(path: Path) -> bool:
    return Document.parse(files.read_bytes(path))[1].is_graph


def _copies(file: GraphFile) -> list[Path]:
    paths = [file.rejected, *file.backups()]
    legacy = file.path.with_suffix(".json")
    if file.path.suffix == ".jsonl" and legacy.is_file():
        with contextlib.suppress(OSError):
            paths += [legacy.resolve()] if _is_graph(legacy) else []
    return paths


def _temporaries(file: GraphFile) -> list[Path]:
    # By pattern, since the backup that a killed process was writing does not exist.
    found = (p for p in file.path.parent.glob(".*.tmp") if not p.is_symlink())
    return sorted(
        p for p in found if p.name.startswith(f".{file.path.stem}.") and _is_ours(p, file)
    )


def _is_ours(temporary: Path, file: GraphFile) -> bool:
    target = temporary.name[1:].rsplit(".", 2)[0]
    return f"{target}.".startswith((f"{file.path.name}.", f"{file.path.stem}.json."))


def _cleaned(path: Path, needle: Needle) -> Cleaned:
    return Cleaned(path, files.read_bytes(path), needle)


def _find(file: GraphFile, needle: Needle) -> Iterator[Finding]:
    for path in (file.path, *_copies(file)):
        yield from _cleaned(path, needle).found
    pending = Pending.read(file.pending)
    for edit in (edit for entry in pending.entries for edit in entry.edits):
        if needle.in_value([edit.about, edit.before, edit.after, *edit.detail.values()]):
            text = f"{edit.about}: {edit.after or edit.before}"
            yield needle.finding(file.pending, f"pending {edit.kind}", text)
    if needle.in_value(pending.unreadable):
        yield needle.finding(file.pending, "unreadable line")
    for path in _temporaries(file):
        if needle.in_bytes(files.read_bytes(path)):
            yield needle.finding(path, "temporary file")


def _erase(home: Home, file: GraphFile, needle: Needle) -> None:
    own = file.path == GraphFile(home.settings.graph_path).path
    # Our own graph also follows hand edits first, so that they keep their place in history.
    if not any(_find(file, needle)) and not (own and file.path.exists()):
        return
    with contextlib.ExitStack() as stack:
        store = home.graph
        if not own:
            store = GraphStore(file.path, home.settings.home, home.index, home.history)
            stack.callback(store.close)
        with store.rewriting():
            _erase_locked(store.file, needle)


def _erase_locked(file: GraphFile, needle: Needle) -> None:
    for path in _copies(file):
        if (cleaned := _cleaned(path, needle)).found:
            files.replace(path, cleaned.data)
    for path in _temporaries(file):
        if needle.in_bytes(files.read_bytes(path)):
            path.unlink(missing_ok=True)
    if not (cleaned := _cleaned(file.path, needle)).found:
        return
    file.require_writable()
    data = cleaned.data
    if not Document.parse(data)[1].is_graph:  # unreadable lines alone would pass for a wrong file
        file.keep_unreadable(data.splitlines())
        data = b""
    file.sign(files.digest(data))
    if file.in_place:
        copy = files.write_temporary(file.path, data)
        files.overwrite(file.path, data)
        copy.unlink()
    else:
        files.replace(file.path, data)
