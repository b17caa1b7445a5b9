"""An open home: the database and the stores, shared by all callers in this process."""

from merkwerk.access.tokens import Tokens
from merkwerk.conversations.store import ConversationStore
from merkwerk.errors import MerkwerkError
from merkwerk.journal.log import History
from merkwerk.search.index import Index
from merkwerk.settings import Settings
from merkwerk.storage.database import Database
from merkwerk.stores.graph.store import GraphStore
from merkwerk.stores.notes.store import NotesStore
from merkwerk.stores.profile.store import ProfileStore


class Home:
    """Opening costs nothing: files are read when a call needs them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.home / "merkwerk.db")
        self.index = Index(self.database, settings.model)
        self.tokens = Tokens(self.database)
        self.history = History(self.database)
        self.graph = GraphStore(settings.graph_path, settings.home, self.index, self.history)
        self.profile = ProfileStore(settings.home, self.index, self.history)
        self.notes = NotesStore(settings.home, self.index, self.history)
        self.conversations = ConversationStore(settings.home)

    def trouble(self) -> str | None:
        """Why the memory cannot be used right now, if so."""
        try:
            self.graph.refresh()
        except MerkwerkError as error:
            return str(error)
        return self.graph.stuck

    def close(self) -> None:
        """Bring the files up to date and let go of them."""
        self.graph.close()
        self.conversations.database.close()
        self.database.close()
