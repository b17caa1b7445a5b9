"""Secrets that the words around them give away: assignments, and English and German sentences."""

import re
from collections.abc import Iterator

from merkwerk.guard.patterns import Span, compiled
from merkwerk.guard.values import is_name, is_placeholder, stands_in

_PASSWORD = (
    r"pass(?:word|wort|wd|phrase|code)|kennwort|(?<![a-z])(?:pwd?|(?<=_)pass)"
    r"|(?:wi-?fi|wlan|wpa2?)[ -]?(?:key|schlüssel)"
)
_KEY = (
    r"(?:api|access|secret|private|auth|signing|encryption|master|licen[cs]e)[ _-]?key"
    r"|secret(?:_key_base)?|token|(?:api-|zugangs|lizenz)schlüssel"
)
_PIN = (
    r"(?<![a-z])(?:pin|puk)(?:[ -]?(?:code|number|nummer))?|geheim(?:zahl|nummer)|passcode"
    r"|(?:door|alarm|safe|unlock|access|gate|garage|tür|tresor|zugangs|entsperr)[ -]?code"
)
_RECOVERY = (
    r"(?:recovery|backup|2fa|wiederherstellungs|notfall|ersatz|sicherungs)[ _-]?"
    r"(?:codes?|keys?|schlüssel)"
)
_SEED = r"(?:seed|recovery|mnemonic|wiederherstellungs)[ _-]?phrase"

_OF_WHAT = (
    r"(?: (?:for|of|to|on|at|in|für|fürs|von|vom|zum|zur|zu|des|der|im|am|bei|beim|mein\w{0,2})"
    r"(?: [^\s:=]{1,40}+(?<![.!?,;])){1,6}?)??"
)
_VERB = (
    r"(?:is|are|was|ist|sind|war|lautet|lauten|lautete|heißt)"
    r"(?: (?:now|still|currently|just|set to|changed to|jetzt|nun|übrigens|aktuell))?:?"
)
_LINK = (
    rf"(?:{_OF_WHAT}(?:[\"'*`]{{0,2}}[ \t]{{0,20}}(?P<sign>:=|=>|=(?!=)|:)(?:\*\*)?[ \t]{{0,20}}"
    rf"| (?P<verb>{_VERB})\s{{1,3}}| (?:to|auf) )| )"
)
# Looking ahead consumes nothing, so a harmless value cannot hide a label inside it.
_VALUE = (
    r"(?=[\"'`„“‘«»](?P<quoted>[^\"'`“”’«»\n]{1,200}+)[\"'`“”’«»]|(?P<plain>[^\s\"'`]{1,200}+))"
)
_REVERSED = (
    r"(?i)(?<!\S)(\S{6,64}+) (?:is|ist) (?:my|our|the|mein|unser|das) (?:[\w-]{1,20} )?"
    r"[\w-]{0,20}?(?:password|passwort|kennwort)(?=[.,!]|$| for | für )"
)
_DIGITS = r"[\"'`„]?(?P<value>\d{4,8}|\d{2,4}(?: \d{2,4}){1,2})(?![\w-]|[.,:/]\d)"
_CODE = r"(?=[a-z -]{0,20}\d)(?:[a-z0-9]{4,8}(?:-[a-z0-9]{4,8})++|[a-z0-9]{8,}+|\d{4}(?: \d{4})++)"
_BETWEEN = r"(?:[\s,;\"'`*\[-]|and|und|\d\d?\.)"
_CODES = rf"{_BETWEEN}{{0,9}}(?P<value>{_CODE}(?:{_BETWEEN}{{1,9}}{_CODE})*+)"
_WORDS = r"\s{0,3}[\"'`]?(?P<value>(?-i:[a-z]{3,8}(?: [a-z]{3,8}){11,23}))\b"

# What people say about a password, and what code assigns in place of one.
_REMARKS = frozenset(
    """
    none null nil true false yes str string text int bool bytes any char varchar undefined empty
    blank password passwd pass passwort kennwort secret token value input prompt hash same
    wrong right correct incorrect invalid valid weak strong long short safe unsafe secure insecure
    good fine okay easy hard simple complex unique random unknown known lost gone stolen forgotten
    hidden written kept sent reset here there elsewhere private public optional mandatory necessary
    important different similar identical temporary permanent default ready fresh mine yours ours
    what this that enough better worse best plaintext case-sensitive confidential obsolete stale
    unset todo tomorrow today soon never always again down broken missing present absent visible
    1password bitwarden keepass keepassxc lastpass dashlane vault keychain vaultwarden
    bcrypt scrypt argon2 argon2i argon2id pbkdf2 sha256 sha512 sha-256 sha-512 aes-256 aes256
    base64 utf-8 oauth2 fido2 wpa2 wpa3 ed25519
    falsch leer geheim sicher unsicher schwach stark lang kurz einfach schwer komplex bekannt
    unbekannt hier dort gleich anders dasselbe korrekt privat okay nein keins keines egal aktuell
    kompliziert kaputt futsch weg schlecht vertraulich
    """.split()
)
_INFLECTED = (
    r".*(?:ed|ing|ly|ble|ive|less|ous|ful|lich|ig|bar|isch|iert|los)"
    r"|(?:ab|an|auf|aus|ein|zurück|un)?(?:ge|ver|er|be|hinter).*(?:t|en)"
)
_MEASURE = r"\d{1,3}[+%]?(?:-\d{1,3})?(?:-?[^\W\d]+)?|\d{1,4}[./-]\d\d?[./-]\d{1,4}|(?:19|20)\d\d"
_TICKET_OR_ADDRESS = r"[A-Z]{2,10}-\d{1,5}|#\d+|v\d[\d.]*|[\w.-]+@[\w-]+\.[a-z.]+"


