"""A note, and a file that should be one."""

from dataclasses import dataclass
from typing import Any, Self

from merkwerk.stores.notes.values import ACTIVE, SCHEMA, TRUST
from merkwerk.text import fingerprint


@dataclass(frozen=True, slots=True)
class Note:
    id: str
    title: str
    kind: str
    scope: str
    status: str
    source_harness: str
    target_harnesses: tuple[str, ...]
    tags: tuple[str, ...]
    links: tuple[str, ...]
    created_at: str
    updated_at: str
    body: str

    @property
    def active(self) -> bool:
        return self.status == ACTIVE

    @property
    def version(self) -> str:
        return fingerprint(repr(self))

    @property
    def readers(self) -> str:
        return ",".join(sorted(self.target_harnesses))

    def summary(self) -> dict[str, Any]:
        """The thirteen keys of ecc-memory, in its order."""
        return {
            "schema": SCHEMA,
            "id": self.id,
            "title": self.title,
            "kind": self.kind,
            "scope": self.scope,
            "trust": TRUST,
            "status": self.status,
            "sourceHarness": self.source_harness,
            "targetHarnesses": list(self.target_harnesses),
            "tags": list(self.tags),
            "links": list(self.links),
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
        }

    @classmethod
    def of(cls, summary: dict[str, Any], body: str) -> Self:
        return cls(
            id=summary["id"],
            title=summary["title"],
            kind=summary["kind"],
            scope=summary["scope"],
            status=summary["status"],
            source_harness=summary["sourceHarness"],
            target_harnesses=tuple(summary["targetHarnesses"]),
            tags=tuple(summary["tags"]),
            links=tuple(summary["links"]),
            created_at=summary["createdAt"],
            updated_at=summary["updatedAt"],
            body=body,
        )


INVALID, SECRET, SYMLINK = "invalid-document", "suspected-secret", "symlink"


class Fault(Exception):
    """Why a file is no usable note. The reason never quotes the file."""

    def __init__(self, reason: str, line: int | None = None, code: str = INVALID) -> None:
        super().__init__(reason)
        self.reason, self.line, self.code = reason, line, code

    def __str__(self) -> str:
        return f"Line {self.line}: {self.reason}" if self.line else self.reason
