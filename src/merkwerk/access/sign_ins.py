"""Who is signed in to the dashboard. A single server keeps that in memory, until it restarts."""

import time


class SignIns:
    """The sign-ins by their keys, each with its person, the time that it ends and its state."""

    def __init__(self) -> None:
        self._rows: dict[str, tuple[str, float, str]] = {}

    def add(self, key: str, person: str, ends: float, state: str, most: int) -> None:
        """Add a sign-in. Only this person's older ones make room, so nobody signs another out."""
        self._rows[key] = person, ends, state
        for old in [key for key, row in self._rows.copy().items() if row[0] == person][:-most]:
            self._rows.pop(old, None)

    def get(self, key: str) -> str | None:
        _, ends, state = self._rows.get(key, ("", 0, None))
        return state if ends > time.time() else None

    def update(self, key: str, state: str) -> None:
        if row := self._rows.get(key):
            self._rows[key] = *row[:2], state

    def remove(self, key: str) -> bool:
        """Remove a sign-in. Returns whether it was there and had not ended."""
        return self._rows.pop(key, ("", 0, ""))[1] > time.time()
