"""A memory for each user of an application."""

from pathlib import Path

from merkwerk.caller import Caller, slugified
from merkwerk.errors import NotFound
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.model import Model
from merkwerk.settings import Settings
from merkwerk.spaces.folders import Folders
from merkwerk.text import quoted


class Spaces:
    """Memories in the subfolders of one folder. Any string is a safe name."""

    def __init__(self, folder: str | Path, *, client: str = "python") -> None:
        root = Path(folder).expanduser().absolute()
        self._folders = Folders(root, Settings.load(home=root / ".shared"))
        self._caller = Caller(client, harness=slugified(client), user_scope=True)
        self._model: Model | None = None

    def open(self, name: str) -> Memory:
        """Makes the space if it is new. Close the memory when you are done with it."""
        self._folders.make(name)
        home = Home(self._folders.settings(name))
        # Held here, or each closed space would take it along and the next load it again.
        self._model = self._model or home.index.vectors.model()
        return Memory.of(home, self._folders.at_work(self._caller, name))

    def names(self) -> list[str]:
        return self._folders.names()

    def remove(self, name: str) -> None:
        """Delete a space for good."""
        if not self._folders.path(name).exists():
            raise NotFound(f"There is no space {quoted(name)}.")
        self._folders.erase(name)
