"""Telling what a user typed from what clients and hooks put into the user's turns."""

import re

_OURS = re.compile(r"From the user's Merkwerk memory|Merkwerk: .* with `remember`\.\Z")
_TAGS = (
    r"system-reminder|[\w-]*[-_]hook|hook[-_]\w+|merkwerk[\w-]*|ide_\w+|task-notification"
    r"|(?:local-)?command-(?:name|message|stdout|stderr|caveat)|bash-std(?:out|err)"
)
_CODEX_TAGS = (
    r"environment_context|\w*_instructions|turn_aborted|user_shell_command|subagent_notification"
    r"|skill|recommended_plugins|codex_internal_context"
)
# Code spans are matched too, because a tag inside one is the user's own example.
_OPENING = r"(?s:```.*?```)|`[^`\n]+`|(?:^[ \t]*|(?=<system-reminder>))<({})(?:\s[^<>]*)?>"
IN_CLAUDE_CODE = re.compile(_OPENING.format(_TAGS), re.MULTILINE)
_IN_CODEX = re.compile(_OPENING.format(f"{_TAGS}|{_CODEX_TAGS}"), re.MULTILINE)
IN_GEMINI = re.compile(
    _OPENING.format(r"hook_context|session_context|state_snapshot"), re.MULTILINE
)
_CLOSING = re.compile(r"</([\w-]+)>")
_REMARKS = re.compile(
    r"\A# AGENTS\.md instructions.*|\A\[Request interrupted by user[^\]]*\]|</?command-args>"
    r"|\A</?image(?: name=[^<>]*)?>\Z",
    re.DOTALL,
)
_EDITOR_PREAMBLE = re.compile(r"\A.*^## My request for Codex:", re.DOTALL | re.MULTILINE)


def typed_in_codex(text: str, label: str) -> str:
    """Newer logs say whose each block is. In older ones only its form tells."""
    if label in ("", "unknown"):
        text = typed(text, _IN_CODEX)
    elif not label.startswith("user."):
        return ""
    return _EDITOR_PREAMBLE.sub("", text)


def typed(text: str, openings: re.Pattern[str]) -> str:
    """The text without injected elements. A tag that is never closed is the user's own word."""
    last_closing = {found[1]: found.start() for found in _CLOSING.finditer(text)}
    kept, start, position = [], 0, 0
    while found := openings.search(text, position):
        position = found.end()
        if last_closing.get(found[1], -1) >= position:
            kept.append(text[start : found.start()])
            closing = f"</{found[1]}>"
            start = position = text.index(closing, position) + len(closing)
    text = "".join([*kept, text[start:]]).strip()
    return "" if is_ours(text) else _REMARKS.sub("", text)


def is_ours(text: str) -> bool:
    """Whether one of Merkwerk's hooks added it."""
    return bool(_OURS.match(text.strip()))
