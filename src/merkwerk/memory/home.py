"""An open home: its three databases and its stores, shared by all callers in this process."""

import functools
from collections.abc import Sequence

from merkwerk.access.tokens import SCHEMA, Tokens
from merkwerk.conversations.store import ConversationStore
from merkwerk.errors import MerkwerkError
from merkwerk.journal.journal import EVERYWHERE
from merkwerk.memory.upgrade import upgrade
from merkwerk.settings import Settings
from merkwerk.storage.database import Database
from merkwerk.stores.collection import Stores
from merkwerk.stores.graph.store import GraphStore
from merkwerk.stores.notes.store import VaultStore
from merkwerk.stores.profile.document import Target
from merkwerk.stores.profile.store import ProfileStore
from merkwerk.stores.protocol import Store

KINDS: tuple[type[Store], ...] = (ProfileStore, GraphStore, VaultStore)


class Home:
    """Opening costs nothing: files are read when a call needs them."""

    def __init__(self, settings: Settings, kinds: Sequence[type[Store]] = KINDS) -> None:
        self.settings, before_open = settings, functools.partial(upgrade, settings.home)
        self.stores = Stores(settings, kinds, before_open)
        self.index, self.journal = self.stores.index, self.stores.journal
        self.database = self.index.database
        access = Database(settings.home / "access.db", SCHEMA, before_open, self._tell_of_access)
        self.tokens = Tokens(access)
        self.conversations = ConversationStore(settings.home)

    @property
    def graph(self) -> GraphStore:
        return GraphStore.current(self.stores)

    def profile(self, target: Target) -> ProfileStore:
        return self.stores.get(ProfileStore, target)

    def trouble(self) -> str | None:
        """Why the memory cannot be used right now, if so."""
        try:
            self.database.run(lambda: self.stores.refresh(self.graph))
        except MerkwerkError as error:
            return str(error)
        return self.graph.stuck

    def close(self) -> None:
        """Bring the files up to date and let go of them."""
        self.stores.close()
        self.tokens.database.close()
        self.conversations.database.close()

    def _tell_of_access(self, what: str) -> None:
        self.journal.add_loss(
            EVERYWHERE,
            f"{what}, so the named tokens and connectors no longer work. Make new ones, or get "
            "those of a backup with `merkwerk restore`.",
        )
