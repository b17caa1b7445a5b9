"""The values that a note's fields may take, as ecc-memory defines them."""

import re
import secrets
import unicodedata
from collections.abc import Callable, Sequence

from merkwerk.caller import SLUG, SLUG_RULE
from merkwerk.errors import BadInput
from merkwerk.text import utf16_length

SCHEMA = "ecc.memory.v1"
TRUST = "unreviewed"
KINDS = ("context", "decision", "fact", "handoff", "lesson", "note", "preference", "runbook")
SCOPES = ("project", "team", "user")
DEFAULT_SCOPES = ("project", "team")
ACTIVE, REJECTED, SUPERSEDED = STATUSES = ("active", "rejected", "superseded")
ID = re.compile(r"mem_[a-z0-9][a-z0-9_-]{2,127}")
MOST_TITLE_UNITS = 200
MOST_BODY_BYTES = 65_536
MOST_QUERY_CHARACTERS = 500

_FORBIDDEN = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LAYOUT = str.maketrans("\t\r\n", "   ")
# What JavaScript trims, which is not what Python does.
_TYPOGRAPHIC_SPACES = "".join(map(chr, range(0x2000, 0x200B)))
_SPACES = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + _TYPOGRAPHIC_SPACES
_TAG_LETTERS = dict.fromkeys(range(0x300, 0x370)) | str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_ID_ORDER = str.maketrans("_-", " !")


def trim(text: str) -> str:
    return text.strip(_SPACES)


def new_id(now: str) -> str:
    return f"mem_{now[:10].replace('-', '')}_{secrets.token_hex(10)}"


def id_order(note_id: str) -> str:
    """A key that sorts underscore, hyphen, digits, letters."""
    return note_id.translate(_ID_ORDER)


def title(text: str) -> str:
    text = trim(text)
    _refuse_forbidden("title", text)
    if not 0 < utf16_length(text) <= MOST_TITLE_UNITS:
        raise BadInput(f"title must have 1 to {MOST_TITLE_UNITS} characters.")
    return text


def body(text: str) -> str:
    trimmed = trim(text)
    if not 0 < (size := len(trimmed.encode())) <= MOST_BODY_BYTES:
        raise BadInput(f"body must have 1 to {MOST_BODY_BYTES} bytes (64 KiB), not {size}.")
    _refuse_forbidden("body", text.translate(_LAYOUT))
    return trimmed


def query(text: str) -> str:
    if len(text := trim(text)) > MOST_QUERY_CHARACTERS:
        raise BadInput(f"query may have at most {MOST_QUERY_CHARACTERS} characters.")
    _refuse_forbidden("query", text := text.translate(_LAYOUT))
    return text


def one_of(field: str, value: str, allowed: Sequence[str]) -> str:
    if value not in allowed:
        raise BadInput(f"{field} must be one of: {', '.join(allowed)}.")
    return value


def slug(field: str, value: str) -> str:
    if not SLUG.fullmatch(value):
        raise BadInput(f"{field} must be {SLUG_RULE}.")
    return value


def tag(field: str, value: str) -> str:
    """`Größe` becomes `groesse`: ecc-memory can still read the file, and both spellings find it."""
    spelled = unicodedata.normalize("NFC", value).casefold().translate(_TAG_LETTERS)
    return slug(field, unicodedata.normalize("NFD", spelled).translate(_TAG_LETTERS))


def note_id(field: str, value: str) -> str:
    if not ID.fullmatch(value):
        raise BadInput(f"{field} must be a note's id, which looks like mem_20260920_ab12.")
    return value


def distinct(
    field: str, values: Sequence[str], check: Callable[[str, str], str], least: int, most: int
) -> tuple[str, ...]:
    if not least <= len(values) <= most:
        raise BadInput(f"{field} must have {least} to {most} entries.")
    if len(set(values)) < len(values):
        raise BadInput(f"{field} holds an entry twice.")
    return tuple(dict.fromkeys(check(f"{field}[{n}]", value) for n, value in enumerate(values)))


def _refuse_forbidden(field: str, text: str) -> None:
    if found := _FORBIDDEN.search(text):
        raise BadInput(
            f"{field} holds the control character U+{ord(found[0]):04X} at position "
            f"{found.start()}. Send it without that."
        )
