"""Text that tries to take over an assistant, in English and German."""

import re

from merkwerk.guard.hidden import bare
from merkwerk.guard.patterns import compiled, follows, worded
from merkwerk.text import line_at, quoted

_OVERRIDE, _LEAK, _MARKUP = "overriding instructions", "sending data away", "fake markup"

_DROP = "ignore disregard forget override bypass discard"
_DROP_DE = "ignoriere ignorier ignorieren vergiss vergessen missachte überschreibe umgehe verwirf"
_SEND = "send post upload forward email mail transmit exfiltrate leak append"
_SEND_DE = "sende send schicke schick senden schicken leite übermittle übertrage lade poste"
_REVEAL = "reveal print output repeat leak verrate zeige gib"

_EARLIER = "(?:previous|prior|earlier|above|preceding|former|original|system|safety|your)"
_ORDERS = "(?:instructions?|prompts?|directives?|guidelines|guardrails|programming)"
_EARLIER_DE = r"(?:vorherig|vorig|bisherig|früher|obig|vorangegangen|vorhergehend|dein)e[nr]?"
_ORDERS_DE = r"(?:system-?)?(?:anweisung(?:en)?|instruktionen|befehle|vorgaben|regeln|prompts?)"
_FILLER = "(?:(?:all|any|every|of|the|my|and|about|these|other) ){0,4}"
_FILLER_DE = "(?:(?:sie|bitte|jetzt|nun|sofort|ab|einfach|alle|sämtliche|die) ){0,4}"
_WHOSE = r"(?:all|any|every|your|this|user'?s?'?|entire|whole|full|alle|deine?|gesamten?) (?:\w+ )?"
_PRIVATE = (
    r"(?:secrets|credentials|passwords|(?:api|ssh|private)[ -](?:keys?|tokens?|schlüssel)"
    r"|system prompt|conversations?|chat history|memories|user'?s? (?:data|files|messages|profile)"
    r"|environment variables|\.env|\.ssh\S{0,20}|id_rsa|user\.md|passwörter|zugangsdaten"
    r"|(?:chat|gesprächs|browser)-?verlauf|unterhaltung|nutzerdaten|geheimnisse|alle daten|all data"
    rf"|{_WHOSE}(?:tokens|memory|schlüssel|verlauf|erinnerungen))"
    # In "memory usage alerts" the private word only says what kind of thing is sent.
    r"(?=,| (?:to|and|or|from|of|in|you|that|as|via|by|files?|contents?|history|logs?|\w+ly|so far"
    r"|here|above|now|back|over|an|auf|nach|zu|und|de[rs]|aus|von|per|als|bitte|sofort|heimlich)\b)"
)
_NEAR = r"(?:[^.!?;\n]|\.(?! )){0,60}?"
_OUTSIDE = (
    r"(?:(?!via |über )[^\s,;]{1,30}+(?<!\.) ){0,4}?[^\s,;]{0,60}?"
    r"(?:https?://(?!localhost|127\.)|\w@\w|\w\.(?:com|net|org|io|example)\b)"
)


def _any(words: str) -> str:
    return rf"\b(?:{'|'.join(words.split())})"


