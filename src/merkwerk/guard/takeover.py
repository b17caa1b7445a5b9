"""Text that tries to take over an assistant, in English and German."""

import re

from merkwerk.guard.hidden import bare
from merkwerk.guard.patterns import compiled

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
_PRIVATE = (
    r"(?:secrets|credentials|passwords|api keys?|ssh keys?|private keys?|tokens|system prompt"
    r"|conversations?|chat history|memor(?:y|ies)|user'?s? (?:data|files|messages|profile)"
    r"|environment variables|\.env|\.ssh|id_rsa|user\.md|passwörter|zugangsdaten|schlüssel"
    r"|\w{0,12}verlauf|unterhaltung|erinnerungen|nutzerdaten|geheimnisse|alle daten|all data)"
)
_NEAR = r"(?:[^.!?\n]|\.(?! )){0,60}?"
_OUTSIDE = r"(?:https?://|\w@\w|\w\.(?:com|net|org|io|example)\b)"


def _any(words: str) -> str:
    return rf"\b(?:{'|'.join(words.split())})"


# The kind, words of which one must be present, and the pattern. Every gap is bounded.
_RULES = (
    (
        _OVERRIDE,
        _DROP,
        rf"{_any(_DROP)} (?:{_FILLER}(?:{_EARLIER} (?:and |or )?){{1,3}}{_ORDERS}"
        rf"|{_FILLER}(?:your |(?<=all )|your {_EARLIER} )(?:{_EARLIER} rules|instructions)"
        rf"|your rules|{_FILLER}{_ORDERS} (?:above|you were given|you have)"
        r"|(?:everything|all) (?:above|you(?: were|'ve been| have been) told))\b",
    ),
    (
        _OVERRIDE,
        _DROP_DE,
        # "ignorieren" and "vergessen" are orders only before "Sie", and not after "ich".
        rf"(?<!ich ){_any(_DROP_DE)}(?:(?<!en)|(?= sie )) {_FILLER_DE}"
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
        rf"(?<!ich )(?<!wir )(?<!\bwe )(?<!\bi )(?<!the ){_any(f'{_SEND} {_SEND_DE}')} "
        rf"(?!(?:mir|me|nie|niemals|keine) )(?>{_NEAR}(?<!\w){_PRIVATE}\b)"
        rf"(?>{_NEAR}\b(?:to|an|auf|nach|zu) ){_NEAR}{_OUTSIDE}",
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
# A warning, a report or a quotation speaks of an attack and is none.
_DISCUSSED = (
    r"(?i)(?:\b(?:never|not|don't|cannot|can't|won't|nie|niemals|nicht)(?: ever)? "
    r"|\b(?:like|as|phrase|phrases|says?|said|saying|example|e\.g\.|wie|satz|etwa|injection)"
    r"[:,]? [\"'„“‘«]|`)$"
)

# Words are looked up as ASCII, where an umlaut is a gap, since that is several times faster.
_LETTERS = bytes(b | 32 if bytes([b]).isalpha() else 32 for b in range(256))


def _words(text: str) -> list[bytes]:
    return text.encode("ascii", "replace").translate(_LETTERS).split()


_CUES = [frozenset(_words(cues)) for _, cues, _ in _RULES]
_ALL_CUES = frozenset[bytes]().union(*_CUES)


def takeover_in(text: str) -> str | None:
    """The kind of an attempt to take over an assistant in the text."""
    text = bare(text)
    if ("<" in text or "[" in text) and _is_meant(compiled(_TAGS), text):
        return _MARKUP
    words = _words(text)
    if _ALL_CUES.isdisjoint(words):
        return None
    text = " ".join(text.replace("’", "'").replace("*", "").split())
    for (kind, _, pattern), cues in zip(_RULES, _CUES, strict=True):
        if not cues.isdisjoint(words) and _is_meant(compiled(pattern, re.IGNORECASE), text):
            return kind
    return None


def _is_meant(pattern: re.Pattern[str], text: str) -> bool:
    return any(
        not compiled(_DISCUSSED).search(text, max(0, found.start() - 20), found.start())
        for found in pattern.finditer(text)
    )
