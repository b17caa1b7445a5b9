"""The library's face. The servers and the commands do everything through it."""

from pathlib import Path
from typing import Self

from merkwerk.caller import Audience, Caller, slugified
from merkwerk.graph.operations import Graph
from merkwerk.home import Home
from merkwerk.notes.operations import Notes
from merkwerk.settings import Settings


class Memory:
    """A home as one caller sees it. Safe to use from several threads and processes."""

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        client: str = "python",
        audience: Audience = "private",
        read_only: bool = False,
        project: str | Path | None = None,
    ) -> None:
        """Open a home. What is not given here comes from the environment, as for the command."""
        folder = Path(project or ".").expanduser().absolute()
        caller = Caller(
            client, audience, read_only, folder, harness=slugified(client), user_scope=True
        )
        self._bind(Home(Settings.load(home=home)), caller)

    @classmethod
    def of(cls, home: Home, caller: Caller) -> Self:
        """Another caller's view of a home that is already open."""
        memory = cls.__new__(cls)
        memory._bind(home, caller)
        return memory

    def _bind(self, home: Home, caller: Caller) -> None:
        self.home = home
        self.caller = caller
        self.graph = Graph(home.graph, caller, home.settings)
        self.notes = Notes(home.notes, caller, home.settings)

    def close(self) -> None:
        self.home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
