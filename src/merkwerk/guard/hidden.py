"""Text that a model or a terminal acts on, but that a person does not see."""

import json
import re
from typing import Any

from merkwerk.errors import BadInput
from merkwerk.guard.patterns import compiled

NOT_UNICODE = "\ufdd0"
"""A noncharacter that the transports put in place of input that their parser would choke on."""

_BROKEN = re.compile(f"[\0\ud800-\udfff{NOT_UNICODE}]")
_TAG_LETTER = "\U000e0061-\U000e007a"
_BIDI_AND_TAGS = "\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f"
_SELECTORS = "\U000e0100-\U000e01ef"
_SUSPECT = re.compile(f"[\x1b\x9b{_BIDI_AND_TAGS}{_SELECTORS}]")
_HIDDEN = (
    # The flag of a region, such as Scotland, is spelled with tags and stays.
    f"(\U0001f3f4[{_TAG_LETTER}]{{2}}[{_TAG_LETTER}\U000e0030-\U000e0039]{{1,3}}\U000e007f)"
    r"|(?:\x1b\[|\x9b)[0-?]*+[ -/]*+[@-~]"
    r"|\x1b[\]PX^_][^\x07\x1b\r\n]*+(?:\x07|\x1b\\)"
    r"|\x1b(?:[()][0-~]|[78=>c])"
    f"|[\x1b\x9b{_BIDI_AND_TAGS}]"
)
# One selector picks a form of a Chinese character. A run of them can only carry data.
_SELECTOR_RUN = f"[{_SELECTORS}]{{2,}}"
_ZERO_WIDTH = "\xad\u034f\u061c\u180e\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff" + _SELECTORS
_IN_ASCII_WORD = f"(?<=[ -~])[{_ZERO_WIDTH}]++(?=[ -~])"
_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_UNUSUAL = re.compile(f"[\0\ud800-\udfff{NOT_UNICODE}\x1b\x9b{_BIDI_AND_TAGS}{_ZERO_WIDTH}]")


def require_text(field: str, text: str) -> str:
    """Refuse what no file or database can hold faithfully."""
    if found := _BROKEN.search(text):
        what = "a NUL character" if found[0] == "\0" else "a lone surrogate or invalid UTF-8"
        raise BadInput(f"{field} holds {what} at position {found.start()}. Send it without that.")
    return text


def without_hidden(text: str) -> str:
    """Stored text as it goes into replies and the index. It keeps its line breaks."""
    if is_plain(text):
        return text
    if _SUSPECT.search(text):
        text = compiled(_SELECTOR_RUN).sub("", compiled(_HIDDEN).sub(r"\1", text))
    return _BROKEN.sub("\ufffd", text)


def object_without_hidden(value: dict[str, Any]) -> dict[str, Any]:
    """A copy of a JSON object in which every key and text has passed `without_hidden`."""
    # Each string is cleaned alone, or an escape at its end would take the closing quote along.
    written = compiled(_JSON_STRING).sub(
        lambda found: json.dumps(without_hidden(json.loads(found[0]))), json.dumps(value)
    )
    cleaned: dict[str, Any] = json.loads(written)
    return cleaned


def bare(text: str) -> str:
    """The text as detectors read it, also without zero-width characters that could split a word."""
    return text if is_plain(text) else compiled(_IN_ASCII_WORD).sub("", without_hidden(text))


def is_plain(text: str) -> bool:
    if text.isascii():
        return "\x1b" not in text and "\0" not in text
    return _UNUSUAL.search(text) is None