def find(text: str) -> list[Span]:
    low = text.lower()
    spans: list[Span] = []
    key = "key" in low or "schlüssel" in low
    if "pass" in low or "pw" in low or "kennwort" in low or key:
        spans += _values(text, _PASSWORD, "password")
        if " is" in low:
            found = compiled(_REVERSED).finditer(text)
            spans += [(*f.span(1), "password") for f in found if _is_odd(f[1].strip("\"'`"))]
    if key or "token" in low or "secret" in low:
        spans += _values(text, _KEY, "key or token")
    code = "code" in low
    # "pin" is mostly part of a word such as "shopping".
    pin = "pin" in low and "pin" in low.replace("ping", "")
    if pin or code or "puk" in low or "geheim" in low:
        spans += _matches(text, f"(?:{_PIN}){_LINK}{_DIGITS}", "PIN")
    if code or key:
        spans += _matches(text, f"(?:{_RECOVERY})(?:{_LINK}|\n){_CODES}", "recovery code")
    if "phrase" in low:
        spans += _matches(text, rf"{_SEED}{_OF_WHAT}(?::| {_VERB}| ?=){_WORDS}", "recovery phrase")
    return spans


def _matches(text: str, pattern: str, kind: str) -> Iterator[Span]:
    for found in compiled(pattern, re.IGNORECASE).finditer(text):
        value, linked = found["value"], found.groupdict()
        stated = linked.get("sign") or linked.get("verb")
        year = not stated and compiled(r"(?:19|20)\d\d").fullmatch(value)
        if not (year or is_placeholder(value)):
            yield *found.span("value"), kind


def _values(text: str, label: str, kind: str) -> Iterator[Span]:
    end = 0
    for found in compiled(f"(?:{label}){_LINK}{_VALUE}", re.IGNORECASE).finditer(text):
        if found.start() < end:
            continue
        group = "quoted" if found["quoted"] else "plain"
        value = found["quoted"] or found["plain"].rstrip(".,;:)]}?")
        if len(value) < 4 or stands_in(value):
            continue
        if _is_password(found, value) if kind == "password" else _is_key(found, value):
            start = found.start(group)
            end = start + len(value)
            if len(found[group]) == 200 and (rest := compiled(r"\S*").match(text, end)):
                end = rest.end()
            yield start, end, kind


def _is_password(found: re.Match[str], value: str) -> bool:
    word = value.rstrip("!").lower()
    if word in _REMARKS:
        return False
    stated = found["sign"] or found["verb"]
    if not stated:
        return len(value) >= 6 and _is_odd(value)
    if found["quoted"]:
        # A sentence in quotes after a colon is a message in a translation file.
        return not (" " in value and compiled("passw|kennw").search(word))
    if found[0].endswith("=") or _is_odd(value):
        return True
    if compiled(f"{_INFLECTED}|{_MEASURE}").fullmatch(word) or not word.replace("-", "").isalpha():
        return False
    # A plain word counts only if it ends the statement: "is sunshine", but not "is kept at home".
    after = found.start("plain") + len(value)
    ends = compiled(r"[.!]?[ \t]{0,9}(?:[\r\n]|\Z)|[.!] ").match(found.string, after)
    return bool(ends) and len(word) >= 6 and found["sign"] in (None, ":")


def _is_odd(value: str) -> bool:
    """Whether it is no word, number with a unit, date or the like."""
    if value.lower() in _REMARKS or stands_in(value):
        return False
    if compiled(f"{_MEASURE}|{_TICKET_OR_ADDRESS}").fullmatch(value):
        return False
    return bool(compiled(r"\d|\w[!@#$%^&*+=?]+\w").search(value))


def _is_key(found: re.Match[str], value: str) -> bool:
    if not compiled(r"[!-~]+").fullmatch(value) or compiled(_TICKET_OR_ADDRESS).fullmatch(value):
        return False
    if not (found["sign"] or found["verb"]):
        # Without "is" or a sign, a digest after the word "token" is more likely an id.
        return len(value) >= 24 and not (is_name(value) or value.islower() or not _is_odd(value))
    if found["sign"] == "=" and len(value) >= 8 and _is_odd(value) and not value.isdigit():
        return len(value) >= 16 or value.isalnum() or not is_name(value)
    return len(value) >= 12 and not is_name(value) and (_is_odd(value) or len(value) >= 20)
