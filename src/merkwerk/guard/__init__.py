"""What may be written, and what may be shown of text that is already in a file."""

from merkwerk.guard.admission import Guard
from merkwerk.guard.hidden import NOT_UNICODE, require_text, without_hidden
from merkwerk.guard.secrets import redact, secret_in, secret_line
from merkwerk.guard.takeover import takeover_in

__all__ = [
    "NOT_UNICODE",
    "Guard",
    "redact",
    "require_text",
    "secret_in",
    "secret_line",
    "takeover_in",
    "without_hidden",
]
