"""What would the assistant see? `recall`, asked with another caller's rights."""

from dataclasses import replace
from functools import partial

from mcp.types import TextContent

from merkwerk.errors import MerkwerkError
from merkwerk.mcp.core_tools import toolset
from merkwerk.mcp.tool import Reply
from merkwerk.memory import Memory
from merkwerk.memory.question import DEFAULT_BUDGET
from merkwerk.memory.results import Recalled
from merkwerk.web.dashboard.access import has_expired
from merkwerk.web.dashboard.pages import Page, PageRequest, Pages

pages = Pages()

_RECALL = next(tool for tool in toolset.tools if tool.name == "recall")


@pages.get("/preview")
def preview(request: PageRequest) -> Page:
    t, question = request.t, request.text("q")
    name, budget = request.text("as"), request.number("budget", DEFAULT_BUDGET)
    tokens = [token for token in request.tokens.all(request.server.person) if not token.syncs]
    token = next((token for token in tokens if token.name == name), None)
    caller = token.caller(request.server) if token else request.server
    form = partial(Page, "preview.html", question=question, chosen=name, budget=budget)
    page = partial(form, tokens=tokens, shared=not caller.has_private_audience)
    if name and not token:
        return page(problem=t("This access no longer exists. Choose another."))
    if token and has_expired(token):
        return page(problem=t("This token has expired, so the assistant sees nothing."))
    if not _RECALL.is_open_to(caller):
        problem = t("This access does not include recall, so the assistant cannot ask this.")
        return page(problem=problem)
    if not question.strip():
        return page()
    memory = request.open(caller)
    try:
        found = memory.recall(question, budget=budget, explain=True)
    except MerkwerkError as error:
        return page(problem=t.problem(error))
    used = sum(len(fact.text) for fact in found.items)
    return page(found=found, used=used, raw=_as_sent(memory, question, found))


def _as_sent(memory: Memory, question: str, found: Recalled) -> str:
    """Returns the reply as the tool itself writes it, without searching a second time."""
    tool = replace(_RECALL, function=lambda *_: Reply(found.as_json(), found.notices))
    parts = tool.call(memory, {"query": question}).content
    return "\n".join(part.text for part in parts if isinstance(part, TextContent))
