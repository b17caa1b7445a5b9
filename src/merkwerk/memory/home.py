"""An open home: its three databases and its stores, shared by all callers in this process."""

import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path

from merkwerk.access.people import People
from merkwerk.access.tokens import SCHEMA, Tokens
from merkwerk.conversations.store import ConversationStore
from merkwerk.errors import MerkwerkError
from merkwerk.journal.journal import ACCESS
from merkwerk.memory.upgrade import upgrade
from merkwerk.settings import Settings
from merkwerk.storage import files
from merkwerk.storage.database import Database
from merkwerk.stores.collection import Stores
from merkwerk.stores.graph.store import GraphStore
from merkwerk.stores.notes.store import VaultStore
from merkwerk.stores.profile.document import Target
from merkwerk.stores.profile.store import ProfileStore, ProjectStore
from merkwerk.stores.protocol import Store
from merkwerk.text import fingerprint

KINDS: tuple[type[Store], ...] = (ProfileStore, ProjectStore, GraphStore, VaultStore)


class _Tokens(Tokens):
    """Revocations are also noted beside `access.db`, so that they outlive it."""

    def revoke(self, key: str) -> None:
        token = self.named(key)
        super().revoke(key)
        with contextlib.suppress(OSError):  # a full disk must not keep a token alive
            line = f"{token and fingerprint(key, token.created)}\n"
            files.append_lines(self._revoked, line.encode(), self.database.path)

    def revoke_again(self, restored: Tokens) -> None:
        revoked = files.read_bytes(self._revoked).decode(errors="replace").split()
        for token in restored.of_everyone():
            if fingerprint(token.key, token.created) in revoked:
                restored.revoke(token.key)

    @property
    def _revoked(self) -> Path:
        return self.database.path.with_name(".revoked")


class Home:
    """An open home. Opening it costs nothing: files are read when a call needs them."""

    def __init__(
        self, settings: Settings, kinds: Sequence[type[Store]] = KINDS, tokens: Tokens | None = None
    ) -> None:
        """`tokens` take the place of those in `access.db`."""
        if not tokens:
            settings.require_files()
        self.settings, before_open = settings, functools.partial(upgrade, settings.home)
        self.stores = Stores(settings, kinds, before_open)
        self.index, self.journal = self.stores.index, self.stores.journal
        self.database = self.index.database
        access = Database(settings.home / "access.db", SCHEMA, before_open, self._tell_of_access)
        self.own_tokens = _Tokens(access)
        self.tokens = tokens or self.own_tokens
        self.people = People(self.tokens)
        self._open_index, self.database.on_open = self.database.on_open, self._on_open
        self.conversations = ConversationStore(settings.home, self.index.vectors)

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

    def renew(self) -> None:
        """Prepare for a new client, which must hear the notices that are told only once."""
        for store in self.stores.opened():
            store.renew()
        self.index.vectors.renew()

    def flush(self) -> None:
        """Bring the files up to date."""
        for store in (self.graph, *self.stores.opened()):
            store.flush()

    def close(self) -> None:
        """Bring the files up to date and let go of them."""
        self.stores.close()
        self.tokens.database.close()
        self.conversations.index.close()

    def _on_open(self) -> None:
        """Most calls need no token, but their replies must tell of a lost `access.db` too."""
        self._open_index()
        access = self.own_tokens.database
        if (access.path.exists() or access.was_made()) and os.access(self.settings.home, os.W_OK):
            with contextlib.suppress(MerkwerkError):  # whoever needs a token gets the reason
                access.check()

    def _tell_of_access(self, what: str) -> None:
        self.journal.add_loss(
            ACCESS,
            f"{what}, so the named tokens and connectors no longer work. Make new ones, or get "
            "those of a backup with `merkwerk restore`.",
        )
