"""Finding and removing secrets."""

from merkwerk.guard import labelled, placed, shapes
from merkwerk.guard.hidden import bare
from merkwerk.guard.patterns import Span
from merkwerk.text import line_at

REDACTED = "[redacted]"
_MOST_ROUNDS = 4
_SQL_COMMANDS = ("create user ", "alter user ", "grant ")
RUNS = bytes(32 if byte <= 32 or byte > 126 else 120 for byte in range(256))
SHORTEST_KEY = b"x" * 15
CUES = frozenset([*labelled.CUES, *placed.CUES])
"""A text without a long run has one of these in its lower case, if it holds a secret."""


def secret_in(text: str) -> str | None:
    """The kind of the first secret in the text."""
    spans = _find(text)[1]
    return _first(spans).kind if spans else None


def secret_line(text: str) -> int | None:
    """The line of the first secret, counted from 1."""
    form, spans = _find(text)
    return line_at(form, _first(spans).start) if spans else None


def describe_secret(text: str) -> str | None:
    """The kind, line and label of the first secret, with a mask in place of its value."""
    form, spans = _find(text)
    if not spans:
        return None
    start, _, kind, label = _first(spans)
    masked = f"{label} ********".lstrip()
    return f'({kind}) on line {line_at(form, start)}, at "{masked}"'


def redact(text: str) -> str:
    """The text with each secret replaced. One that held a secret loses its hidden text too."""
    # A replacement can bring a label and another value together, so look again.
    for _ in range(_MOST_ROUNDS):
        form, spans = _find(text)
        if not spans:
            return text
        parts, position = [], 0
        for start, end, *_ in sorted(spans):
            if start >= position:
                parts += [form[position:start], REDACTED]
            position = max(position, end)
        text = "".join([*parts, form[position:]])
    return REDACTED


def _find(text: str) -> tuple[str, list[Span]]:
    """The form of the text in which secrets were found, and where."""
    form = bare(text)
    spans = _spans(form)
    if spans or form == text:
        return form, spans
    # A secret may also stand inside a terminal escape.
    return text, _spans(text)


def _spans(text: str) -> list[Span]:
    """Ordinary prose has no long run and few signs, and costs little more than these checks."""
    low = text.lower()
    spans = labelled.find(text, low)
    if "PRIVATE KEY" in text:
        spans += shapes.private_keys(text)
    if long := SHORTEST_KEY in text.encode("ascii", "replace").translate(RUNS):
        spans[:0] = shapes.tokens(text)
        spans += labelled.find_long(text, low)
    if long or "/" in text or ":" in text:
        spans += labelled.find_pairs(text, low)
    lines = "|" in text or "\n" in text
    sql = " BY " in text or ("identified " in low and any(map(low.__contains__, _SQL_COMMANDS)))
    if long or lines or sql or "/" in text or " -" in text or "earer" in text:
        spans += placed.find(text, low)
    if lines and any(map(low.__contains__, placed.HEADING_CUES)):
        spans += placed.find_in_tables(text)
    return spans


def _first(spans: list[Span]) -> Span:
    return min(spans, key=lambda span: span.start)
