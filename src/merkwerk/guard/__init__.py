"""What may be written, and what may be shown of text that is already in a file."""

import re

from merkwerk.errors import BadInput

NOT_UNICODE = "\ufdd0"
"""A noncharacter that the transports put in place of input that their parser would choke on."""

_BROKEN = re.compile(f"[\0\ud800-\udfff{NOT_UNICODE}]")


def require_text(field: str, text: str) -> str:
    """Refuse what no file or database can hold faithfully."""
    if found := _BROKEN.search(text):
        what = "a NUL character" if found[0] == "\0" else "a lone surrogate or invalid UTF-8"
        raise BadInput(f"{field} holds {what} at position {found.start()}. Send it without that.")
    return text


class Guard:
    """Checks the fields of one write."""

    def __init__(self) -> None:
        self.notices: list[str] = []

    def admit(self, field: str, text: str) -> str:
        """The text as it may be stored. Raises if the whole call must be refused."""
        return require_text(field, text)


def shown(text: str) -> str:
    """Stored text as it goes into replies and the index."""
    return text if text.isascii() and "\0" not in text else _BROKEN.sub("\ufffd", text)
