"""A server and its devices in one process, with a network that a test can break."""

import contextlib
import os
import subprocess
from dataclasses import replace

from merkwerk.access.link import Link
from merkwerk.access.tokens import SYNC, Token, hosted
from merkwerk.caller import Caller
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.settings import Settings
from merkwerk.spaces.hosting import Hosting
from merkwerk.sync import joining
from merkwerk.sync.device import Device
from merkwerk.sync.protocol import refusal
from merkwerk.sync.remote import Remote
from merkwerk.sync.serving import Server
from support.clients import run


class Machine:
    """`home/`, `user/` and perhaps a clone in `project/`."""

    def __init__(self, folder):
        self.folder, self.home, self.project = folder, folder / "home", folder / "project"
        for path in (self.home / "memory", folder / "user"):
            path.mkdir(parents=True)
        self.env = {"HOME": str(folder / "user"), "MERKWERK_HOME": str(self.home)}
        self.graph, self.profile = self.home / "memory.jsonl", self.home / "memory/MEMORY.md"
        self.vault = self.project / ".ecc/memory/project"

    @property
    def settings(self):
        return Settings.load({**os.environ, **self.env})

    def clone(self, name="project", remote="git@example.org:us/shop.git"):
        subprocess.run(["git", "init", "-q", folder := self.folder / name], check=True)
        subprocess.run(["git", "-C", folder, "remote", "add", "origin", remote], check=True)
        return folder

    def open(self, client="claude", project=None):
        project = project or (self.project if self.project.exists() else None)
        caller = replace(Caller.owner(client, project), all_projects=not project)
        return Memory.of(Home(self.settings), caller)

    def do(self, verb, *arguments, **options):
        with self.open() as memory:
            return getattr(memory, verb)(*arguments, **options)

    def run(self, *arguments):
        return run(*arguments, **self.env)

    def device(self):
        return contextlib.closing(Device(self.settings, Link.of(self.home)))

    def sync(self, **options):
        with self.device() as device:
            return device.round(look=True, **options)

    def counts(self):
        with self.device() as device:
            return device.counts()

    def content(self):
        """All that travels, whatever its place on this machine."""
        select = (
            "SELECT source, place, kind, about, text FROM items JOIN shelves ON shelves.id = shelf"
            " WHERE source != 'notes'"
        )
        with self.open() as memory:
            everywhere = memory.within("*")
            everywhere.notices()
            notes = everywhere.notes.newest(["project", "user"], limit=100_000)
            relations = [("relation", *r.triple) for r in memory.graph.read_graph().relations]
            items = memory.database.run(lambda: memory.database.rows(select))
        return {*items, *relations, *(("note", n.id, n.title, n.body) for n in notes)}

    def texts(self):
        rows = (row for row in self.content() if "entity" not in row and "relation" not in row)
        return sorted(row[-1].removeprefix("- ") for row in rows)

    def files_holding(self, text):
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return [path for path in paths if text.lower().encode() in path.read_bytes().lower()]


class World:
    def __init__(self, folder, url, monkeypatch):
        """To any other process, the server at `url` is away."""
        self.url, self.folder, self.server = url, folder, Machine(folder / "server")
        self.devices, self.requests = [], []
        self.network = lambda step, send: send()
        """Stands between a device and the server. `send` returns the status and the body."""

        def post(remote, step, content):
            token = remote._client.headers["Authorization"].removeprefix("Bearer ")
            self.requests.append((step, len(content)))
            return self.network(step, lambda: self.answer(token, step, content))

        monkeypatch.setattr(Remote, "_post", post)

    def answer(self, token, step, content):
        with contextlib.closing(Hosting(home := Home(self.server.settings))) as hosting:
            if not (found := home.tokens.verify(token)):
                return 401, refusal("The token is wrong.", "not-allowed")
            caller = found.caller(hosted(Caller("owner", project=self.server.home), None))
            return Server(hosting).answer(caller, step, content)

    def token(self, name, **rights):
        with self.server.open() as memory:
            return memory.home.tokens.add(Token(name, SYNC, projects=None, **rights))

    def machine(self, name):
        return Machine(self.folder / name)

    def join(self, machine, **rights):
        """It may be given by name."""
        machine = self.machine(machine) if isinstance(machine, str) else machine
        machine.token = self.token(machine.folder.name, **rights)
        with machine.open() as memory:
            joining.join(memory.home, self.url, machine.token, None, memory.caller.project)
        self.devices.append(machine)
        machine.sync()
        return machine

    def settle(self):
        """Until no device has anything more to say. All must then hold the same."""
        for _ in range(5):
            rounds = [device.sync() for device in self.devices]
            if not any(done.sent or done.received for done in rounds):
                break
        assert [done for done in rounds if not done.agrees or done.sent or done.received] == []
        wanted = self.server.content()
        for device in self.devices:
            assert device.content() == wanted, device.folder.name
