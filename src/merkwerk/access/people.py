"""The people of a server, its shared spaces, and who is a member of which."""

from dataclasses import dataclass
from functools import partial

from merkwerk.access.tokens import Tokens
from merkwerk.caller import OWNER, Share
from merkwerk.errors import BadInput, NotFound
from merkwerk.items import timestamp
from merkwerk.storage.database import operation
from merkwerk.text import quoted

LONGEST_NAME = 300


@dataclass(frozen=True)
class Space:
    """A person's private space, which has that person's name, or a shared space."""

    name: str
    is_shared: bool
    created: str


class People:
    def __init__(self, tokens: Tokens) -> None:
        self.database, self._tokens = tokens.database, tokens

    @operation
    def add(self, name: str, is_shared: bool) -> None:
        """Add a person or a shared space. The two cannot have one name, since each has a folder."""
        if not (name.isprintable() and name == name.strip() and 0 < len(name) <= LONGEST_NAME):
            rule = f"1 to {LONGEST_NAME} printable characters, with no space at either end"
            raise BadInput(f"A name must be {rule}.")
        with self.database.writing():
            if name == OWNER or self.find(name):
                raise BadInput(f"A person or space named {quoted(name)} exists.", "name-taken")
            insert = "INSERT INTO spaces VALUES (?, ?, ?)"
            self.database.execute(insert, name, is_shared, timestamp())

    @operation
    def remove(self, name: str, is_shared: bool) -> None:
        """Remove a person or a shared space, together with its shares and tokens."""
        with self.database.writing():
            self.require(name, is_shared)
            for token in self._tokens.of_everyone():
                if token.person == name:
                    self._tokens.revoke(token.key)
            self.database.execute("DELETE FROM shares WHERE ? IN (person, space)", name)
            self.database.execute("DELETE FROM spaces WHERE name = ?", name)

    @operation
    def take_over(self, other: "People") -> None:
        """Copy another server's people and spaces, with their tokens but not their OAuth grants."""
        wanted = {
            "spaces": "1",
            "shares": "1",
            "tokens": "person IN (SELECT name FROM spaces) AND client IS NULL",
        }
        with self.database.writing():
            for table, condition in wanted.items():
                select = f"SELECT * FROM {table} WHERE {condition}"
                for row in other.database.run(partial(other.database.rows, select)):
                    marks = ",".join("?" * len(row))
                    self.database.execute(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", *row)

    @operation
    def all(self) -> list[Space]:
        """Returns all spaces except the owner's private one."""
        rows = self.database.rows("SELECT * FROM spaces ORDER BY name")
        return [Space(name, bool(is_shared), created) for name, is_shared, created in rows]

    @operation
    def find(self, name: str) -> Space | None:
        select = "SELECT is_shared, created FROM spaces WHERE name = ?"
        rows = self.database.rows(select, name) if name.isprintable() else []
        return next((Space(name, bool(is_shared), created) for is_shared, created in rows), None)

    def require(self, name: str, is_shared: bool) -> None:
        if not ((found := self.find(name)) and found.is_shared == is_shared):
            what, command = ("shared space", "space") if is_shared else ("person", "person")
            raise NotFound(f"There is no {what} {quoted(name)}. See: merkwerk {command} list")

    @operation
    def share(self, space: str, person: str, read_only: bool) -> None:
        with self.database.writing():
            self.require(space, is_shared=True)
            if person != OWNER:
                self.require(person, is_shared=False)
            self.database.execute(
                "INSERT INTO shares VALUES (?, ?, ?)"
                " ON CONFLICT (person, space) DO UPDATE SET read_only = excluded.read_only",
                *(person, space, read_only),
            )

    @operation
    def unshare(self, space: str, person: str) -> None:
        self.require(space, is_shared=True)
        if person not in self.members(space):
            raise NotFound(f"{quoted(space)} is not shared with {quoted(person)}.")
        self.database.execute("DELETE FROM shares WHERE space = ? AND person = ?", space, person)

    @operation
    def members(self, space: str) -> dict[str, bool]:
        """Returns each member's name, and whether they may only read."""
        select = "SELECT person, read_only FROM shares WHERE space = ? ORDER BY person"
        return {person: bool(only) for person, only in self.database.rows(select, space)}

    @operation
    def shares(self, person: str) -> tuple[Share, ...]:
        select = "SELECT space, read_only FROM shares WHERE person = ? ORDER BY space"
        return tuple(Share(space, bool(only)) for space, only in self.database.rows(select, person))
