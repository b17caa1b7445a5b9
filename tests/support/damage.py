"""Damaging a database as a bad disk would."""

import sqlite3
import subprocess
import sys
from contextlib import closing

_OVERWRITE = (
    "import sys; f = open(sys.argv[1], 'r+b'); f.seek(int(sys.argv[2])); f.write(b'\\xa5' * 999)"
)


def damage(path, table=None):
    """Overwrite the start of one table's first page, or else the file's header."""
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        (size,) = database.execute("PRAGMA page_size").fetchone()
        pages = dict(database.execute("SELECT name, rootpage FROM sqlite_master"))
    offset = (
        {None: 0, "sqlite_master": 100}[table] if table not in pages else size * (pages[table] - 1)
    )
    # In another process, since closing the file would drop this one's locks on it.
    subprocess.run([sys.executable, "-S", "-c", _OVERWRITE, path, str(offset)], check=True)
