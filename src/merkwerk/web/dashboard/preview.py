"""What would the assistant see? `recall`, asked with another caller's rights."""

from dataclasses import replace

from mcp.types import TextContent

from merkwerk.access.tokens import Token
from merkwerk.errors import MerkwerkError
from merkwerk.mcp.core_tools import toolset
from merkwerk.mcp.tool import Reply
from merkwerk.memory import Memory
from merkwerk.memory.recalling import DEFAULT_BUDGET
from merkwerk.memory.results import Recalled
from merkwerk.web.dashboard.access import has_expired
from merkwerk.web.dashboard.pages import Page, Pages, Visit

pages = Pages()

_RECALL = next(tool for tool in toolset.tools if tool.name == "recall")


@pages.get("/preview")
def preview(visit: Visit) -> Page:
    home = visit.memory.home
    question, name = visit.text("q"), visit.text("as")
    budget, tokens = visit.number("budget", DEFAULT_BUDGET), home.tokens.all()
    token = next((token for token in tokens if token.name == name), None)
    caller = token.caller(visit.server) if token else visit.server
    found, raw, problem = None, "", _obstacle(visit, name, token)
    if not problem and not _RECALL.is_open_to(caller):
        problem = visit.t("This access does not include recall, so the assistant cannot ask this.")
    if not problem and question.strip():
        try:
            memory = Memory.of(home, caller)
            found = memory.recall(question, budget=budget, explain=True)
            raw = _as_sent(memory, question, found)
        except MerkwerkError as error:
            problem = visit.t.problem(error)
    return Page(
        "preview.html",
        question=question,
        chosen=name,
        budget=budget,
        tokens=tokens,
        shared=not caller.may("user"),
        found=found,
        used=sum(len(fact.text) for fact in found.items) if found else 0,
        raw=raw,
        problem=problem,
    )


def _obstacle(visit: Visit, name: str, token: Token | None) -> str | None:
    if name and not token:
        return visit.t("This access no longer exists. Choose another.")
    if token and has_expired(token):
        return visit.t("This token has expired, so the assistant sees nothing.")
    return None


def _as_sent(memory: Memory, question: str, found: Recalled) -> str:
    """Written by the tool itself, without searching a second time."""
    tool = replace(_RECALL, function=lambda *_: Reply(found.as_json(), found.notices))
    parts = tool.call(memory, {"query": question}).content
    return "\n".join(part.text for part in parts if isinstance(part, TextContent))
