"""Freeze a small home as this version writes it: python tests/promises/freeze.py

Run it when a stored format changes. An archive that exists is never made again.
"""

import contextlib
import json
import os
import sqlite3
import tempfile
import time
import zipfile
from pathlib import Path
from unittest import mock

from merkwerk import Draft, Entity, Memory, Relation
from merkwerk.access.grants import Grants
from merkwerk.access.tokens import Token
from merkwerk.transfer.archive import FORMAT


def fill(memory, scratch):
    """Returns the ids and secrets that the test needs. They open nothing but this home."""
    memory.remember("Prefers short answers.", target="user")
    memory.remember("Allergic to hazelnuts.", pinned=True)
    session = memory.start_session().id
    memory.remember("Lebt in Lübeck.", target="user")
    memory.remember("The weekly review is on Monday.")
    revised = memory.revise("weekly review", "The weekly review is on Friday.").change
    memory.graph.create_entities(
        [Entity("Jörg", "person", ["Plays the cello", "Owns a canoe"]), Entity("Radwerk", "shop")]
    )
    memory.graph.create_relations([Relation("Jörg", "Radwerk", "runs")])
    forgotten = memory.forget("Owns a canoe").change
    notes = {
        scope: memory.notes.save(Draft(f"A {scope} note", f"Body for {scope}.", scope=scope))
        for scope in ("project", "team", "user")
    }
    message = {"sender": "human", "text": "Which tandem climbs best?"}
    export = scratch / "conversations.json"
    export.write_text(json.dumps([{"uuid": "1", "name": "Bikes", "chat_messages": [message]}]))
    memory.conversations.import_from([export])

    reviewed = memory.remember("The shop closes at six.").ref
    memory.review.keep(reviewed)
    token = memory.home.tokens.add(Token("phone", frozenset({"core"}), read_only=True))
    grants = Grants(memory.home.tokens)
    grants.register("web-client", None, "{}")
    issued = grants.redeem(grants.approve(Token("web", client="Web"), "web-client", "{}"))

    # As if the process had died between its reply and the checkpoint.
    with (
        mock.patch("merkwerk.stores.graph.store.GraphStore.try_checkpoint", return_value=False),
        mock.patch("merkwerk.stores.graph.checkpoint.Scheduler.request"),
    ):
        pending = memory.remember("Repairs accordions", about="Jörg").change
        memory.close()
    return {
        "made": time.time(),
        "session": session,
        "changes": {"revised": revised, "forgotten": forgotten, "pending": pending},
        "notes": {scope: saved.note.id for scope, saved in notes.items()},
        "reviewed": reviewed,
        "token": token,
        "refresh": issued.refresh,
    }


def freeze(archive, scratch):
    home = scratch / "home"
    home.mkdir()
    os.environ.clear()
    os.environ.update(
        HOME=str(scratch), MERKWERK_MODEL="off", ECC_MEMORY_USER_ROOT=str(home / "user-notes")
    )
    facts = fill(Memory(home, client="assistant", project=home), scratch)
    assert (home / "memory.jsonl.pending").stat().st_size
    # The databases note where each vault was first seen. Make that an invented place.
    for name, table, column in (("merkwerk", "places", "detail"), ("index", "vaults", "boundary")):
        with contextlib.closing(sqlite3.connect(home / f"{name}.db", isolation_level=None)) as db:
            update = f"UPDATE {table} SET {column} = replace({column}, ?, '/former-computer')"
            db.execute(update, [str(scratch)])
            db.execute("VACUUM")
    contents = {
        path.relative_to(scratch).as_posix(): path.read_bytes()
        for path in sorted(home.rglob("*"))
        if path.is_file()
    }
    for name, data in contents.items():
        assert scratch.name.encode() not in data, f"{name} holds a path of this machine"
    # An archive, since git would obey the vault's .gitignore and might change line ends.
    with zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED) as file:
        for name, data in {**contents, "facts.json": json.dumps(facts)}.items():
            file.writestr(name, data)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        freeze(Path(__file__).parent / f"samples/home-format-{FORMAT}.zip", Path(folder).resolve())
