"""Secrets that their place gives away: in a URL, a header, a command, markup or a table."""

from collections.abc import Callable, Iterator

from merkwerk.guard.labelled import KEY, PASSWORD
from merkwerk.guard.patterns import Span, compiled, worded
from merkwerk.guard.values import is_literal, is_random, is_strong

_ARGUMENT = r"(?P<q>[\"'])?(?P<value>(?(q)[^\"'\n]{4,200}|(?!-|\d+:\d)[^\s\"'`]{4,200}(?<![.,;)])))"
_LATER = r"\b(?:[^\n|;&.,]|\.(?! )|(?<=\\)\n){0,200}?(?<= )"
# Programs, and what comes right before the password among their arguments.
_COMMANDS = {
    r"mysql\w{0,6}|mariadb(?:-\w{1,6})?|7z|unrar": "-p",
    r"mongo\w{0,7}|(?:docker|podman|az|oc|cf|registry) login": "-p ?",
    r"sshpass": "(?<=sshpass )-p ?",
    r"sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub|ipmitool": "-P ?",
    r"redis-cli|valkey-cli": "-a ",
    r"ldap[a-z]{3,6}": "-w ",
    r"openssl": "-pass(?:in|out)? pass:",
    r"keytool|jarsigner": "-(?:store|key)pass ",
    r"htpasswd": r"-\w{0,4}b\w{0,4} (?:[^\s-]\S{0,80} ){2}",
    r"curl|smbclient": r"(?:-[uU] ?|--user[ =])[\"']?(?P<user>[^\s:%\"']{1,80}+)[:%]",
}
_PROGRAMS = "|".join(_COMMANDS)

_TEXT = r"(?P<value>[^\s<\"']{4,200}+)"
_LONG = r"(?P<value>[\w%+/.~-]{20,}+)"
_URL = r"(?P<label>://)(?P<user>[^\s:/@]{0,200}+):(?P<value>[^\s/]{4,200})@[\w\[]"
_URL_KEY = r"(?P<label>://)(?P<value>[\w-]{20,200}+)(?::x-oauth-basic|:)?@(?![\w.]{0,40}sentry)"
_DSN = r"(?<![^\s\"'`=(])(?!mailto)[\w.-]{1,40}+(?P<label>:)(?P<value>[^\s/:@]{8,80}+)@[a-z]"
_ADMIN = r"\b(?P<label>admin|administrator|root) / (?P<value>[^\s\"'`]{8,200})(?<![.,;)])"
_QUERY = rf"[?&;](?P<label>(?:x-\w{{3,4}}-)?sig(?:nature)?|key|code|auth)={_LONG}"
_COOKIE = rf"(?P<label>sessionid|sessid|_session|connect\.sid|(?<=cookie: )session)={_LONG}"
_HEADER = (
    r"\b(?P<label>bearer|authorization[\"']?[:=] {0,3}[\"']?(?:basic|token|bot|apikey)?)"
    r"[ \t]{1,9}(?P<value>(?a:[\w.~+/=-]{12,}))"
)
_SQL = rf"(?P<label>identified) (?:with \w+ )?by (?=[\"']){_ARGUMENT}"
# Prose says "is identified by 'email'" too, so a plain word counts only in capitals or after the
# name of an account.
_SURELY_SQL = (
    r"(?:(?-i:(?=IDENTIFIED))|(?:@|\b(?:create|alter) user (?:if (?:not )?exists )?"
    rf"|\bgrant [^;\n]{{1,200}} to )\S{{1,80}}+\s{{1,20}}+){_SQL}"
)
_PIPED = (
    rf"\becho (?:-n )?[\"']?(?:\w{{1,32}}:)?{_TEXT}[\"']? ?\|[^\n|]{{0,80}}?"
    r"(?P<label>chpasswd|sudo -S|--password-stdin)"
)
_ELEMENT = rf">\s{{0,40}}(?:<!\[CDATA\[)?{_TEXT}\s{{0,40}}</"
_ENTRY = rf"[\"']?,?\s{{1,40}}[\"']?value[\"']?(?:=|: ?)[\"']?{_TEXT}"
_SECTION = r"[*:]{0,3}[ \t]{0,9}(?:\r?\n){1,2}`?(?P<value>[^\s`]{6,200}+)`?[ \t]{0,9}(?![^\r\n])"
_Place = tuple[str, str, Callable[[str], bool]]
# By a text that must be present: the kind, the pattern, and what its value must be like.
_PLACES: dict[str, list[_Place]] = {
    "@": [
        ("password in a URL", _URL, is_literal),
        ("key in a URL", _URL_KEY, is_random),
        ("password", _DSN, is_strong),
    ],
    "=": [("key in a URL", _QUERY, is_random), ("session cookie", _COOKIE, is_random)],
    " / ": [("password", _ADMIN, is_strong)],
    "bearer": [("bearer token", _HEADER, is_random)],
    "authorization": [("bearer token", _HEADER, is_random)],
    "identified ": [("password", _SURELY_SQL, is_literal), ("password", _SQL, is_strong)],
    "# ": [("password", rf"# (?:[\w-]{{1,20}}[ -])?(?P<label>{PASSWORD}){_SECTION}", is_strong)],
    "echo ": [("password", _PIPED, is_literal)],
    **{
        cue: [
            ("password", f"(?P<label>{PASSWORD}){rest}", is_literal),
            ("key or token", f"(?P<label>{KEY}){rest}", is_random),
        ]
        for cue, rest in (("</", _ELEMENT), ("value", _ENTRY))
    },
}
HEADING_CUES = ("pass", "pw", "kennwort", "key", "ssel", "token", "secret", "pin")
CUES = (*_PLACES, " -", *HEADING_CUES)
_HEADING = rf"[\w -]{{0,20}}?(?:(?P<password>{PASSWORD})|{KEY}|\bkey|(?P<pin>\bpin))s?:?"


