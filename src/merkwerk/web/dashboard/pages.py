"""What a page's handler gets and returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import unquote, urlencode

from merkwerk.access.tokens import Tokens
from merkwerk.caller import Caller, Share
from merkwerk.errors import BadInput, Conflict, MerkwerkError, NotAllowed, NotFound, StorageError
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.memory.notes import Saved
from merkwerk.memory.results import Fact, Forgotten, Outcome, Remembered, Revised, Undone
from merkwerk.spaces.operator import Places
from merkwerk.stores.graph.records import entity_ref
from merkwerk.stores.notes.mirror import Stored
from merkwerk.stores.protocol import changed_since
from merkwerk.text import fingerprint
from merkwerk.web.language import Translator

Result = Outcome[Any] | Remembered | Revised | Forgotten | Undone | Saved
LAST_PAGE = 1_000_000
"""A page number beyond the end of any list."""
_LONGEST_NAME_IN_A_LINK = 500
_STATUS = {NotFound: 404, NotAllowed: 403, Conflict: 409, StorageError: 503}


def status_of(error: MerkwerkError) -> int:
    """The HTTP status goes by the error's class, since one class can have many codes."""
    otherwise = 409 if error.code == "name-taken" else 400
    return next((status for kind, status in _STATUS.items() if isinstance(error, kind)), otherwise)


def refusal(sentence: str) -> BadInput:
    """Returns an error whose message is shown as it is, being in the reader's language already."""
    return BadInput(sentence, "worded")


def url(path: str, /, **query: object) -> str:
    """Names go into the query, where slashes and dots mean nothing."""
    given = {key: value for key, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


def entity_url(name: str, **query: object) -> str:
    """Returns the address of an entity's page, by ref if the name would not survive in a URL."""
    plain = 0 < len(name) <= _LONGEST_NAME_IN_A_LINK and "\r" not in name
    return url("/entity", **({"name": name} if plain else {"ref": entity_ref(name)}), **query)


def note_url(stored: Stored | Saved) -> str:
    return url("/note", id=stored.note.id, vault=stored.location.vault.handle)


def local(address: str) -> str:
    """The address if it is one of ours, else the home page."""
    ours = address.startswith("/") and address[1:2] not in ("/", "\\") and address.isprintable()
    return address if ours else "/"


@dataclass
class PageRequest:
    """What the browser sent, with the person's memory and a translator for their language."""

    memory: Memory
    """The memory of the one space that the person is in."""
    server: Caller
    """What their own token may do over MCP."""
    accounts: Home
    """The server's own home, for its people and tokens only."""
    places: Places | None
    shares: tuple[Share, ...]
    open: Callable[[Caller], Memory]
    """Opens the memory as another caller of this person. It stays open until the page is made."""
    t: Translator
    values: Sequence[tuple[str, str]]
    """The values of the form, the path and the query, in that order."""
    uploads: Sequence[tuple[str, bytes]] = ()

    @property
    def tokens(self) -> Tokens:
        return self.accounts.tokens

    def texts(self, name: str) -> list[str]:
        return [value.replace("\r\n", "\n") for key, value in self.values if key == name]

    def text(self, name: str) -> str:
        return next(iter(self.texts(name)), "")

    def exact(self, name: str) -> str:
        """A browser rewrites the line ends in a form, so such values travel encoded."""
        return unquote(self.text(name))

    def number(self, name: str, default: int = 0) -> int:
        digits = self.text(name).strip()
        is_number = digits.isascii() and digits.isdigit() and len(digits) < 16
        return int(digits) if is_number else default

    def require_unchanged(self, text: str) -> None:
        """A form's `seen` is the fingerprint of the text that its page showed."""
        if self.text("seen") not in ("", fingerprint(text)):
            raise changed_since("It")

    def fact(self, name: str = "ref") -> Fact:
        """The form's item. `forget` and `revise` would take a ref that is gone as text to find."""
        try:
            fact = self.memory.fetch(self.exact(name))
        except NotFound as error:
            raise changed_since("That item") from error
        self.require_unchanged(fact.text)
        return fact

    def forget(self, back: str) -> "Redirect":
        return Redirect(back, self.t("Forgotten."), self.memory.forget(self.fact().ref))

    def saved(self, target: str, result: Result, message: str = "") -> "Redirect":
        said = (message or self.t("Saved.")) if result.change else self.t("Nothing was changed.")
        return Redirect(target, said, result)


class Page:
    def __init__(self, template: str, /, status: int = 200, **context: Any) -> None:
        self.template, self.status, self.context = template, status, context


@dataclass
class Redirect:
    """The next page shows the message, with the result's notices and a button to undo it."""

    to: str
    message: str = ""
    result: Result | None = None


@dataclass
class Download:
    name: str
    data: bytes


Handler = Callable[[PageRequest], Page | Redirect | Download]
H = TypeVar("H", bound=Handler)


@dataclass
class Pages:
    handlers: list[tuple[str, str, Handler]] = field(default_factory=list)

    def get(self, path: str) -> Callable[[H], H]:
        return self._adding("GET", path)

    def post(self, path: str) -> Callable[[H], H]:
        return self._adding("POST", path)

    def _adding(self, method: str, path: str) -> Callable[[H], H]:
        def add(handler: H) -> H:
            self.handlers.append((method, path, handler))
            return handler

        return add
