"""Secrets that the words around them give away: assignments, and English and German sentences."""

import re
from collections.abc import Callable, Iterator

from merkwerk.guard import values
from merkwerk.guard.patterns import Span, compiled, follows, worded

PASSWORD = (
    r"(?<!\b1)pass(?:word|wort|wd|phrase|code)|kennwort|(?<![a-z])pwd?"
    r"|(?:wi-?fi|wlan|wpa2?)[ -]?(?:key|schlüssel)"
)
KEY = (
    r"(?:api|access|secret|private|auth|signing|encryption|master|licen[cs]e)[ _-]?key"
    r"|secret(?:_key_base)?|token|(?:api-|zugangs|lizenz)schlüssel"
)
# These also label much that is no secret, so their value must say more.
_PASS = r"(?<![a-z])pass"
_ANY_KEY = r"key(?:-data)?|schlüssel|(?<![a-z])(?:auth|salt|credentials?)|(?:totp|2fa|mfa) seed"
_OPEN_KEY = (
    r"(?:pub|public|publishable|site|host|ssh|gpg|pgp|cache|primary|foreign|sort|partition|object"
    r"|s3|row|idempotency|dedup|lookup|issue|project|routing|primär|fremd|öffentliche\w?)[ _-]?"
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
_LOGIN = (
    r"log(?:ged)?[ -]?in|sign[ -]in|credentials?|creds|zugang(?:sdaten)?|anmeld(?:ung|en)"
    r"|(?:anmelde|login-?)daten|einloggen"
)

_OF_WHAT = (
    r"(?P<of> \([^()\n]{1,40}\)"
    r"| (?:for|of|to|on|at|in|für|fürs|von|vom|zum|zur|zu|des|der|im|am|bei|beim|mein\w{0,2})"
    r"(?: [^\s:=]{1,40}+(?<![.!?,;])){1,6}?|_prod|_production|_staging)??"
)
_VERB = (
    r"(?:is|are|was|ist|sind|war|lautet|lauten|lautete|heißt)"
    r"(?: (?:now|still|currently|just|set to|changed to|jetzt|nun|übrigens|aktuell))?:?"
)
_LINK = (
    rf"(?:{_OF_WHAT}(?:\\?[\"'*`\]]{{0,2}}[ \t]{{0,20}}"
    r"(?P<sign>:=|=>|=(?!=)|::(?= )|:(?!//|:[a-z]+_))"
    rf"(?:\*\*)?[ \t]{{0,20}}| (?P<verb>{_VERB})\s{{1,3}}| (?:to|auf|->|[-–—→]) "
    r"|:\r?\n[ \t]{0,20})"
    r"|[\"'], ?(?=[\"'])| )"
)
# Looking ahead consumes nothing, so a harmless value cannot hide a label inside it.
_VALUE = (
    r"(?=\\?[\"'`„“‘«»](?P<quoted>[^\"'`“”’«»\n]{1,200}+)[\"'`“”’«»]|(?P<plain>[^\s\"'`]{1,200}+))"
)
_PAIR = (
    rf"{_OF_WHAT}(?:\*{{0,2}} ?[:=]\*{{0,2}}| {_VERB}| with| using| as| mit| als)?\s{{1,3}}[\"'`]?"
    r"(?:(?:user|benutzer) )?[\w.@+-]{1,60}+[\"'`]?(?: ?/ ?|:| \| | (?:with|mit) )"
    r"[\"'`]?(?!\d{1,8}\b)(?P<value>[^\s\"'`<>]{6,200})(?<![.,;)])"
)
_REVERSED = (
    r"(?<!\S)(?P<value>\S{6,64}+) (?:(?:is|ist) (?:my|our|the|mein|unser|das)|as (?:the|my)|als) "
    r"(?:[\w-]{1,20} )?[\w-]{0,20}?(?P<label>password|passwort|kennwort)(?=[.,!]|$| for | für )"
)
_DIGITS = r"[\"'`„]?(?P<value>\d{4,8}|\d{2,4}(?: \d{2,4}){1,2})(?![\w-]|[.,:/]\d)"
_CODE = r"(?=[a-z -]{0,20}\d)(?:[a-z0-9]{4,8}(?:-[a-z0-9]{4,8})++|[a-z0-9]{8,}+|\d{4}(?: \d{4})++)"
_BETWEEN = r"(?:[\s,;\"'`*\[-]|and|und|\d\d?\.)"
_CODES = rf"{_BETWEEN}{{0,9}}(?P<value>{_CODE}(?:{_BETWEEN}{{1,9}}{_CODE})*+)"
_WORDS = r"\s{0,3}[\"'`]?(?P<value>(?-i:[a-z]{3,8}(?: [a-z]{3,8}){11,23}))\b"

# The sentence is about passwords in general, about a property of one, or names an action.
_IN_GENERAL = (
    r"\b(?:an?|any|each|every|no|ein|eine[sm]|jedes|kein|change|reset|forgot|enter|confirm|show"
    r"|(?:length|size|format|policy|rules?|type|field|hash|\w*länge) (?:of|for|für)(?: \w+)?) "
)
_ONE_OF_A_KIND = r"(?:^|[.!?:,\n] ?|\b(?:the|das|this|dieses|default) )"
_ABSTRACT = r".*(?:ic|al|ary|ory|[ae]nt|ate|ct|ion|ity|ness|ung|[hk]eit|feld|sache|pflicht|ell|iv)"
_USER_NAME = r"(?:user|username|benutzer|_db)[\"']?(?: ?[=:] ?| is | ist | )[\"']?([\w-]+)"
_POSTAL = (
    r"\b(?:office|address|postal|post|area|city|district|delivery|shipping|india|adresse|büro"
    r"|indien)\b|\d \((?-i:[A-Z][a-z])|(?:for|of|in) (?-i:[A-Z][a-z]+) is"
)
_LOCKED = r"card|bank|phone|sim\b|door|lock|safe|alarm|gate|karte|handy|tür|tresor"

# `find` and `find_pairs` find nothing in a text without any of these.
CUES = (
    *("key", "ssel", "pass", "pw", "kennwort", "token", "secret", "code", "pin", "puk", "geheim"),
    *("phrase", "log", "cred", "sign in", "zugang", "anmeld"),
)


def find(text: str, low: str) -> list[Span]:
    spans: list[Span] = []
    key = "key" in low or "ssel" in low
    if key or "pass" in low or "pw" in low or "kennwort" in low:
        spans += _passwords(text, low)
    if key or "token" in low or "secret" in low:
        spans += _values(text, KEY, "key or token", _is_key)
    code = "code" in low
    # "pin" is mostly part of a word such as "shopping".
    pin = "pin" in low and "pin" in low.replace("ping", "")
    if (code or key or pin or "puk" in low or "geheim" in low) and compiled(r"\d").search(low):
        if compiled("code|pin|puk|geheim").search(low):
            spans += _matches(text, f"(?P<label>{_PIN}){_LINK}{_DIGITS}", "PIN", _is_pin)
        if code or key:
            pattern = f"(?P<label>{_RECOVERY})(?:{_LINK}|\n){_CODES}"
            spans += _matches(text, pattern, "recovery code")
    if "phrase" in low:
        pattern = rf"(?P<label>{_SEED}){_OF_WHAT}(?::| {_VERB}| ?=){_WORDS}"
        spans += _matches(text, pattern, "recovery phrase")
    if "log" in low and compiled("log(?:ged)?[ -]?in|loggen").search(low):
        spans += _matches(text, f"(?P<label>{_LOGIN}){_PAIR}", "password", _is_strong)
    return spans


def find_pairs(text: str, low: str) -> list[Span]:
    """A user and a password, joined by a sign."""
    if "cred" in low or "sign in" in low or "zugang" in low or "anmeld" in low:
        return list(_matches(text, f"(?P<label>{_LOGIN}){_PAIR}", "password", _is_strong))
    return []


def find_long(text: str, low: str) -> Iterator[Span]:
    """Keys whose label alone says little. Only a text with a long run can hold one."""
    if any(map(low.__contains__, ("key", "ssel", "auth", "salt", "cred", "seed"))):
        yield from _values(text, _ANY_KEY, "key or token", _is_any_key)


def _passwords(text: str, low: str) -> Iterator[Span]:
    if compiled("pass[wpc]|pw|kennwort|wi-?fi|wlan|wpa").search(low):
        yield from _values(text, PASSWORD, "password", _is_password)
        if " is" in low or " as " in low or " als " in low:
            yield from _matches(text, _REVERSED, "password", _is_strong)
    if compiled(r"pass\b").search(low):
        yield from _values(text, _PASS, "password", _is_pass)


def _matches(
    text: str, pattern: str, kind: str, counts: Callable[[re.Match[str]], bool] = bool
) -> Iterator[Span]:
    for found in worded(pattern).finditer(text):
        if counts(found) and not values.is_placeholder(found["value"]):
            yield Span(*found.span("value"), kind, found["label"])


def _values(
    text: str, label: str, kind: str, counts: Callable[[re.Match[str], str], bool]
) -> Iterator[Span]:
    end = 0
    for found in worded(f"(?P<label>{label}){_LINK}{_VALUE}").finditer(text):
        if found.start() < end:
            continue
        group = "quoted" if found["quoted"] else "plain"
        value = found[group].rstrip("\\" if found["quoted"] else ".,;:)]}?\\")
        # In a connection string or a query, the next setting follows at once.
        head = compiled(r"[;&][A-Za-z_ ]{3,}(?:=|$)").split(value)[0]
        if len(value) < 4 or not values.is_literal(head) or values.stands_in(head):
            continue
        if counts(found, value):
            start = found.start(group)
            end = start + len(value)
            if len(found[group]) == 200 and (rest := compiled(r"\S*").match(text, end)):
                end = rest.end()
            at = found.start()
            name = compiled(r"(?<!\S)[A-Z_]+\Z").search(text, max(0, at - 30), at)
            yield Span(start, end, kind, (name[0] if name else "") + found["label"])


def _after(pattern: str, found: re.Match[str]) -> bool:
    """Whether the label comes right after these words."""
    return follows(pattern, found.string, found.start())


def _is_password(found: re.Match[str], value: str) -> bool:
    text = found.string
    if not (found["sign"] or found["verb"]):
        in_sql = found["quoted"] and _after(r"\b(?:with|login|encrypted) ", found)
        return bool(in_sql) or values.is_strong(value)
    if found["quoted"] and " " in value:
        # A message, a command or a route is no passphrase.
        if worded(r"passw|kennw|(?:^| )[-/<$]|[.:?]$|[{%]").search(value):
            return False
        return not (text.endswith(": `", 0, found.start("quoted")) or _after(_IN_GENERAL, found))
    if values.is_odd(value):
        return True
    around = text[max(0, found.start() - 150) : found.end() + 150]
    if value in worded(_USER_NAME).findall(around):
        return False
    if found[0].endswith("=") or (found["quoted"] and found["sign"] not in (None, ":")):
        return True
    if _after(_IN_GENERAL, found):
        return False
    return bool(found["quoted"]) or _is_word_password(found, value.rstrip("!"))


def _is_word_password(found: re.Match[str], word: str) -> bool:
    """A plain word counts only if it ends the statement: "is sunshine", not "is kept at home"."""
    after = found.start("plain") + len(word)
    if not compiled(r"[.!]?[ \t]{0,9}(?:[\r\n]|\Z)|[.!] ").match(found.string, after):
        return False
    if len(word) < 6 or not word.replace("-", "").isalpha():
        return False
    # In code, a word that is assigned is a variable. In a settings file the label starts the line.
    if found["sign"] not in (None, ":") and not _after(r"(?:^|\n)\w*", found):
        return False
    if (found["verb"] or "").startswith("laute"):
        return True
    # Of nobody's password in particular, an abstract word is more likely a remark.
    unowned = found["verb"] and not found["of"] and _after(_ONE_OF_A_KIND, found)
    return not (values.is_inflected(word) or (unowned and worded(_ABSTRACT).fullmatch(word)))


def _is_pass(found: re.Match[str], value: str) -> bool:
    if _after(r"(?:db|sql|pg|smtp|mail|ftp|redis|admin|root|user|auth)_", found):
        return _is_password(found, value)
    if found["sign"] == "=" and found["label"].isupper() and value.isalpha():
        return not values.is_inflected(value)
    after_user = _after(r"user(?:name)?:? \S+ (?:[/,] )?", found)
    if found.string.endswith("_", 0, found.start()) and values.is_name(value):
        return found["label"].isupper() and values.is_strong(value)
    return bool(found["sign"] or after_user) and values.is_strong(value)


def _is_strong(found: re.Match[str]) -> bool:
    return values.is_strong(found["value"].strip("\"'`"))


def _is_key(found: re.Match[str], value: str) -> bool:
    if not (found["sign"] or found["verb"]):
        # After the bare word "token", a digest is more likely an id.
        purpose = r"--|(?:owner|api|access|auth|bot|admin|refresh|zugangs)[ -]?"
        named = found["label"].lower() != "token" or _after(purpose, found)
        return len(value) >= 20 and values.is_random(value) and (named or not value.islower())
    if found["sign"] == "=" and len(value) >= 8 and values.is_strong(value):
        return value.isascii() and " " not in value
    return values.is_random(value)


def _is_any_key(found: re.Match[str], value: str) -> bool:
    if len(value) < 16 or _after(_OPEN_KEY, found):
        return False
    # A lone "key" with a digest or a UUID is an entry of some table, and so is a file's name.
    lone = not _after(r"\w[ _-]?", found) and found["label"].lower() == "key"
    if compiled(r"[0-9a-f-]+" if lone else r".*\.[a-z]{2,4}").fullmatch(value):
        return False
    key_like = compiled(r"(?:base64:)?[\w+/.~-]+=*").fullmatch(value)
    is_assigned = found["sign"] or found["verb"]
    return bool(key_like and (is_assigned or len(value) >= 32)) and values.is_random(value)


def _is_pin(found: re.Match[str]) -> bool:
    text, value, label = found.string, found["value"], found["label"]
    if not (found["sign"] or found["verb"]):
        is_verb = label in ("pin", "Pin") and not _after(r"(?:my|our|card|sim|meine) ", found)
        if is_verb or compiled(r"(?:19|20)\d\d").fullmatch(value):
            return False
    # India's postcodes are called PIN codes and have six digits.
    if worded(r"pin[ -]?code").fullmatch(label) and len(value.replace(" ", "")) == 6:
        around = text[max(0, found.start() - 60) : found.end() + 40]
        return not worded(_POSTAL).search(around) or bool(worded(_LOCKED).search(around))
    return True
