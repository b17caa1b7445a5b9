"""Telling a secret value from a placeholder, a name or a word."""

from merkwerk.guard.patterns import compiled

_PLACEHOLDER = (
    r"(?i)x{5}|^x+$|\*{3}|•{3}|\.{3}|…|example|placeholder|redacted|change[_-]?me|replace[_-]?me"
    r"|(?<![a-z])(?:your|dein|ihr|insert)[_-]|[_-]here$|^0{12,}$"
)
_REFERENCE = (
    r"[<{\[(]|\$[{(]|\$(?:env:)?(?:[A-Z_][A-Z0-9_]*|[a-z_]+)(?![\w!@#$%])|%\w+%|%[(s]|#\{"
    r"|[a-z][a-z0-9+]*://|(?:~|\.{1,2})/|/[a-z.]+/|[A-Z]:\\|(?:env|vault|file|arn):"
    r"|[A-Za-z_][A-Za-z_.:]*(?:\d\d[a-z_]*)?[(\[]|[A-Za-z_]{2,}(?:\.[A-Za-z_]\w+)+$"
    r"|[A-Z][A-Z0-9]*(?:_[A-Z][A-Z0-9]*)+$|[a-z]+(?:_[a-z]+)+$"
)
_WORD = r"[A-Z]?[a-z]+\d{0,4}|[A-Z]+\d{0,4}|\d{1,8}|\d[a-zA-Z]{1,2}|[a-z]\d{1,2}[a-z]"
_CAMEL_CASE = r"[A-Z]?[a-z]{2,14}(?:[A-Z][a-z]{2,14})+"


def is_placeholder(value: str) -> bool:
    return bool(compiled(_PLACEHOLDER).search(value))


def stands_in(value: str) -> bool:
    """Whether it only says where the secret is: a variable, a call, a path or a placeholder."""
    return bool(compiled(_REFERENCE).match(value)) or is_placeholder(value)


def is_name(value: str) -> bool:
    """Whether it is made of words, like a branch or a variable."""
    parts = compiled("[-_./]+").split(value.strip("-_./"))
    longest = 24 if len(parts) > 2 else 14
    return all(
        (len(part) <= longest and compiled(_WORD).fullmatch(part))
        or compiled(_CAMEL_CASE).fullmatch(part)
        for part in parts
    )
