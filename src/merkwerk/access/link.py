"""The server that a home has joined, and how its last rounds went."""

import contextlib
import functools
import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from merkwerk.caller import OWNER, Caller, Share
from merkwerk.errors import BadSetting
from merkwerk.storage import files
from merkwerk.storage.files import Signature
from merkwerk.text import counted

LINK, HEALTH = "sync.json", ".sync-health"
BACKUP = "before-sync-"


@dataclass(frozen=True)
class Link:
    url: str
    token: str = field(repr=False)
    graph: str = "memory.jsonl"
    user_notes: str | None = None
    """`graph` and `user_notes` are kept from joining, so that a process with other settings
    sends no other files."""
    ca_file: str | None = None
    person: str = OWNER
    spaces: tuple[tuple[str, str, bool], ...] = ()
    """The name and id of each shared space, and whether it may only be read."""

    @staticmethod
    def of(home: Path) -> "Link | None":
        path = f"{home}/{LINK}"
        return _read(path, signature) if (signature := Signature.of(path)).exists else None

    def is_like(self, other: "Link") -> bool:
        """Whether the two links are equal apart from their spaces, which each round may change."""
        return replace(other, spaces=self.spaces) == self

    def save(self, home: Path) -> None:
        files.replace(home / LINK, json.dumps(vars(self), indent=2).encode() + b"\n")


@functools.lru_cache(16)
def _read(path: str, _: Signature) -> Link:
    try:
        link = Link(**json.loads(Path(path).read_bytes()))
        spaces = tuple((name, key, only) for name, key, only in link.spaces)
        texts = [link.url, link.token, link.graph, link.person]
        texts += [link.user_notes or "", link.ca_file or "", *(t for s in spaces for t in s[:2])]
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("a value that must be text is not")
        return replace(link, spaces=spaces)
    except (OSError, ValueError, TypeError) as error:
        remedy = "Mend it, or delete it and join again."
        raise BadSetting(f"{path} cannot be read: {error}. {remedy}") from error


def with_shares(caller: Caller, home: Path) -> Caller:
    """On a joined home, a caller reaches the copies of its person's shared spaces."""
    with contextlib.suppress(BadSetting):  # `sync_notices` tells of it
        if (link := Link.of(home)) and link.spaces:
            shares = tuple(Share(name, read_only) for name, _, read_only in link.spaces)
            return replace(caller, shares=shares, known_as=link.person)
    return caller


def backups_in(home: Path) -> list[Path]:
    """Returns the backups that were made before joining a server or restoring a database."""
    return sorted([*home.glob(f"{BACKUP}*.zip"), *home.glob("before-restore-*.zip")])


@dataclass(frozen=True)
class Health:
    reached: str | None = None
    """When a round last came to its end, to the minute."""
    failure: str | None = None
    since: str | None = None
    held: int = 0

    @classmethod
    def of(cls, home: Path) -> "Health":
        try:
            return cls(**json.loads((home / HEALTH).read_bytes()))
        except (OSError, ValueError, TypeError):
            return cls()

    def save(self, home: Path) -> None:
        if self != Health.of(home):
            with contextlib.suppress(OSError):  # on a full disk, the round's own error says more
                files.replace(home / HEALTH, json.dumps(vars(self)).encode())


def sync_notices(home: Path) -> list[str]:
    try:
        health = Health.of(home) if Link.of(home) else Health()
    except BadSetting as error:
        return [f"Sync has stopped. {error}"]
    failing = (
        f"Sync has been failing since {health.since}, so other machines may know more or less."
    )
    held = (
        f"Sync holds back the removal of {counted(health.held, 'item')} from outside. Undo it, or "
        "run `merkwerk sync now --accept-removals`."
    )
    return [f"{failing} {health.failure}"] * bool(health.failure) + [held] * bool(health.held)
