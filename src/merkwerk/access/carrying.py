"""Who has access must not turn back with a restore: a revoked token would work again."""

import contextlib
from pathlib import Path

from merkwerk.storage.database import Database

_TABLES = ("tokens", "oauth_clients", "oauth_grants")


def carry_over(current: Path, restored: Path) -> None:
    """Give the restored database the current one's tokens, unless that was never used."""

    def carry() -> None:
        database.execute("ATTACH ? AS current", str(current))
        if database.value(
            "SELECT 1 FROM current.changes UNION ALL SELECT 1 FROM current.tokens LIMIT 1"
        ):
            with database.writing():
                for table in _TABLES:
                    database.execute(f"DELETE FROM main.{table}")
                for table in _TABLES:
                    database.execute(f"INSERT INTO main.{table} SELECT * FROM current.{table}")

    with contextlib.closing(Database(restored)) as database:
        database.run(carry)
