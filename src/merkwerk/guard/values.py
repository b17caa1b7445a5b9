"""Telling a secret value from a placeholder, a default, a name or a remark."""

from merkwerk.guard.patterns import compiled, worded

_PLACEHOLDER = (
    r"(?i)x{5}|^x+$|\*{3}|•{3}|\.{3}|…|example|placeholder|redacted|change[_-]?(?:me|it|this)"
    r"|replace[_-]?me|(?<![a-z])(?:your|dein|ihr|insert)[_-]|[_-]here$|^0{12,}$"
)
_REFERENCE = (
    r"[<{\[(](?:[\w .:/|$<{\[(-]*+(?:[>}\])]|$)|[%#?])|\$[{(]"
    r"|\$(?:env:)?(?:[A-Z_][A-Z0-9_]*|[a-z_]+|\d)(?![\w!@#$%])|%\w+%|%[(s]|#\{|--[a-z-]+(?:=|$)"
    r"|[a-z][a-z0-9+]*://|(?:~|\.{1,2})/|/(?:[a-z.]+|Users)(?:/|$)|[A-Z]:\\|(?:env|vault|file|arn):"
    r"|[A-Za-z_][A-Za-z_.:]*(?:\d\d[a-z_]*)?[(\[][\w.,=(\[-]*+(?:[)\]]|$)"
    r"|[A-Za-z_]{2,}(?:\.[A-Za-z_]\w+)+$|[A-Z][A-Z0-9]*(?:_[A-Z][A-Z0-9]*)+$"
)
_SNAKE_CASE = r"[a-z]+(?:_[a-z]+)+"
# What images ship with and tutorials use. Everybody knows these, so they protect nothing.
_DEFAULT = (
    r"(?:(?:postgres(?:ql)?|pg|mysql|mariadb|mongo(?:db)?|redis|rabbit(?:mq)?|minio|elastic|neo4j"
    r"|grafana|keycloak|airflow|oracle|cassandra|clickhouse|wordpress|vagrant|docker|ubuntu|sonar"
    r"|bitnami|raspberry|guest|gast|root|admin|user(?:name)?|default|test(?:ing)?|dev|development|local"
    r"|demo|dummy|fake|sample|app|db|my|mein|your|some|the|new|old|foo|bar|baz|secret|geheim"
    r"|pass(?:word|wort|wd|phrase)?|kennwort|pwd?|token|api|access|key)[_-]?){1,4}"
)
_TERM = (
    r"base(?:32|58|64)(?:url)?|sha-?\d{1,3}|md5|(?:aes|rsa|utf|pkcs|iso|rfc)[#-]?\d{1,4}|utf8mb4"
    r"|[ehpr]s(?:256|384|512)|argon2(?:id?|d)?|pbkdf2|[bs]crypt|(?:ed|x|curve)25519|x\.?509"
    r"|(?:oauth|fido|wpa|ipv|tls|http|uuid|ntlm|u?int)v?\d{1,2}|2fa|k8s|s3|ec2|1password|auth0"
)
_WORD = (
    rf"[A-Z]?[a-z]+\d{{0,4}}|[A-Z]+\d{{0,4}}|\d{{1,8}}|\d[a-zA-Z]{{1,2}}|[a-z]\d\d?[a-z]|{_TERM}"
)
_CAMEL_CASE = (
    r"(?:[A-Z]?[a-z]{2,14}|[A-Z]{2,4}|OAuth2)(?:[A-Z][a-z]{2,14})+(?:Id|ID|URL|V\d|\d\d?)?"
)
# What people say about a password, and what code assigns in place of one.
_REMARKS = frozenset(
    """
    none null nil true false yes str string text int bool bytes any char varchar undefined empty
    blank value input prompt hash same boolean object buffer callback function number integer
    wrong right correct incorrect invalid valid weak strong long short safe unsafe secure insecure
    good fine okay easy hard simple complex unique random unknown known lost gone stolen forgotten
    hidden written kept sent reset here there elsewhere private public optional mandatory necessary
    important different similar identical temporary permanent ready fresh mine yours ours
    what this that enough better worse best plaintext cleartext confidential obsolete stale
    unset todo tomorrow today soon never always again down broken missing present absent visible
    lowercase uppercase numeric alphanumeric ascii unicode binary opaque static dynamic overdue
    eight twelve fourteen sixteen twenty thirty only free safe proof specific based
    compliant compatible alphabetic
    bitwarden keepass keepassxc lastpass dashlane vault keychain keyring vaultwarden
    falsch leer sicher unsicher schwach stark lang kurz einfach schwer komplex bekannt
    unbekannt hier dort gleich anders dasselbe korrekt privat okay nein keins keines egal aktuell
    kaputt futsch weg schlecht pflicht standard klartext vorhanden notwendig temporär
    """.split()
)
_INFLECTED = (
    r".*(?:ed|ing|ly|ble|ive|less|ous|ful|lich|ig|bar|isch|iert|los)"
    r"|(?:ab|an|auf|aus|ein|vor|zurück|un)?(?:ge|ver|er|be|hinter).*(?:t|en)"
)
_MEASURE = r"\d{1,3}[+%]?(?:-\d{1,3})?(?:-?[^\W\d]+)?|\d{1,4}[./-]\d\d?[./-]\d{1,4}|(?:19|20)\d\d"
_TICKET_OR_ADDRESS = r"[A-Z]{2,10}-\d{1,5}|#\d+|v\d[\d.]*|\d+(?:\.\d+)+|[\w.-]+@[\w-]+\.[a-z.]+"


