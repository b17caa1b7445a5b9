"""What the wording of a fact tells about its versions: subject, words, and talk of a change."""

import functools
import itertools
import re
from dataclasses import dataclass

from merkwerk.items import HEADING_SEPARATOR
from merkwerk.search import languages
from merkwerk.search.analysis import analyse, stems_of

# A longer text shows what it is about in its start, and comparing must stay cheap.
_MOST_CHARACTERS = 300
_SHORTEST_PART = 4
_SAME_START = 6
_CHANGE = re.compile(
    r"""\b(?:
    now(?:adays)?|no\ longer|any\ ?more|these\ days|as\ of
    |mov(?:ed|ing)|switch(?:ed|ing)|changed|replace[ds]|migrated|(?:up|down)graded?|renamed
    |relocated|stopped|quit|sold|g[ia]ven?\ up|dropped|cancell?ed|postponed|rescheduled
    |retired|raised|increased|reduced|lowered|extended|promoted|became|t(?:ook|aken)\ over|ended
    |went\ (?:up|down|back)|jetzt|nun|inzwischen|mittlerweile|neuerdings|ab\ sofort|künftig
    |(?:nicht|nie|kein\w*)(?:\ \w+){0,4}\ mehr|nur\ noch
    |(?:um|ein|aus|weg)?gezogen|gewechselt|umgest(?:ellt|iegen)|ersetzt|abgelöst|geändert
    |verschoben|(?:vor)?verlegt|verkauft|gekündigt|aufgehört|(?:auf|ab)gegeben|storniert
    |abge(?:setzt|schafft|sagt|schaltet)|erhöht|gestiegen|gesenkt|reduziert|verlängert
    |übernommen|befördert|umbenannt
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)
# Words that often mean something else, and the perfect tense, which tells of an event.
_MAYBE_CHANGE = re.compile(
    r"""\b(?:since|new|again|left|instead|seit|neue[mnrs]?|wieder|statt(?:dessen)?)\b
    |(?:\bhas|\bhave|['’]s|['’]ve)\ (?:\w+\ )?
    (?:\w{2,}ed|gone|put|bought|taken|given|become|got|come|grown|risen|fallen|cut|been)\b
    |\b(?:ha(?:t|be|ben)|ist|sind|bin|wurden?)\b[^.,;]*
    \ (?:\w{0,8}ge\w{3,}(?:t|en)|\w+iert)(?:[.,;]|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_CALENDAR = """
    monday tuesday wednesday thursday friday saturday sunday montag dienstag mittwoch mittwochs
    donnerstag freitag samstag sonntag january february march april may june july august
    september october november december januar februar märz mai juni juli oktober dezember
    """
_NO_TOPIC = frozenset(
    stem
    for word in (*languages.ENGLISH, *languages.GERMAN, *_CALENDAR.split(), "user", "nutzer")
    for stem in stems_of(word)
)


@dataclass(frozen=True)
class Wording:
    """Its parts are worked out when asked for. Of most hits, only the subject is."""

    subject: str
    text: str

    @functools.cached_property
    def subjects(self) -> tuple[frozenset[str], ...]:
        """The stems of its entity, or of each of its headings."""
        parts = self.subject.split(HEADING_SEPARATOR)
        return tuple(filter(None, (frozenset(analyse(part)[0].split()) for part in parts)))

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """The stems of all its subjects."""
        return frozenset[str]().union(*self.subjects)

    @functools.cached_property
    def opening(self) -> frozenset[str]:
        """The stems of the capitalised words that it starts with, which may be a name."""
        return frozenset(analyse(_opening(self.text))[0].split()) - _NO_TOPIC

    @functools.cached_property
    def words(self) -> tuple[str, ...]:
        """The stems that tell its topic, in order. Numbers, days and months are values instead."""
        stems = (s for s in dict.fromkeys(self.stems.split()) if s not in self.names)
        return tuple(s for s in stems if not (s in _NO_TOPIC or s[0].isdigit() or "·" in s))

    @functools.cached_property
    def stems(self) -> str:
        """All stems, with a space on both sides of each."""
        return f"{analyse(self.text)[0]}{' '.join(sorted(self.names))} "

    @functools.cached_property
    def change(self) -> float:
        """1 if it says that something changed, a half if it may, else 0."""
        return 1 if _CHANGE.search(self.text) else 0.5 if _MAYBE_CHANGE.search(self.text) else 0

    def holds(self, word: str) -> bool:
        """Whether it has the word, or a compound that the word is part of or made of."""
        if len(word) < _SHORTEST_PART:
            return f" {word} " in self.stems
        return word[:_SAME_START] in self.stems or any(map(word.__contains__, self._parts))

    @functools.cached_property
    def _parts(self) -> tuple[str, ...]:
        return tuple(word for word in self.words if len(word) >= _SHORTEST_PART)


def _opening(text: str) -> str:
    """A label, as in "Phone: Pixel 6", is a topic and no name."""
    opening = " ".join(itertools.takewhile(lambda word: word[0].isupper(), text.split()))
    return "" if ":" in opening else opening


def wording_of(subject: str, text: str) -> Wording:
    return _wording(subject[:_MOST_CHARACTERS], text[:_MOST_CHARACTERS])


_wording = functools.lru_cache(maxsize=4096)(Wording)
