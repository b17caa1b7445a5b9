"""Where everything is, and what is wrong with it."""

import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from merkwerk import model
from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError
from merkwerk.memory.home import Home
from merkwerk.problems import Problem
from merkwerk.projects import find_project, project_root
from merkwerk.stores.notes.operations import Notes
from merkwerk.stores.profile.document import Target
from merkwerk.text import counted


@dataclass
class Place:
    name: str
    path: Path
    counts: dict[str, int] = field(default_factory=dict)


@dataclass
class Report:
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


def examine(home: Home, caller: Caller) -> Report:
    report = Report([Place("home", home.settings.home), Place("database", home.database.path)])
    _examine_graph(home, report)
    _examine_profile(home, report)
    caller = replace(caller, project=_examine_project(home, report))
    _examine_notes(Notes(home.notes, caller, home.settings), report)
    if caller.audience == "private" and (ids := home.conversations.ids()):
        report.places.append(Place("conversations", home.conversations.folder, {"files": len(ids)}))
    _examine_search(home, report)
    return report


def _examine_graph(home: Home, report: Report) -> None:
    def count() -> dict[str, int]:
        with home.graph.reading() as mirror:
            return {
                "entities": mirror.entity_shelf.size,
                "observations": mirror.observation_shelf.size,
                "relations": len(mirror.relations()),
            }

    problems = home.graph.problems()
    report.places.append(place := Place("graph", home.graph.file.path))
    try:
        place.counts = home.database.run(count)
    except MerkwerkError as error:
        problems = problems or [Problem(place.path, None, str(error), "Mend that and run again.")]
    report.problems += problems


def _examine_profile(home: Home, report: Report) -> None:
    def count() -> None:
        home.profile.refresh()
        for target, place in places.items():
            place.counts = {"blocks": len(home.profile.blocks(target))}

    targets: tuple[Target, ...] = ("user", "memory")
    places = {t: Place(home.profile.path(t).name, home.profile.path(t)) for t in targets}
    report.places += places.values()
    report.problems += home.database.run(home.profile.problems)
    with contextlib.suppress(MerkwerkError):  # it is among the problems
        home.database.run(count)


def _examine_project(home: Home, report: Report) -> Path | None:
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


def _examine_notes(notes: Notes, report: Report) -> None:
    for vault in {vault.scope: vault for vault in reversed(notes.vaults())}.values():
        report.places.append(place := Place(f"{vault.scope} notes", vault.root))
        try:
            checkup = notes.check([vault.scope])
        except MerkwerkError as error:
            report.problems.append(
                Problem(vault.root, None, str(error), "Mend that and run again.")
            )
        else:
            place.counts = {"notes": len(checkup.notes)}
            report.problems += checkup.problems()


def _examine_search(home: Home, report: Report) -> None:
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
