"""Adding and removing people and shared spaces: their entry and their folder together."""

from pathlib import Path

from merkwerk.memory.home import Home
from merkwerk.spaces.folders import Folders


def add_person(home: Home, name: str) -> str:
    """Returns their own token. A folder of theirs that is there already is theirs again."""

    def add() -> str:
        with home.people.database.writing():
            _add(home, name, is_shared=False)
            return home.tokens.add_own(name)

    return home.people.database.run(add)


def add_space(home: Home, name: str) -> None:
    home.people.database.run(lambda: _add(home, name, is_shared=True))


def remove(home: Home, name: str, is_shared: bool, erase: bool) -> Path | None:
    """Returns where its folder was set aside."""
    home.people.remove(name, is_shared)
    folders = Folders.of_server(home.settings)
    if not erase:
        return folders.set_aside(name)
    folders.erase(name)
    return None


def _add(home: Home, name: str, is_shared: bool) -> None:
    with home.people.database.writing():
        home.people.add(name, is_shared)
        Folders.of_server(home.settings).make(name, is_shared)
