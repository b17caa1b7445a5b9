"""Where a resident is found: a socket in a folder that is this user's alone.

Windows has no such sockets, so there it is a loopback port. A card in the folder then names the
port, and one secret for each side.
"""

import contextlib
import json
import os
import socket
import stat
import sys
import zlib
from collections.abc import Mapping

from merkwerk.resident.link import HELLO, PROTOCOL, Link

BY_PORT = sys.platform == "win32"
# What a process has only once. All other settings travel with each connection.
SHARED_FOLDERS = ("HF_HOME", "HF_HUB_CACHE", "HF_ASSETS_CACHE", "XDG_CACHE_HOME")
_SHARED = ("HOME", "USERPROFILE", "TZ", *SHARED_FOLDERS)
_MOST_PATH_BYTES = 103  # of macOS; Linux allows 107
MOST_SECRET_BYTES = 100
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def is_wanted(env: Mapping[str, str]) -> bool:
    return (env.get("MERKWERK_RESIDENT") or "on").lower() == "on"


def full_path(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def home_of(env: Mapping[str, str], named: str | None = None) -> str:
    return full_path(named or env.get("MERKWERK_HOME") or "~/.merkwerk")


def run_folder(env: Mapping[str, str]) -> str:
    """Returns the folder of the sockets.

    It ignores TMPDIR and XDG_RUNTIME_DIR, which only some clients pass on.
    """
    if named := env.get("MERKWERK_RUN_DIR"):
        return os.path.abspath(os.path.expanduser(named))
    if sys.platform == "win32":
        return os.path.expanduser(r"~\AppData\Local\merkwerk-run")
    return f"/tmp/merkwerk-{os.geteuid()}"


def code_stamp(folder: str = _PACKAGE) -> int:
    """Returns a number that any upgrade changes, even a git pull that keeps the version."""
    stamp = 0
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                stamp += entry.stat().st_mtime_ns
            elif entry.name != "__pycache__" and entry.is_dir():
                stamp += code_stamp(entry.path)
    return stamp


def key_of(env: Mapping[str, str]) -> str:
    values = {name: env[name] for name in _SHARED if env.get(name)}
    values |= {name: full_path(values[name]) for name in SHARED_FOLDERS if name in values}
    return json.dumps([PROTOCOL, sys.prefix, _PACKAGE, code_stamp(), values])


def _short(text: str) -> str:
    """Two texts may collide, so the resident compares them in full."""
    return f"{zlib.crc32(os.fsencode(text)):08x}"


class Address:
    def __init__(self, folder: str, name: str) -> None:
        self.folder = folder
        self.socket, self.card, self.failed = (
            os.path.join(folder, name + ending) for ending in (".sock", ".json", ".failed")
        )

    @classmethod
    def of(cls, env: Mapping[str, str], home: str, key: str) -> "Address":
        return cls(run_folder(env), f"{_short(home)}-{_short(key)}")

    @classmethod
    def all_of(cls, env: Mapping[str, str], home: str) -> "list[Address]":
        """Returns the addresses of a home's residents of any version and settings, alive or not."""
        folder = run_folder(env)
        try:
            names = {name.partition(".")[0] for name in os.listdir(folder)}
        except OSError:
            return []
        return [cls(folder, name) for name in sorted(names) if name.startswith(_short(home))]

    def check(self) -> None:
        """Raises OSError, with the reason as a clause, unless it is safe to use."""
        if BY_PORT:
            return
        if len(os.fsencode(self.socket)) > _MOST_PATH_BYTES:
            raise OSError(f"the path {self.folder} is too long for a socket")
        for path in (self.folder, self.socket):
            with contextlib.suppress(FileNotFoundError):
                found = os.lstat(path)
                if found.st_uid != os.geteuid():
                    raise PermissionError(f"{path} belongs to another user")
                if stat.S_ISLNK(found.st_mode):
                    raise PermissionError(f"{path} is a link")
                if path == self.folder and found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                    raise PermissionError(f"other users can write in {path}")

    def read_card(self) -> dict[str, str]:
        with open(self.card, "rb") as file:
            try:
                return dict(json.load(file))
            except ValueError as error:
                raise ConnectionRefusedError("its card is half written") from error

    def connect(self, patience: float) -> Link:
        """Raises FileNotFoundError or ConnectionRefusedError if nobody listens."""
        card = self.read_card() if BY_PORT else {}
        connection = socket.socket(socket.AF_INET if BY_PORT else socket.AF_UNIX)
        try:
            connection.settimeout(patience)
            connection.connect(("127.0.0.1", int(card["port"])) if BY_PORT else self.socket)
            link = Link(connection)
            if BY_PORT:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                link.send(HELLO, card["client"].encode())
                if link.receive(patience, MOST_SECRET_BYTES)[1] != card["resident"].encode():
                    raise ConnectionRefusedError("another program has its port")
            else:
                self.check()  # again, since the folder may have been made just now
        except BaseException:
            connection.close()
            raise
        return link
