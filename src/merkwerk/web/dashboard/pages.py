"""What a page's handler gets and returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlencode

from merkwerk.caller import Caller
from merkwerk.memory import Memory
from merkwerk.web.dashboard.language import Translator


def url(path: str, /, **query: object) -> str:
    """Names go into the query, where slashes and dots mean nothing."""
    given = {key: value for key, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


def local(address: str) -> str:
    """The address if it is one of ours, else the home page."""
    ours = address.startswith("/") and address[1:2] not in ("/", "\\") and address.isprintable()
    return address if ours else "/"


@dataclass
class Visit:
    memory: Memory
    server: Caller
    t: Translator
    values: Sequence[tuple[str, str]]
    """From the form, the path and the query, in that order."""

    def texts(self, name: str) -> list[str]:
        return [value.replace("\r\n", "\n") for key, value in self.values if key == name]

    def text(self, name: str) -> str:
        return next(iter(self.texts(name)), "")

    def exact(self, name: str) -> str:
        """A browser rewrites the line ends in a form, so such values travel encoded."""
        return unquote(self.text(name))

    def number(self, name: str, default: int = 0) -> int:
        digits = self.text(name).strip()
        return (
            int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 16 else default
        )


class Page:
    def __init__(self, template: str, /, status: int = 200, **context: Any) -> None:
        self.template, self.status, self.context = template, status, context


@dataclass
class Redirect:
    """The next page shows the message, with a button that undoes the change."""

    to: str
    message: str = ""
    change: str | None = None
    notices: Sequence[str] = ()


Handler = Callable[[Visit], Page | Redirect]


@dataclass
class Pages:
    handlers: list[tuple[str, str, Handler]] = field(default_factory=list)

    def get(self, path: str) -> Callable[[Handler], Handler]:
        return self._adding("GET", path)

    def post(self, path: str) -> Callable[[Handler], Handler]:
        return self._adding("POST", path)

    def _adding(self, method: str, path: str) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.handlers.append((method, path, handler))
            return handler

        return add
