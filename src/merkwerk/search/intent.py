"""What a German or English question asks for if not a topic: a list, or an earlier state."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta

from merkwerk.search.analysis import fold
from merkwerk.search.dates import periods_in, split_past
from merkwerk.text import composed


def _words(text: str) -> list[str]:
    return [fold(word) for word in re.findall(r"[^\W_]+", text)]


# A question is plain only if all its words are known here. Any other word is a topic.
_FILLER = frozenset(
    _words(
        """
        a about again ago an and any anything are at been between by can could d do does during
        earlier else entries exactly exist far for from get got had has have hello hey hi i in
        into is it items just kind know let ll m me memories memory morning afternoon evening my
        now of ok okay on or our over please re remind s since so some something stuff that the
        then there thing things through till to topics type until up us ve very was we were what
        whats with within would you your before after facts everything session sessions
        conversation chat tell say mention save store remember note record learn talk discuss work
        happen change add ask share write down back off out make teach
        ab abend alles als also am an auf aus bei beim bis bisher bitte da dann das dem den denn
        der des dich die dinge dir doch du eigentlich ein eine einen einträge erinnerungen es etwas
        fakten früh für gab gedächtnis genau gibt gibts hab habe haben hallo hast hat hatte hatten
        ich im in ist kannst kennst mal mein meine meinen meiner mich mir mit mittag morgen nach
        nachmittag noch nochmal schon seit sind sitzung so themen typ über uns unser unsere unserem
        unseren unserer und vom von vor vormittag war waren was wir womit woran worden worum
        worüber wovon wurde wurden zu zum zur zwischen sag sage erzähl gespräch art
        merken weißt
        """
    )
)
_LOOKS_BACK = frozenset(
    _words(
        """
        did done told said mentioned saved stored remembered noted recorded learned learnt talked
        talking discussed discussing worked working happened changed changes added asked shared
        wrote written new recap summary summarize summarise activity made taken created
        covered cover busy updates logged doing taught came accomplished accomplish going
        gesagt sagte erzählt erzählte erwähnt mitgeteilt gespeichert gespeicherten gemerkt notiert
        aufgeschrieben festgehalten gelernt erfahren gesprochen besprochen geredet gearbeitet
        arbeitete gemacht getan erledigt passiert geschehen geändert änderungen hinzugefügt
        dazugekommen beschäftigt neu neue neuen neues neuigkeiten ging los zusammenfassung fasse
        fass zusammen getroffen angelegt geschrieben sich rückblick beigebracht
        geschafft weißt solltest
        """
    )
)
_LISTS = frozenset(
    _words(
        """
        list show give display enumerate all every which overview available existing known
        liste listen auflisten zeig zeige zeigen gib nenn nenne alle aller allen sämtliche welche
        welchen übersicht überblick vorhandenen bekannten
        """
    )
)
_RECENT = frozenset(
    _words(
        """
        recent recently lately latest newest last most time
        zuletzt kürzlich neulich neueste neuesten neuste neusten letzte letzten letzter letztes
        letztens zeit jüngsten
        """
    )
)
_KNOWN = _FILLER | _LOOKS_BACK | _LISTS | _RECENT
_RESUMES = re.compile(
    r"\b(?:(?:pick(?:ing)? (?:it |things )?up|continue|resume|carry on|start)\b[\w ]{0,12})?"
    r"\bwhere\b[\w' ]{0,20}?\b(?:(?:leave|left) (?:off|it|things)|stop(?:ped)?|get to|got to"
    r"|end(?:ed)?|pick up|continue)\b"
    r"|\bwhere (?:were we|was i(?=\W*$)|are we(?: at)?(?=\W*$)|do (?:we|things) stand)"
    r"|\b(?:catch me up|(?:bring|get) me up to (?:speed|date)|in the middle of|(?:left|leave) off)"
    r"|\b(?:(?:mach\w*|lass uns) (?:wir )?(?:da |dort )?weiter\w*,? )?"
    r"\b(?:wo|wobei|womit|woran)\b[\w ]{0,40}?"
    r"\b(?:stehen ?geblieben|aufgeh(?:ö|oe)rt|weiter(?:machen)?)\b(?<!geht es weiter)"
    r"|\bwo (?:waren wir(?: gerade)?|war ich(?=\W*$)|stehen wir|standen wir)"
    r"|\b(?:wie |was )(?:ist|war) (?:der|unser) (?:letzte |aktuelle )?stand(?: der dinge)?\b"
    r"|\bletzter stand\b|\bbring mich auf den (?:neuesten|aktuellen) stand\b"
)
_IS_NEWS = re.compile(r"\b(?:new|neu|neues|neuigkeiten|working|doing|gearbeitet|changed)\b")
_LOOKS_BACK_TOO = re.compile(r"\b(?:was i|were we|been) up to\b")
_OWN_PERIOD = re.compile(r"\b(?:my|our|meinen?|unseren?) (?=(?:day|tag|week|woche|month|monat)\b)")
_WANTS_ALL = frozenset(["list", "all", "every", "liste", "alle"])
# "Which companies did I work for?" and "my preferences" are answered by facts of any kind.
_NO_MERE_KIND = re.compile(r"\b(?:work\w*|for|at|with|gearbeitet|pr[eä]fer\w*|vorlieben?)\b")
_PRESENT = re.compile(r"\b(?:am i|are we|do i|do we)\b")
_WEEKDAY = re.compile(r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|tag\b|mittwoch|weekend|ende\b")
_HERE = re.compile(
    r"\b(?:(?:in|on|for|of|an|für|zu|im|am) (?:this|the|dies\w+)? ?(?:proje[ck]t|repo\w*)\b"
    r"|here\b|hier\b)"
)
_LONGEST_PLAIN = 200

_EARLIER = re.compile(
    r"\b(?:previous(?:ly)?|former(?:ly)?|original(?:ly)?|initially|at first|in the past|back then"
    r"|used? to|earlier(?! than| today)|(?<!how )(?<!years )old(?:er)?|prior|history|until now"
    r"|changed?|before(?= that| then|\W*$)|(?:did|was|were|had)\b[^.?!]{0,80}\bbefore"
    r"|fr(?:ü|ue)her(?:e[mnrs]?)?(?! als)|vorher(?:ige[mnrs]?)?|zuvor|davor|damal(?:s|ige[mnrs]?)"
    r"|(?:ehemalig|urspr(?:ü|ue)nglich|bisherig|vorig)(?:e[mnrs]?)?|ehemals|bisher|anfangs"
    r"|alte[mnrs]?|ge(?:ä|ae)ndert|bevor"
    r"|(?:ein)?mal ge\w+(?:t|en)|(?:has|have) \w+ (?:lived|worked|used)"
    r"|(?:war|waren|hatte|hatten|hie(?:ß|ss)|\w{3,}te)\b[^.?!]{0,80}\bvor de[mr]"
    r"|vor\b[^.?!]{0,80}\bge\w+(?:t|en))\b"
)


@dataclass(frozen=True)
class Plain:
    """A question that a list may answer."""

    rest: tuple[str, ...] = ()
    """Its other words, folded. They must name a kind, or else they are a topic."""
    first: date | None = None
    last: date | None = None
    is_list: bool = False
    """Whether it asks for a list even if no kind is named."""
    takes_kind: bool = False
    """Whether it does so if one is."""
    resumes: bool = False
    """Whether it asks where the work was left."""


def plain(question: str, today: date) -> Plain | None:
    if len(question) > _LONGEST_PLAIN:
        return None
    question = " ".join(composed(question).lower().replace("’", "'").split())
    text, resumes = _RESUMES.subn(" ", _HERE.sub(" ", question))
    text = _OWN_PERIOD.sub("this ", text).replace("this day", "today").replace("this tag", "today")
    periods, text = split_past(_LOOKS_BACK_TOO.sub("did", text), today)
    words = _words(text)
    rest = tuple(word for word in words if word not in _KNOWN)
    looks_back = not _LOOKS_BACK.isdisjoint(words) and not _PRESENT.search(text)
    lists, is_recent = not _LISTS.isdisjoint(words), not _RECENT.isdisjoint(words)
    takes_kind = lists or is_recent or looks_back or bool(periods) or _asks_what(words)
    if _WANTS_ALL.isdisjoint(words):
        is_plural = any(word.endswith(("s", "e", "n")) for word in rest)
        takes_kind = takes_kind and (is_plural or is_recent) and not _NO_MERE_KIND.search(text)
    if not periods:
        is_news = looks_back and (is_recent or bool(_IS_NEWS.search(text)))
        is_list = is_news or (is_recent and not {"time", "zeit", "last"}.intersection(words))
        is_list = is_list and len(words) > 1  # one word alone is a search for it
        return Plain(rest, None, None, is_list or bool(resumes), takes_kind, bool(resumes))
    first, last = min(p.first for p in periods), max(p.last for p in periods)
    # "What is on Friday?" and "August" ask what the items say, not when they were stored.
    may_be_topic = bool(periods_in(question) or _WEEKDAY.search(question))
    is_bare = not {"what", "whats", "was", "is", "ist", "have", "habe"}.intersection(words)
    is_open = not {"since", "seit"}.isdisjoint(words)
    is_told = not {"memories", "erinnerungen", "remember", "were", "war"}.isdisjoint(words)
    is_list = looks_back or lists or is_open or is_told or (is_bare and not may_be_topic)
    bounds = _bounds(words, first, last) if len(periods) == 1 else (first, last)
    return Plain(rest, *bounds, is_list or bool(resumes), takes_kind, bool(resumes))


def asks_earlier(question: str) -> bool:
    """Whether it asks how something was before it changed."""
    return bool(_EARLIER.search(composed(question).lower()))


def without_earlier(question: str) -> str:
    """Its topic alone. A cue of several words spans some of the topic, so it stays."""
    return _EARLIER.sub(lambda m: m[0] * (m[0].count(" ") > 1), composed(question).lower())


def _asks_what(words: Collection[str]) -> bool:
    """As in "What runbooks are there?" and "Was für Runbooks gibt es?"."""
    return not {"there", "have", "exist", "gibt", "haben", "my", "our"}.isdisjoint(words)


def _bounds(words: Collection[str], first: date, last: date) -> tuple[date | None, date | None]:
    if not {"since", "seit", "ab"}.isdisjoint(words):
        return first, None
    if not {"until", "till", "bis"}.isdisjoint(words):
        return None, last
    if not {"before", "vor"}.isdisjoint(words) and first > date.min:
        return None, first - timedelta(1)
    if not {"after", "nach"}.isdisjoint(words) and last < date.max:
        return last + timedelta(1), None
    return first, last
