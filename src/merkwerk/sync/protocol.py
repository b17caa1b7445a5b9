"""The messages between a device and its server. docs/sync.md describes them."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from merkwerk.journal.log import Head
from merkwerk.text import compact_json

VERSION = 1
MOST_REQUEST_BYTES = 16 * 1024 * 1024

_Position = Annotated[int, Field(ge=0, lt=1 << 60)]


class Message(BaseModel):
    protocol: int = VERSION


class State(BaseModel):
    """Of one space on the server."""

    name: str | None
    """None for the person's private one."""
    id: str
    read_only: bool
    position: _Position = 0
    chain: str = ""
    digest: int = 0
    layouts: str = ""
    held: int = 0
    trouble: str | None = None

    @property
    def head(self) -> Head:
        return Head(self.position, self.chain)


class Ask(Message):
    look: bool = False
    """Whether the server should look for hand edits first, however long that takes."""


class States(Message):
    person: str
    spaces: list[State]


class Kept(Message):
    is_kept: bool
    """Whether the server has all that a device has of a space which it no longer reaches."""


class InSpace(Message):
    space: str | None
    id: str


class Pull(InSpace):
    position: _Position
    chain: str


class Push(Pull):
    parcels: list[Any]


class Exchanged(Message):
    fits: bool
    """Whether the device's head is in the log (pull), or is the log's head (push)."""
    state: State
    parcels: list[Any] = []


class Digests(InSpace):
    digests: dict[str, str | None]


class Texts(Message):
    texts: dict[str, str | None]


def refusal(message: str, code: str) -> str:
    return compact_json({"protocol": VERSION, "error": message, "code": code})
