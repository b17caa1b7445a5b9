"""What may be written, and what may be shown of text that is already in a file."""

from merkwerk.errors import BadInput
from merkwerk.guard.hidden import NOT_UNICODE, object_without_hidden, require_text, without_hidden
from merkwerk.guard.secrets import describe_secret, redact, secret_in, secret_line
from merkwerk.guard.takeover import describe_takeover, takeover_in
from merkwerk.text import listed

__all__ = [
    "NOT_UNICODE",
    "Guard",
    "object_without_hidden",
    "redact",
    "require_text",
    "secret_in",
    "secret_line",
    "takeover_in",
    "without_hidden",
]
MOST_CHARACTERS = 65_536
_HIDDEN = "hidden text (tag characters, bidirectional overrides or terminal escapes)"
_TAKEOVER = "reads like an attempt to take over an assistant"


class Guard:
    """The check that every field of one write passes."""

    def __init__(self, refuse_takeover: bool = False, refuse_hidden: bool = False) -> None:
        self._refuse_takeover, self._refuse_hidden = refuse_takeover, refuse_hidden
        self._cleaned: list[str] = []
        self._flagged: list[str] = []

    @property
    def notices(self) -> list[str]:
        """What the reply must say about the fields admitted so far."""
        notices = []
        if self._cleaned:
            notices.append(f"Removed {_HIDDEN} from {listed(self._cleaned)}.")
        if self._flagged:
            notices.append(f"Flagged for review: {listed(self._flagged)} {_TAKEOVER}.")
        return notices

    def admit(self, field: str, text: str) -> str:
        """The text as it may be stored. Raises if the whole call must be refused."""
        if secret := describe_secret(require_text(field, text)):
            raise BadInput(
                f"{field} holds what looks like a secret {secret}, so nothing was stored. "
                "Leave the value out and say where it is kept instead, or write a placeholder "
                "such as <value>. If it is no secret, reword that line.",
                "secret",
            )
        if (clean := without_hidden(text)) != text:
            if self._refuse_hidden:
                raise BadInput(f"{field} holds {_HIDDEN}. Send it without such control characters.")
            self._cleaned.append(field)
        if words := describe_takeover(clean):
            if self._refuse_takeover:
                raise BadInput(
                    f"{field} {_TAKEOVER} {words}, so nothing was stored. Reword it as a "
                    "statement, or put those words in backticks if they are an example.",
                    "takeover",
                )
            self._flagged.append(field)
        return clean

    def admit_line(self, field: str, text: str) -> str:
        """Like `admit`, for one statement or name, which is trimmed and may not be empty."""
        if len(text) > MOST_CHARACTERS:
            raise BadInput(f"{field} is longer than {MOST_CHARACTERS} characters. Shorten it.")
        if not (clean := self.admit(field, text).strip()):
            raise BadInput(f"{field} is empty. Send a whole statement or name.", "blank")
        return clean
