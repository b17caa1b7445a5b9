"""Small helpers for the sentences in replies and errors."""

import json
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun[:-1]}ies" if noun.endswith("ty") else f"{count:,} {noun}s"


def shortened(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def quoted(text: str, length: int = 80) -> str:
    """A user's text inside a message: short, on one line and clearly delimited."""
    return json.dumps(shortened(text, length), ensure_ascii=False)


def listed(parts: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(parts) - most:,} more" if len(parts) > most else ""
    return ", ".join(parts[:most]) + rest
