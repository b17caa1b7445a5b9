"""Between a server's home on files and the database: `load`, `dump`, and backups by way of them."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from merkwerk.access.link import Link
from merkwerk.caller import OWNER, Caller
from merkwerk.errors import BadInput, Conflict
from merkwerk.memory.home import Home
from merkwerk.replicas import snapshots
from merkwerk.replicas.logs import Head, SharedVectors, new_stamp
from merkwerk.replicas.replica import Replica
from merkwerk.settings import ADOPTED_FILE, Settings
from merkwerk.spaces.folders import SET_ASIDE, Folders, Label, handle_of
from merkwerk.storage import files
from merkwerk.storage.postgres import Transaction
from merkwerk.sync.copy import Copy
from merkwerk.text import quoted
from merkwerk.transfer import backup
from merkwerk.transfer.gathering import gather
from merkwerk.transfer.home_restore import Restored

_USER_NOTES = "user/.ecc/memory"


@dataclass
class Loaded:
    spaces: int = 0
    tokens: int = 0
    left_out: list[str] = field(default_factory=list)


def load(replica: Replica, settings: Settings) -> Loaded:
    """All or nothing, into a database that has no memory yet. `settings` are the home's."""
    if not (settings.home / "merkwerk.db").exists() and not settings.graph_path.exists():
        raise BadInput(f"{settings.home} holds no memory. Name the server's home.")
    if Link.of(settings.home):
        raise BadInput("That home is a device. Load its server's, or run `sync leave` first.")
    folders, done = Folders.of_server(settings), Loaded()
    with closing(Home(settings)) as home, replica.access.writing():
        within = replica.access.transaction
        if not replica.access.is_empty() or any(
            h.position for h in replica.logs.heads(None, within)
        ):
            raise Conflict("The database holds a memory or tokens already. Load into an empty one.")
        replica.access.take_from(home.tokens.database)
        done.tokens = len(home.tokens.of_everyone())
        done.left_out += _put(replica, within, home, Label(OWNER, is_shared=False))
        known = {folders.path(space.name): space for space in home.people.all()}
        for folder in (*folders.those_set_aside(), *folders.all()):
            label = Label.at(folder)
            with closing(Home(folders.settings_at(folder))) as space:
                aside = not known.pop(folder, None)
                done.left_out += _put(replica, within, space, label, aside)
            done.spaces += 1
        for lost in known.values():
            replica.logs.make(Label(lost.name, lost.is_shared, new_stamp()), within)
            done.left_out.append(f"The space {quoted(lost.name)}, whose folder is gone, is empty.")
    if (token := settings.home / "token").exists():
        done.left_out.append(f"{token}: set MCP_AUTH_TOKEN to its content on every replica.")
    return done


def dump(replica: Replica, folder: Path) -> int:
    """Each space as it is at one moment. Returns their number, without the owner's."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is not empty. Name a new folder.")
    files.make_folder(folder.parent)
    # Under its name only once it is whole.
    with tempfile.TemporaryDirectory(".tmp", ".dump-", folder.parent) as scratch:
        files.make_folder(new := Path(scratch, "home"))
        replica.access.copy_to(new / "access.db")
        for head in (heads := replica.logs.heads(None)):
            with replica.borrowed(head.name) as cache:
                cache.copy_to(_folder_of(head, new))
        files.replace(
            new / ADOPTED_FILE, json.dumps({"ECC_MEMORY_USER_ROOT": _USER_NOTES}).encode()
        )
        new.replace(folder)
    return len(heads) - 1


@contextlib.contextmanager
def as_plain_home(replica: Replica, settings: Settings) -> Iterator[Home]:
    """A dump that is deleted afterwards."""
    with tempfile.TemporaryDirectory(dir=replica.folder) as scratch:
        dump(replica, folder := Path(scratch, "home"))
        with closing(Home(Folders(folder, settings).settings_at(folder))) as home:
            yield home


def restore(replica: Replica, settings: Settings, source: Path, space: str | None) -> Restored:
    """As on files, by way of a dump. What was there is kept as a backup in the home."""
    before = {head.name: head for head in replica.logs.heads(None)}
    kept = settings.home / f"before-restore-{new_stamp()}.zip"
    with as_plain_home(replica, settings) as home, contextlib.ExitStack() as on_failure:
        backup.back_up(home, kept)
        on_failure.callback(kept.unlink)
        folders = Folders.of_server(home.settings)
        done = (
            _restore_space(home, source, space, before) if space else backup.restore(home, source)
        )
        if done.outside:
            raise BadInput(
                "That backup holds files from outside its home, so nothing was changed. Restore it "
                "to files, and use `database load`."
            )
        restored = {Label.at(f): f for f in folders.all() if any(f.glob("before-restore-*"))}
        with replica.access.writing():
            within = replica.access.transaction
            for name in sorted([label.name for label in restored] + [OWNER] * (not space)):
                if name in before and replica.logs.lock(name, within).stamp != before[name].stamp:
                    raise Conflict(
                        f"The space {quoted(name)} was written to meanwhile, so nothing was "
                        "changed. Stop the replicas, and restore again."
                    )
            if replica.access.is_empty():
                replica.access.take_from(home.tokens.database)
            if not space:
                _put(replica, within, home, Label(OWNER, is_shared=False))
            for folder in (*restored.values(), *done.set_aside):
                with closing(Home(folders.settings_at(folder))) as own:
                    _put(replica, within, own, Label.at(folder), folder in done.set_aside)
            on_failure.pop_all()  # a commit that fails may have been made
    return replace(done, kept_in=kept, set_aside=tuple(Path(p.name) for p in done.set_aside))


def _restore_space(home: Home, source: Path, name: str, heads: dict[str, Head]) -> Restored:
    """One that was added again and never written to gives way to the earlier one of its name."""
    folder = Folders.of_server(home.settings).path(name)
    if name in heads and not heads[name].position:
        shutil.rmtree(folder)
    advice = "remove the space, add it again, and restore before anyone writes to it"
    return backup.restore_space(home, source, name, advice)


def _folder_of(head: Head, root: Path) -> Path:
    if head.name == OWNER:
        return root
    aside = Path(SET_ASIDE, head.name.rpartition("/")[2]) if head.is_set_aside else Path()
    return root / "spaces" / aside / handle_of(head.space.name)


def _put(
    replica: Replica, within: Transaction, home: Home, label: Label, aside: bool = False
) -> list[str]:
    """Make a home the space's snapshot. Returns what it could not take."""
    head = replica.logs.lock(replica.logs.make(label, within, aside), within)
    scratch = replica.folder / new_stamp()
    try:
        settings = Folders(scratch, home.settings).settings(label.name)
        left_out = gather(home, settings, ["token"])
        with closing(Home(replace(settings, model=None))) as whole:
            copy = Copy(whole, label.name if label.is_shared else None)
            with copy.held():
                copy.accept_removals()
                copy.settle(look=True)
                copy.log.place(copy.log.unsent())
            caller = replace(Caller.owner("cli", settings.home), all_projects=True)
            whole.database.run(lambda: [*map(whole.stores.refresh, whole.stores.of(caller))])
            whole.conversations.vectors_to_make()
            whole.database.run(lambda: snapshots.freeze(whole, scratch / ".frozen"))
        new = replica.logs.replace_all(within, head, snapshots.pack(scratch / ".frozen"))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    for index in (home.index, home.conversations.index):
        model, vectors = index.vectors.by_text() if index.database.path.exists() else (None, {})
        if model:
            made = {key: vector for key, vector in vectors.items() if vector}
            SharedVectors(within, lambda: new).put(model, made)
    return left_out