def is_placeholder(value: str) -> bool:
    return bool(compiled(_PLACEHOLDER).search(value))


def stands_in(value: str) -> bool:
    """Whether it only says where the secret is: a variable, a call, a path or a placeholder."""
    return bool(compiled(f"{_REFERENCE}|{_SNAKE_CASE}$").match(value)) or is_placeholder(value)


def is_literal(value: str) -> bool:
    """Whether it is a secret, given that it stands where only a password can."""
    if is_remark(value) or worded(_DEFAULT).fullmatch(value):
        return False
    return not (compiled(_REFERENCE).match(value) or is_placeholder(value))


def is_remark(value: str) -> bool:
    """Whether it describes a secret, like "weak", "argon2id" or "base64-encoded"."""
    if len(value) > 60:
        return False
    *first, last = worded(rf"(?<![^\W_])(?:{_TERM})(?![^\W_])").sub("\0", value.lower()).split("-")
    qualifier = compiled(r"\d{1,3}[a-z]?|[\0/+\u0308]*+(?:[^\W\d]+[\0/+\u0308]*+)*+")
    if not all(map(qualifier.fullmatch, first)):
        return False
    if "\0" in "".join(first) + last:
        return bool(compiled(r"(?:[^\W\d]|[\0/+\u0308])+").fullmatch(last))
    return last.rstrip("!") in _REMARKS or (0 < len(first) < 3 and is_inflected(last))


def is_inflected(word: str) -> bool:
    """Whether it looks like a participle or an adjective."""
    return word.isalpha() and bool(compiled(_INFLECTED).fullmatch(word.lower()))


def is_odd(value: str) -> bool:
    """Whether it is no word, remark, number with a unit, date or the like."""
    if not compiled(r"\d|\w[!@#$%^&*+=?]+\w").search(value) or is_remark(value) or stands_in(value):
        return False
    return not compiled(f"{_MEASURE}|{_TICKET_OR_ADDRESS}").fullmatch(value)


def is_strong(value: str) -> bool:
    """Whether it looks like a password even where something else could stand."""
    if len(value) < 6 or not is_odd(value):
        return False
    return not (compiled("[-_./=]").search(value) and is_name(value))


def is_random(value: str) -> bool:
    """Whether it looks like a generated key."""
    if len(value) < 12 or not compiled(r"[!-~]+").fullmatch(value) or is_name(value):
        return False
    plain = stands_in(value) or is_remark(value) or "@" in value
    return is_odd(value) or (len(value) >= 16 and not plain)


def is_name(value: str) -> bool:
    """Whether it is made of words, like a branch, a variable or a setting."""
    parts = compiled(r"[-_./=:;,|<>{}\[\]()*\\]+").split(value)
    longest = 24 if len(parts) > 2 else 14
    return all(
        (len(part) <= longest and compiled(_WORD).fullmatch(part))
        or compiled(_CAMEL_CASE).fullmatch(part)
        for part in parts
        if part
    )
