"""A real PostgreSQL on loopback, with PgBouncer in transaction mode in front of it."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from support import require
from support.clients import free_port

PASSWORD = "marmot-" + "on-a-rock"
_BOUNCER = """
[databases]
* = host=127.0.0.1 port={port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {pooled}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {folder}/users
pool_mode = transaction
server_login_retry = 1
"""


def program(name):
    """Debian keeps these off the PATH."""
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))]
    return require(shutil.which(name, path=os.pathsep.join(map(str, folders))) or name)


class Cluster:
    def __init__(self, durable=False):
        self.port, self.pooled, self._numbers = free_port(), free_port(), itertools.count()
        self.folder, self._durable = Path(tempfile.mkdtemp(prefix="merkwerk-pg-")), durable
        # Neither program runs as root.
        self._as = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.getuid() == 0:
            self._as["user"] = "nobody"
            shutil.chown(self.folder, "nobody")
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "users").write_text(f'"merkwerk" "{PASSWORD}"\n')
        (self.folder / "bouncer.ini").write_text(_BOUNCER.format(**vars(self)))
        options = ["-U", "merkwerk", "--pwfile", "password", "-A", "scram-sha-256", "-E", "UTF8"]
        subprocess.run([program("initdb"), "-N", *options, "data"], check=True, **self._as)
        self.bouncer = subprocess.Popen([program("pgbouncer"), "bouncer.ini"], **self._as)
        self.start()

    def url(self, name, pooled=True, user="merkwerk"):
        port = self.pooled if pooled else self.port
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{port}/{name}"

    def new_database(self):
        self.ask("postgres", f"CREATE DATABASE {(name := f'test{next(self._numbers)}')}")
        return name

    def ask(self, name, sql):
        with psycopg.connect(self.url(name, pooled=False), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def start(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", f"port={self.port}"]
        settings += ["fsync=off"] * (not self._durable)
        command = [program("postgres"), "-D", "data", *(f"--{setting}" for setting in settings)]
        self.server = subprocess.Popen(command, **self._as)
        while True:
            assert self.server.poll() is None
            with contextlib.suppress(psycopg.OperationalError):
                return self.ask("postgres", "SELECT 1")
            time.sleep(0.05)

    def stop(self, signal=3):
        """By default as in a crash, so that it must recover from its log."""
        self.server.send_signal(signal)
        self.server.wait()

    def close(self):
        self.bouncer.terminate()
        self.bouncer.wait()
        self.stop()
        shutil.rmtree(self.folder)
