"""Where everything is, and what is wrong with it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from merkwerk import model
from merkwerk.access.link import LINK, sync_notices
from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError
from merkwerk.memory.home import Home
from merkwerk.projects import find_project, project_root
from merkwerk.stores.protocol import Problem, Store
from merkwerk.text import counted


@dataclass
class Place:
    name: str
    path: Path
    counts: dict[str, int] = field(default_factory=dict)


@dataclass
class Diagnosis:
    places: list[Place] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    mode: str = "words"
    search: str = ""
    """How search works at present, and why."""
    project: str = ""
    """Which project a server started here would see, and how it was found."""

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": not self.problems,
            "mode": self.mode,
            "search": self.search,
            "project": self.project,
            "places": {p.name: {"path": str(p.path), **p.counts} for p in self.places},
            "problems": [vars(p) | {"path": str(p.path)} for p in self.problems],
        }


def examine(home: Home, caller: Caller, thorough: bool = True) -> Diagnosis:
    report, folder = Diagnosis([Place("home", home.settings.home)]), home.settings.home
    journal, access = home.journal.database, home.tokens.database
    for name, database in {"database": journal, "index": home.database, "access": access}.items():
        report.places.append(Place(name, database.path))
        if thorough and (database.path.exists() or database.was_made()):
            database.check()
    caller = replace(caller, project=_examine_project(home, report))
    if home.settings.is_cache:
        report.project = "none. The memory is in PostgreSQL, and these files are a passing copy"
    stores = home.stores.of(caller)
    failures = {store: _refresh(home, store) for store in stores}
    for store, failure in failures.items():
        found = failure
        with contextlib.suppress(MerkwerkError, OSError):  # `failure` says why
            found = list(store.problems(caller) if thorough else _known(store, caller)) or failure
        if store.label not in (place.name for place in report.places):
            counts = {} if failure else store.counts(caller)
            report.places.append(Place(store.label, store.path, counts))
        message = "A sync tool keeps the other side of a conflict here, where no search looks."
        remedy = "Take over what you need, by hand or with `merkwerk import`, and delete this copy."
        report.problems += found
        report.problems += [Problem(p, None, message, remedy) for p in store.conflicted_copies()]
    for loss in home.stores.losses(stores):
        report.problems.append(Problem(folder, None, loss.message, home.stores.how_to_dismiss))
    remedy = "See: merkwerk sync status"
    report.problems += (Problem(folder / LINK, None, told, remedy) for told in sync_notices(folder))
    if caller.may("conversations") and (ids := home.conversations.ids()):
        report.places.append(Place("conversations", home.conversations.folder, {"files": len(ids)}))
    _examine_search(home, report)
    return report


def _known(store: Store, caller: Caller) -> Iterator[Problem]:
    for name in store.left_out(caller):
        yield Problem(store.path, None, f"No search reaches {name}.", "A full check says why.")


def _refresh(home: Home, store: Store) -> list[Problem]:
    try:
        store.distrust()
        home.stores.refresh(store)
    except (MerkwerkError, OSError) as error:
        message = f"Cannot be read: {error.strerror}." if isinstance(error, OSError) else str(error)
        return [Problem(store.path, None, message, "Mend that and run again.")]
    return []


def _examine_project(home: Home, report: Diagnosis) -> Path | None:
    found = find_project(home.settings)
    root = project_root(found.folder, home.settings) if found else None
    if moved := home.settings.notes_project_root:
        report.project = f"{moved}, from ECC_MEMORY_PROJECT_ROOT"
    elif found and root:
        above = "" if root == found.folder.resolve() else f"the git root above {found.folder}, "
        report.project = f"{root}, {above}from {found.source}"
    else:
        report.project = "none, since your home folder and / are no project (see --project)"
    return found.folder if found else None


def _examine_search(home: Home, report: Diagnosis) -> None:
    """A model that was never fetched is a choice, and no problem. A broken one is."""
    vectors = home.index.vectors
    if not vectors.name:
        report.search = "by words only, since MERKWERK_MODEL is off"
    elif reason := model.why_unsupported():
        report.search = f"by words only, since {reason}"
    elif vectors.model():
        report.mode, report.search = "hybrid", f"by words and meaning, with {vectors.name}"
        with contextlib.suppress(MerkwerkError):
            if waiting := vectors.waiting():
                report.search += f"; {counted(waiting, 'item')} to embed (merkwerk index)"
    else:
        report.search = f"by words only, until `merkwerk index` fetches the model {vectors.name}"
    if vectors.name and (trouble := vectors.trouble or model.damage(vectors.name, vectors.home)):
        report.problems.append(Problem(Path(vectors.name), None, trouble, "Run: merkwerk index"))
