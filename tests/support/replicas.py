"""Replicas on one new database: in this process, as servers, and the operator's commands."""

import contextlib
import itertools
import os
from dataclasses import replace

from merkwerk.caller import Caller
from merkwerk.replicas.replica import CachedHosting, Replica
from merkwerk.settings import Settings
from support.clients import run, serving


class Fleet:
    def __init__(self, cluster, folder, stack):
        self.cluster, self.folder, self._stack = cluster, folder, stack
        self.name, self._numbers = cluster.new_database(), itertools.count()

    def env(self, home=None):
        home = home or self.folder / f"replica-{next(self._numbers)}"
        return {"MERKWERK_DATABASE_URL": self.cluster.url(self.name), "MERKWERK_HOME": str(home)}

    def ask(self, sql):
        return self.cluster.ask(self.name, sql)

    def run(self, *arguments, home=None, **settings):
        return run(*arguments, **self.env(home or self.folder / "operator") | settings)

    def serve(self, port=None, **settings):
        env = self.env() | settings
        served = self._stack.enter_context(serving(port=port, **env))
        served.env = env
        return served

    def local(self, serves=False, **settings):
        hosting = CachedHosting(Replica(Settings.load(os.environ | self.env() | settings), serves))
        return Local(self._stack.enter_context(contextlib.closing(hosting)))


class Local:
    def __init__(self, hosting):
        self.hosting, self.replica = hosting, hosting.replica

    def open(self, client="claude"):
        return self.hosting.open(replace(Caller.owner(client, None), all_projects=True))

    def do(self, verb, *arguments, **options):
        with self.open() as memory:
            return getattr(memory, verb)(*arguments, **options)

    def texts(self):
        return sorted(fact.text for fact in self.do("recall", since="2000-01-01", limit=999).items)

    def files_holding(self, text):
        paths = (path for path in self.replica.folder.rglob("*") if path.is_file())
        return [path for path in paths if text.encode() in path.read_bytes()]