def find(text: str, low: str) -> Iterator[Span]:
    places = [place for cue in _PLACES if cue in low for place in _PLACES[cue]]
    if " -" in text and compiled(_PROGRAMS).search(text):
        places += [
            ("password", rf"\b(?-i:(?P<label>{program}){_LATER}{flag}){_ARGUMENT}", is_literal)
            for program, flag in _COMMANDS.items()
        ]
    for kind, pattern, counts in places:
        for found in worded(pattern).finditer(text):
            value = found["value"]
            is_user = value == found.groupdict().get("user") and not is_random(value)
            if counts(value) and not is_user:
                yield Span(*found.span("value"), kind, found["label"])


def find_in_tables(text: str) -> Iterator[Span]:
    """Cells under or beside a heading that names a secret, in Markdown, CSV or TSV."""
    columns: dict[int, tuple[str, str]] = {}
    separator, width = "", 0
    for line in compiled(r"[^\r\n]+|\n(?=\r?\n)").finditer(text):
        row_separator = next((s for s in "|\t;," if s in line[0]), "\n")
        cells = line[0].split(row_separator)
        if first := row_separator != separator or (separator != "|" and len(cells) != width):
            columns, separator, width = {}, row_separator, len(cells)
        start = line.start()
        headings: dict[int, tuple[str, str]] = {}
        for number, cell in enumerate(cells):
            value = cell.strip(" `\"'").removeprefix("**").removesuffix("**")
            beside = headings.get(number - 1) if separator == "|" else None
            if (heading := columns.get(number) or beside) and _fills(heading[0], value):
                at = start + cell.find(value)
                yield Span(at, at + len(value), *heading)
            elif len(value) <= 40 and (found := worded(_HEADING).fullmatch(value)):
                kind = "password" if found["password"] else "PIN" if found["pin"] else "key"
                headings[number] = kind, value
            start += len(cell) + 1
        # A line of code that ends in a comma is no row of headings.
        if first and len(cells) > 1 and (separator == "|" or all(map(str.strip, cells))):
            columns = headings


def _fills(kind: str, value: str) -> bool:
    if " " in value or len(value) > 500:
        return False
    if kind == "PIN":
        return value.isdigit() and 4 <= len(value) <= 8
    if kind == "password":
        return is_strong(value)
    return len(value) >= 16 and is_random(value)
