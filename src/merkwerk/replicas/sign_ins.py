"""The dashboard's sign-ins in the database, so that each page may come from another replica."""

import time

from merkwerk.access.sign_ins import SignIns
from merkwerk.storage.postgres import Postgres, Transaction


class SharedSignIns(SignIns):
    def __init__(self, postgres: Postgres) -> None:
        self._rows_of = postgres.rows

    def add(self, key: str, person: str, ends: float, state: str, most: int) -> None:
        insert = "INSERT INTO sign_ins VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING"
        self._rows_of(insert, key, person, ends, state)
        self._rows_of(
            "DELETE FROM sign_ins WHERE person = %s AND (ends < %s OR key IN"
            " (SELECT key FROM sign_ins WHERE person = %s ORDER BY ends DESC OFFSET %s))",
            *(person, time.time(), person, most),
        )

    def get(self, key: str) -> str | None:
        select = "SELECT state FROM sign_ins WHERE key = %s AND ends > %s"
        return next((state for (state,) in self._rows_of(select, key, time.time())), None)

    def update(self, key: str, state: str) -> None:
        self._rows_of("UPDATE sign_ins SET state = %s WHERE key = %s", state, key)

    def remove(self, key: str) -> bool:
        rows = self._rows_of("DELETE FROM sign_ins WHERE key = %s RETURNING ends", key)
        return any(ends > time.time() for (ends,) in rows)


def forget_outcomes(within: Transaction) -> None:
    """For a purge: what a form has left for the next page may quote a memory."""
    outcome, none = '"outcome": [{].*', '"outcome": null}'
    update = "UPDATE sign_ins SET state = regexp_replace(state, %s, %s) WHERE state ~ %s"
    within.rows(update, outcome, none, outcome)
