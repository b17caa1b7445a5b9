"""Input of a given size."""

import itertools
import json
import subprocess
import zipfile
from pathlib import Path

from limits import MIB
from merkwerk.stores.notes.format import dump
from merkwerk.stores.notes.records import Note
from support.graphs import write_graph
from support.notes import put

_SENTENCE = "The kiln cools slowly over night and the glaze sets. "
_AT = "2026-01-01T00:00:00.000Z"


def prose(size):
    """Exactly so many characters, with no space at either end."""
    return (_SENTENCE * (size // len(_SENTENCE) + 1))[: size - 1] + "."


def words(count):
    """Distinct ones of eight letters."""
    syllables = itertools.product([a + b for a in "bdfgklmt" for b in "aou"], repeat=4)
    return ["".join(parts) for parts in itertools.islice(syllables, count)]


def nested(depth):
    return "[" * depth + "]" * depth


def home():
    return Path.home() / ".merkwerk"


def graph(*records):
    write_graph(home() / "memory.jsonl", *records)


def profile(name, text):
    (home() / "memory").mkdir(exist_ok=True)
    (home() / "memory" / name).write_text(text, encoding="utf-8")


def notes(count, links=()):
    """Their ids are mem_000000 and so on."""
    for n in range(count):
        head = (f"mem_{n:06}", f"Firing {n}", "note", "team", "active", "tester", ("all",))
        put(f"notes/{n}.md", dump(Note(*head, (), links, _AT, _AT, f"The kiln held {n} pots.")))


def repository(name):
    remote = f"git@example.org:us/{name}.git"
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "remote", "add", "origin", remote], check=True)


def conversation(key, text="The kiln is hot.", **more):
    """As claude.ai exports one."""
    message = {"uuid": f"m{key}", "sender": "human", "text": text, "created_at": _AT}
    return {"uuid": f"c{key}", "name": "Kiln", "created_at": _AT, "chat_messages": [message]} | more


def export(*conversations):
    return json.dumps(conversations).encode()


def padded(path, size, start=b"", end=b""):
    """A file of this size with spaces inside. A huge one is sparse, so it takes no room."""
    with Path(path).open("wb") as file:
        file.write(start)
        if size > 100 * MIB:
            file.seek(size - len(end))
            file.truncate()
        else:
            file.writelines(spaces(size - len(start) - len(end)))
        file.write(end)
    return Path(path)


def spaces(size):
    whole, rest = divmod(size, 64 * 1024)
    return itertools.chain(itertools.repeat(b" " * 64 * 1024, whole), [b" " * rest])


def zipped(path, name, size, start=b"", mode="w"):
    """A zip file with a member that spaces fill up to this size. It packs 200 times or more."""
    with (
        zipfile.ZipFile(path, mode, zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as member,
    ):
        member.write(start)
        member.writelines(spaces(size - len(start)))
    return Path(path)


def bomb(path, name, size):
    """A zip file whose JSON would take some twenty times this size in memory."""
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as member,
    ):
        member.write(b"[[")
        member.writelines(itertools.repeat(b"[]," * (MIB // 3), size // MIB))
    return Path(path)
