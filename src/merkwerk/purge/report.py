"""What a purge found and what it left."""

from dataclasses import asdict, dataclass, field
from typing import Any

OUT_OF_REACH = (
    "backups and exports",
    "git history and other clones",
    "your clients' transcripts",
    "your shell's history",
    "file system snapshots and freed disk blocks",
)


@dataclass(frozen=True)
class Finding:
    place: str
    kind: str
    excerpt: str = ""


@dataclass
class Report:
    """Nothing in it holds the text."""

    found: list[Finding]
    change: str | None = None
    left: list[str] = field(default_factory=list)
    """What still holds the text, or could not be checked."""

    def as_json(self) -> dict[str, Any]:
        return {"erased": bool(self.change), **asdict(self), "outOfReach": OUT_OF_REACH}
