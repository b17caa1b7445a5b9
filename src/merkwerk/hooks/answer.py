"""Answering one run of `merkwerk hook`, in that process or in the resident."""

import argparse
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from merkwerk.access.link import with_shares
from merkwerk.caller import Caller, slugified
from merkwerk.errors import BadInput
from merkwerk.hooks import capture, clients, reminders, runs
from merkwerk.hooks.clients import Payload
from merkwerk.hooks.context import Context
from merkwerk.hooks.sessions import Session, SessionFile
from merkwerk.memory import Memory
from merkwerk.memory.homes import Homes
from merkwerk.projects import find_project
from merkwerk.settings import Settings
from merkwerk.spaces.hosting import on_a_device
from merkwerk.stores.background import HOOK_PATIENCE_SECONDS
from merkwerk.text import fingerprint


@dataclass(frozen=True)
class Answer:
    output: str = ""
    later: Callable[[], None] | None = None
    """Work that the client need not wait for. It may be killed at any point."""
    begins: Settings | None = None
    """The session's settings if this hook starts a session, and else None."""


def answer(
    arguments: Sequence[str], sent: bytes, env: Mapping[str, str], cwd: Path, homes: Homes
) -> Answer:
    """`env` and `cwd` are those of the hook's process, which may not be this one."""
    options = _parser().parse_args(arguments)
    if not (event := runs.event_named(options.event)):
        raise BadInput(f"Unknown event {options.event!r}. Use one of: {', '.join(runs.EVENTS)}.")
    payload, client = Payload.parse(sent), options.client
    env = {**env, **({"MERKWERK_MODEL": options.model} if options.model else {})}
    settings = Settings.load(env, home=options.home, graph=options.graph, cwd=cwd)
    harness = slugified(options.harness or client)
    if payload.is_from_cursor and client != "cursor":
        # Cursor runs Claude Code's hooks too. Capture was not asked for there.
        if event in runs.CAPTURE_EVENTS or clients.cursor_has_own_hook(settings.user_folder, event):
            return Answer()
        client = harness = "cursor"
    project = find_project(settings, payload.folder(cwd, settings.user_folder), env)
    folder = project.folder if project else None
    caller = Caller(harness, project=folder, harness=harness, user_scope=True)

    @contextlib.contextmanager
    def opened() -> Iterator[Memory]:
        with (
            homes.borrowed(settings, HOOK_PATIENCE_SECONDS) as home,
            on_a_device(home, with_shares(caller, settings.home), homes) as memory,
        ):
            yield memory

    def run(work: Callable[[Memory], None]) -> None:
        with opened() as memory:
            work(memory)

    text, later, file = "", None, SessionFile(settings.home, client, payload.session)
    if event in runs.CAPTURE_EVENTS:
        with opened() as memory:
            work = capture.prepare(memory, client, payload.fields, folder)
        later = functools.partial(run, work) if work else None
    elif event == "PostCompact":
        file.save(Session(compacted=True))
    else:
        session, respond = file.load(), _at_start if event == "SessionStart" else _at_prompt
        with opened() as memory:
            context = respond(memory, client, payload, session)
        text, session.given = context.text, list(dict.fromkeys(session.given + context.marks))
        file.save(session)
    runs.note(settings.home, client, event)
    begins = settings if event == "SessionStart" else None
    return Answer(clients.reply(client, event, text), later, begins)


def _at_start(memory: Memory, client: str, payload: Payload, session: Session) -> Context:
    source = payload.text("source")
    # OpenCode sends the start text with every request, so a reminder waits for a prompt.
    compacted = client != "opencode" and _compacted(client, payload, session)
    compacted |= source == "compact"
    # Gemini CLI may drop what hooks added when it resumes.
    if compacted or source in ("startup", "clear") or client == "gemini":
        session.given, session.prompts = [], 0
    context = _context(memory, client, reminders.AFTER_COMPACTION if compacted else "")
    context.add_start(payload.session)
    # Claude Code itself drops a start text that a resumed session has. Codex would keep both.
    context.marks.append(whole := fingerprint(context.text))
    return _context(memory, client) if client == "codex" and whole in session.given else context


def _at_prompt(memory: Memory, client: str, payload: Payload, session: Session) -> Context:
    prompt, reminder = payload.prompt, ""
    if compacted := _compacted(client, payload, session):
        session.given, reminder = [], reminders.AFTER_COMPACTION
    elif reminders.states_something_lasting(prompt):
        reminder = reminders.LASTING
    elif session.prompts + 1 >= reminders.PROMPTS_BETWEEN:
        reminder = reminders.NOW_AND_THEN
    session.prompts = 0 if reminder else session.prompts + 1
    context = _context(memory, client, reminder)
    context.add_matches(prompt, session.given)
    # These clients start no session after a compaction. OpenCode keeps the start text.
    if compacted and client != "opencode":
        context.add_start(payload.session)
    return context


def _compacted(client: str, payload: Payload, session: Session) -> bool:
    """Whether the session was compacted since its last hook.

    It is True once for each compaction.
    """
    compacted, session.compacted = session.compacted, False
    if client == "gemini":
        compacted, session.read = clients.gemini_compacted(payload, session.read)
    return compacted


def _context(memory: Memory, client: str, reminder: str = "") -> Context:
    """Codex takes four bytes for a token, and cuts above 2,500 of them."""
    return Context(memory, reminder, in_bytes=client == "codex")


class RaisingParser(argparse.ArgumentParser):
    """Raises `BadInput` where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise BadInput(message)


@functools.cache
def _parser() -> argparse.ArgumentParser:
    parser = RaisingParser("merkwerk hook", add_help=False)
    parser.add_argument("event")
    for flag in runs.FLAGS:
        parser.add_argument(flag)
    parser.set_defaults(client=runs.DEFAULT_CLIENT)
    return parser
