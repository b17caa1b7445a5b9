"""How a change and its author read to a person."""

import re
from collections.abc import Iterable
from dataclasses import replace

from merkwerk.access.tokens import name_from
from merkwerk.journal.changes import BY_FILE, Edit, Entry, Placed
from merkwerk.journal.parcels import FOUND, MEND
from merkwerk.web.language import Translator

# What the clients call themselves when nobody has named them.
_CLIENTS = {
    "claude-code": "Claude Code",
    "claude-ai": "Claude",
    "claude-desktop": "Claude Desktop",
    "codex": "Codex",
    "codex-mcp-client": "Codex",
    "gemini": "Gemini CLI",
    "gemini-cli-mcp-client": "Gemini CLI",
    "opencode": "OpenCode",
    "chatgpt": "ChatGPT",
    "openai-mcp": "ChatGPT",
    "cursor": "Cursor",
    "cursor-vscode": "Cursor",
}


def author_label(t: Translator, author: str) -> str:
    """Returns an author's name as it reads after "by"."""
    own = {
        BY_FILE: t("an edit of the file"),
        "dashboard": t("you"),
        "cli": t("you, in the terminal"),
        MEND: t("sync"),
    }
    person, _, client = author.rpartition("/")
    if person:
        return person if client == "dashboard" else f"{person}/{author_label(t, client)}"
    return own.get(author) or _CLIENTS.get(author, author)


def authors_meant(t: Translator, typed: str, authors: Iterable[str]) -> list[str]:
    """Returns the authors whose name or label was typed. "you" also means you in the terminal."""
    wanted = {typed.casefold(), name_from(typed)} - {""}

    def names(author: str) -> set[str]:
        forms = {author, *(author_label(language, author) for language in (t, Translator()))}
        forms |= {re.split("[,/]", form)[0] for form in forms}
        forms |= {t("You"), t("me")} if author in ("dashboard", "cli") else set()
        return {form.casefold() for form in forms} | {*map(name_from, forms)}

    return [author for author in authors if wanted & names(author)]


def verb(t: Translator, entry: Entry) -> str:
    by_action = {
        "undo": t("Undone"),
        "import": t("Imported"),
        "purge": t("Erased for good"),
        "rename": t("Renamed"),
        "merge": t("Merged"),
        "move": t("Moved"),
        "restore": t("Brought back"),
        "revise": t("Changed"),
        "replace": t("Replaced"),
        FOUND: t("Brought along"),
    }
    adds = any(placed.edit.after is not None for placed in entry.edits)
    removes = any(placed.edit.before is not None for placed in entry.edits)
    plain = t("Changed") if adds == removes else t("Added") if adds else t("Removed")
    return by_action.get(entry.change.action, plain)


def paired(edits: list[Placed], backwards: bool = False) -> list[Placed]:
    """A note that retires for its successor is one edit, whose difference can be shown."""
    if backwards:
        edits = [replace(placed, edit=placed.edit.inverse()) for placed in edits]
    notes = [placed for placed in edits if "links" in (placed.edit.now or placed.edit.was)]
    gone = [placed.edit for placed in notes if placed.edit.after is None and placed.edit.before]
    come = [placed for placed in notes if placed.edit.before is None and placed.edit.after]
    if len(edits) != 2 or not (gone and come):
        return edits
    old, new = gone[0], come[0].edit
    sides = {"was": old.was, "now": new.now}
    return [replace(come[0], edit=Edit(new.kind, new.about, old.before, new.after, sides))]
