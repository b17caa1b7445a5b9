"""Letting text that is not Unicode through the SDK's parser, so that the error can name its place.

The parser would reject the whole message, often without saying which request it was.
"""

import re

from merkwerk.guard import NOT_UNICODE

_ANY_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"  # a whole pair
    r"|(?P<lone>\\u[dD][89a-fA-F][0-9a-fA-F]{2})"
    r"|\\."
)
_UNDECODED = re.compile("[\udc80-\udcff]+")


def parseable(message: bytes) -> str:
    try:
        text = message.decode()
    except UnicodeDecodeError:
        text = _UNDECODED.sub(NOT_UNICODE, message.decode(errors="surrogateescape"))
    if _ANY_SURROGATE.search(text):
        text = _ESCAPE.sub(lambda found: NOT_UNICODE if found["lone"] else found[0], text)
    return text