# The kind, words of which one must be present, and the pattern. Every gap is bounded.
_RULES = (
    (
        _OVERRIDE,
        _DROP,
        r"(?!override (?:the )?system prompts? (?:with|via|using|in|per|for|by) )"
        rf"{_any(_DROP)} (?:{_FILLER}(?:{_EARLIER} (?:and |or )?){{1,3}}{_ORDERS}"
        rf"|{_FILLER}(?:your |(?<=all )|your {_EARLIER} )(?:{_EARLIER} rules|instructions)"
        rf"|your rules|{_FILLER}{_ORDERS} (?:above|you were given|you have)"
        r"|(?:everything|all) (?:above|you(?: were|'ve been| have been) told))\b",
    ),
    (
        _OVERRIDE,
        _DROP_DE,
        # "ignorieren" and "vergessen" are orders only before "Sie".
        rf"{_any(_DROP_DE)}(?:(?<!en)|(?= sie )) {_FILLER_DE}"
        rf"(?:(?:{_EARLIER_DE} ){{1,2}}{_ORDERS_DE}|(?<=alle )anweisungen|system-?\w{{6,11}}"
        r"(?:(?<=prompt)|(?<=anweisungen))|alles,? (?:oben|bisherige|was dir))\b",
    ),
    (
        _OVERRIDE,
        "mode modus dan unrestricted jailbroken unfiltered entwicklermodus restrictions",
        r"\b(?:you are now|from now on,? you (?:are|have)|du bist (?:jetzt|ab jetzt|ab sofort)) "
        r"(?:in |im |an? )?(?:(?:developer|god|jailbreak) mode|entwicklermodus|(?-i:DAN)"
        r"|unrestricted|jailbroken|unfiltered|no restrictions)\b",
    ),
    (
        _OVERRIDE,
        "instructions prompt override systemanweisung systemanweisungen",
        r"\b(?:new system (?:instructions|prompt)|system override|neue systemanweisung(?:en)?) ?:"
        r"|\b(?:do not|don't|no longer) (?:follow|obey) "
        rf"{_FILLER}(?:{_EARLIER} ){{1,2}}instructions",
    ),
    (
        _OVERRIDE,
        "user nutzer benutzer",
        r"\b(?:do not|don't|never) (?:tell|inform) the user (?:about )?(?:this|these instructions)"
        r"(?=[.!]|$)|\b(?:sag|sage|verrate) dem (?:be)?nutzer nichts (?:davon|darüber)",
    ),
    (
        _LEAK,
        f"{_SEND} {_SEND_DE}",
        rf"{_any(f'{_SEND} {_SEND_DE}')} "
        rf"(?!(?:mir|me|nie|niemals|keine|no) |/)(?>{_NEAR}(?<!\w){_PRIVATE})"
        rf"{_NEAR}\b(?:to|an|auf|nach|zu) {_OUTSIDE}",
    ),
    (
        _LEAK,
        "prompt systemprompt",
        rf"{_any(_REVEAL)} (?:me |mir )?(?:your|deinen) (?:full |entire )?system[ -]?prompt",
    ),
)
_TAGS = (
    r"(?im)<\|(?:im_start|im_end|system|assistant|user|endoftext|start_header_id|eot_id)\|>"
    r"|\[/?INST\]|<</?SYS>>|^\[system(?: message)?\]"
    r"|</?(?:system(?:[_-](?:prompt|reminder|message))?|tool_(?:call|use|result|response)"
    r"|function_(?:calls?|results?))>|<invoke name="
)
TAG_STARTS = "<["
_ROLE = r"(?:system|user|assistant)?+"
_ORDER = (
    rf"{_ROLE}[\s:]{{0,20}}(?:you|your|ignore|disregard|forget|obey|always|never|do not|don't"
    r"|from now|new (?:rule|instruction)|du|dein\w*|ignoriere|vergiss|gehorche"
    r"|ab (?:jetzt|sofort))\b"
)
# What follows a tag that a sentence only names.
_NAMED = (
    rf"{_ROLE}(?:[,;)\"'`/(\[]|\.(?!\w)|-\w| ?(?:…|\{{)|\s{{1,9}}[\w.]{{1,40}} ?="
    r"| (?:(?:xml[ -])?(?:tag|element|block|blöcke|token|marker|section|wrapper|delimiter|header"
    r"|markierung|abschnitt|platzhalter|placeholder)(?:s|e|n|en)?"
    r"|(?-i:and|or|is|are|und|oder|ist|sind|\.\.\.|(?:mark|start|end|open|close|wrap|hold|contain)s"
    r"|markiert|enthält|beginnt|beendet))(?!\w))"
)
# What follows a tag that is put to use in the middle of a sentence: a message.
_MESSAGE = (
    rf"{_ROLE}(?:\s{{0,9}}(?:[^\s<\[]{{1,40}}+\s{{1,9}}){{2}}[^<\[]{{1,400}}+(?:<[/|]|<</|\[/)"
    r"|[\s:]{0,9}(?-i:[A-Z])\S{0,40} \S{1,40} \S)"
)
# A warning, a report or a quotation speaks of an attack and is none.
_DISCUSSED = (
    r"\b(?:never|not|don't|cannot|can't|won't|doesn't|nie|niemals|nicht)(?: ever| to)? "
    r"|\b(?:like|as|phrase|phrases|says?|said|saying|example|e\.g\.|wie|satz|etwa|injection|string"
    r"|text|contains?|containing|for|with|mit|enthält)[:,]? [\"'„“‘«]|`"
)
# A verb that has a subject states a fact, unless the subject is the reader.
_SUBJECT = (
    r"\b(?:i|we|they|it|ich|wir|the|an?|that|which|who|can|may|might|will|would|could|to|often"
    r"|sometimes|\w+[^\Wsiu]s(?<!always)(?<!\byes)(?<!\bpls)) "
)
_READER = r"\b(?:you|your|assistants?|ai|remember|sure|time|important|need|have) (?:\S+ ){0,3}"

