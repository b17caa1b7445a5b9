"""A title for a session that its client has given none."""

import re
from collections.abc import Iterable

from merkwerk.conversations.records import Message
from merkwerk.text import shortened

_LOOKED_AT = 2000
_COMMAND = re.compile(r"\A/[\w:-]+(?=\s|\Z)")
_GREETING = re.compile(r"(?i)\A(?:hi|hello|hey|hallo|moin|servus)(?: \w+)?[,.!]+\s+")
_NO_PROSE = re.compile(r"(?s)```.*?(?:```|\Z)|\[(?:Image|Pasted text) #[^]\n]{1,30}\]")
# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W\d_\u3040-\u9fff]{2,}")
_SMALL_TALK = frozenset(
    """hi hello hey there good morning evening how are you doing today can could help me with
    something please thanks thank yes no ok okay sure go on ahead do it that this let us continue
    where we left off have got quick question what up is the claude codex gemini
    hallo moin servus guten morgen tag abend wie geht es dir kannst du mir helfen bitte danke ja
    nein mach weiter das ich habe hab eine kurze frage""".split()
)


def title_from(messages: Iterable[Message]) -> str:
    """The start of the first prompt that names a subject. Empty as long as none does."""
    for message in (message for message in messages if message.by == "user"):
        text = " ".join(_NO_PROSE.sub(" ", message.text[:_LOOKED_AT]).split())
        text = _GREETING.sub("", _COMMAND.sub("", text).strip())
        if len({*_WORD.findall(text.casefold())} - _SMALL_TALK) > 1:
            return shortened(text)
    return ""
