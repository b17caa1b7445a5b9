"""Finding and removing secrets."""

from merkwerk.guard import labelled, shapes
from merkwerk.guard.hidden import bare
from merkwerk.guard.patterns import Span

REDACTED = "[redacted]"
_MOST_ROUNDS = 4


def secret_in(text: str) -> str | None:
    """The kind of the first secret in the text."""
    spans = _find(text)[1]
    return min(spans, key=lambda span: span[0])[2] if spans else None


def secret_line(text: str) -> int | None:
    """The line of the first secret, counted from 1."""
    form, spans = _find(text)
    if not spans:
        return None
    before = form[: min(spans)[0]]
    return 1 + before.count("\n") + before.count("\r") - before.count("\r\n")


def redact(text: str) -> str:
    """The text with each secret replaced. One that held a secret loses its hidden text too."""
    # A replacement can bring a label and another value together, so look again.
    for _ in range(_MOST_ROUNDS):
        form, spans = _find(text)
        if not spans:
            return text
        parts, position = [], 0
        for start, end, _kind in sorted(spans):
            if start >= position:
                parts += [form[position:start], REDACTED]
            position = max(position, end)
        text = "".join([*parts, form[position:]])
    return REDACTED


def _find(text: str) -> tuple[str, list[Span]]:
    """The form of the text in which secrets were found, and where."""
    form = bare(text)
    spans = shapes.find(form) + labelled.find(form)
    if spans or form == text:
        return form, spans
    # A secret may also stand inside a terminal escape.
    return text, shapes.find(text) + labelled.find(text)
