"""The assistants that history knows, whether they came with a token or not."""

from dataclasses import dataclass

from merkwerk.journal.changes import BY_FILE
from merkwerk.memory import Memory

NOT_ASSISTANTS = ("dashboard", "cli", BY_FILE)


@dataclass(frozen=True)
class Client:
    name: str
    changes: int
    last_change: str


def clients(memory: Memory) -> list[Client]:
    """The most recently active first. Call it inside an operation."""
    rows = memory.database.execute(
        "SELECT author, count(*), max(at) FROM changes GROUP BY author ORDER BY 3 DESC"
    )
    return [Client(*row) for row in rows if row[0] not in NOT_ASSISTANTS]
