"""What the database knows of the graph's files, to tell whether the mirror is current."""

import json
from dataclasses import dataclass, field

from merkwerk.search.index import Index
from merkwerk.storage.database import Database
from merkwerk.storage.files import Signature
from merkwerk.stores.graph.edits import ENTITY, OBSERVATION


@dataclass
class State:
    id: int
    digest: str | None = None
    """Of the graph file. None until it was read once."""
    signature: str = ""
    settled: bool = False
    tidy: bool = False
    pending_signature: str = ""
    last_change: str | None = None
    """The last pending change that the mirror holds."""
    revision: int = 0
    """Grows with every change to the content."""
    unreadable_lines: list[int] = field(default_factory=list)
    withheld: int = 0
    """How many of the file's texts are kept out of the index for a secret."""
    notice: str | None = None
    """For the next reply, whichever process gives it."""

    @classmethod
    def load(cls, database: Database, place: str) -> "State | None":
        rows = database.execute("SELECT id, state FROM graphs WHERE place = ?", place).fetchall()
        return cls(rows[0][0], **json.loads(rows[0][1])) if rows else None

    @classmethod
    def create(cls, index: Index, place: str) -> "State":
        for kind in (ENTITY, OBSERVATION):
            index.make_shelf("graph", place, kind)
        insert = "INSERT INTO graphs (place, state) VALUES (?, '{}') RETURNING id"
        return cls(index.database.value(insert, place))

    def save(self, database: Database) -> None:
        fields = {name: value for name, value in vars(self).items() if name != "id"}
        database.execute("UPDATE graphs SET state = ? WHERE id = ?", json.dumps(fields), self.id)

    def describes(self, graph: Signature) -> bool:
        return self.settled and self.signature == str(graph)
