"""Importing the projects of an export. They are matched by identity, never by name."""

from pathlib import Path

from merkwerk.guard import secret_in
from merkwerk.storage import files
from merkwerk.stores.collection import Stores
from merkwerk.stores.profile.document import Document
from merkwerk.stores.profile.store import ProjectStore
from merkwerk.stores.projects import FACTS, parse
from merkwerk.stores.sighting import Known, short_name
from merkwerk.text import fingerprint
from merkwerk.transfer import profiles
from merkwerk.transfer.exporting import PROJECTS, REGISTRY
from merkwerk.transfer.incoming import Incoming


def read(incoming: Incoming, folder: Path) -> list[Path]:
    """Add the projects of an export to `incoming`, and return the files that were read."""
    report, taken, listed = incoming.report, [folder / REGISTRY], dict[str, Known]()
    try:
        listed = {known.name: known for known in parse(files.read_bytes(folder / REGISTRY))}
    except (ValueError, LookupError, TypeError):
        report.skip(REGISTRY, "It is no list of projects.")
    paths = {p.parent.name: p for p in sorted(folder.glob(f"{PROJECTS}/*/{FACTS}")) if p.is_file()}
    for name in dict.fromkeys([*listed, *paths]):
        where, text, known = f"{PROJECTS}/{name}/{FACTS}", "", listed.get(name)
        if not (known and known.keys) or secret_in(" ".join([known.id, *known.keys])):
            key = f"name:{short_name(name)}"
            known = Known(fingerprint(key), short_name(name), [key])
            advice = "`merkwerk project merge` joins it to one that is here."
            report.tell(where, f"Its project is known by its name alone. {advice}")
        if path := paths.get(name):
            text = profiles.admitted(report, where, "memory", path.read_bytes())
            taken.append(path)
        incoming.projects.append((known, text))
    return taken


def stores_for(incoming: Incoming, stores: Stores, dry_run: bool) -> list[tuple[ProjectStore, str]]:
    """Register the projects, and give each text its store. A dry run only counts the new ones."""
    found = []
    for other, text in incoming.projects:
        known = stores.projects.find(other) if dry_run else stores.projects.adopt(other)
        if known and text:
            found.append((stores.get(ProjectStore, known.id), text))
        elif blocks := Document.parse("memory", text).blocks:
            incoming.report.added[f"blocks in {PROJECTS}/{other.name}/{FACTS}"] += len(blocks)
    return found