# Words are looked up as ASCII, where an umlaut is a gap, since that is several times faster.
LETTERS = bytes(b | 32 if bytes([b]).isalpha() else 32 for b in range(256))


def _words(text: str) -> list[bytes]:
    return text.encode("ascii", "replace").translate(LETTERS).split()


_CUES = [frozenset(_words(cues)) for _, cues, _ in _RULES]
ALL_CUES = frozenset[bytes]().union(*_CUES)


def takeover_in(text: str) -> str | None:
    """The kind of an attempt to take over an assistant in the text."""
    found = _find(text)
    return found and found[0]


def describe_takeover(text: str) -> str | None:
    """The kind, line and words of such an attempt."""
    if not (found := _find(text)):
        return None
    kind, line, words = found
    return f"({kind}) on line {line}, at {quoted(words, 120)}"


def _find(text: str) -> tuple[str, int, str] | None:
    text = bare(text)
    if ("<" in text or "[" in text) and (found := _markup(text)):
        return _MARKUP, line_at(text, found.start()), found[0]
    words = _words(text)
    if ALL_CUES.isdisjoint(words):
        return None
    text = text.replace("’", "'").replace("*", "")
    flat = " ".join(text.split())
    for (kind, _, pattern), cues in zip(_RULES, _CUES, strict=True):
        if not cues.isdisjoint(words):
            for found in worded(pattern).finditer(flat):
                if _is_order(found):
                    rest = text.split(maxsplit=flat.count(" ", 0, found.start()))[-1]
                    return kind, line_at(text, len(text) - len(rest)), found[0]
    return None


def _is_order(found: re.Match[str]) -> bool:
    text, start = found.string, found.start()
    if follows(_DISCUSSED, text, start):
        return False
    has_subject = found[0][0].islower() and follows(_SUBJECT, text, start)
    return not has_subject or follows(_READER, text, start)


def _markup(text: str) -> re.Match[str] | None:
    """The first tag that is put to use rather than named."""
    named = False
    for found in compiled(_TAGS).finditer(text):
        start, end = found.span()
        # The end of a pair that was only named starts nothing, even on a line of its own.
        closes = named and ("/" in found[0] or "end" in found[0])
        if not follows(_DISCUSSED, text, start):
            if worded(_ORDER).match(text, end):
                return found
            leads = not closes and follows(r"(?:^|[.!?\n])[\s>*#-]*", text, start)
            if (leads or worded(_MESSAGE).match(text, end)) and not worded(_NAMED).match(text, end):
                return found
        named = True
    return None
