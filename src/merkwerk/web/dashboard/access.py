"""Who may reach the memory: tokens, OAuth grants, and the clients that history knows."""

import time
from dataclasses import dataclass, replace

from merkwerk.access.tokens import Token
from merkwerk.caller import DEFAULT_TOOLSETS, OWNER, SLUG, STORES, Caller, parse_toolsets
from merkwerk.errors import BadInput, MerkwerkError, NotFound
from merkwerk.items import as_deadline, timestamp
from merkwerk.memory.reach import parse_reach, reach_names
from merkwerk.spaces.folders import handle_of
from merkwerk.stores.projects import Projects
from merkwerk.text import quoted
from merkwerk.transfer.exporting import export_all
from merkwerk.web.dashboard.pages import Download, Page, PageRequest, Pages, Redirect

pages = Pages()


@dataclass(frozen=True)
class _Form:
    name: str = ""
    tools: frozenset[str] = DEFAULT_TOOLSETS
    read_only: bool = False
    shared: bool = False
    expires: str = ""
    projects: str = ""
    spaces: frozenset[str] | None = None
    """The handles of those that are ticked, once the form has been sent."""


_BLANK = _Form()


def has_expired(token: Token) -> bool:
    """A grant's `expires` is only that of its access token, which it renews by itself."""
    return not token.client and token.expires is not None and token.expires <= timestamp()


@pages.get("/access")
def show(request: PageRequest, status: int = 200, form: _Form = _BLANK, **context: object) -> Page:
    person, projects = request.server.person, _projects(request)
    tokens, clients = request.tokens.all(person), request.memory.review.assistants()
    context["choices"] = _spaces(request)
    context["ticked"] = _usual_spaces(request)
    owner = Caller.owner("dashboard", None)
    context["expired"] = {token.name for token in tokens if has_expired(token)}
    context["shared"] = {t.name for t in tokens if not t.caller(owner).may("user")}
    context["reach"] = {t.name: reach_names(projects, t) for t in tokens}
    context["closed"] = {t.name: [s for s in STORES if s not in t.stores] for t in tokens}
    return Page("access.html", status, tokens=tokens, clients=clients, form=form, **context)


@pages.post("/access/add")
def add(request: PageRequest) -> Page:
    """Answers with the page itself, so that the secret is in no URL and is stored nowhere."""
    name, tools = request.text("name").strip(), frozenset(request.texts("tools"))
    read_only, shared = bool(request.text("read_only")), bool(request.text("shared"))
    form = _Form(name, tools, read_only, shared, request.text("expires"), request.text("projects"))
    form = replace(form, spaces=frozenset(request.texts("spaces")))
    try:
        token = _token(request, form)
        secret = request.tokens.add(token)
    except MerkwerkError as error:
        return show(request, 400, form, problem=request.t.problem(error))
    return show(request, made=(token.name, secret))


@pages.post("/access/revoke")
def revoke(request: PageRequest) -> Redirect:
    name = request.exact("name")
    # A name with a slash would be the key of another person's token.
    tokens = request.tokens.all(request.server.person)
    if not (token := next((token for token in tokens if token.name == name), None)):
        raise NotFound(f"No token is named {quoted(name)}.")
    request.tokens.revoke(token.key)
    return Redirect("/access", request.t("{name} no longer has access.", name=name))


@pages.post("/access/export")
def export(request: PageRequest) -> Download:
    return Download(time.strftime("merkwerk-export-%Y%m%d.zip"), export_all(request.memory))


def _projects(request: PageRequest) -> Projects:
    """A token's projects are those of its person's private space."""
    return request.open(replace(request.server, shares=())).home.stores.projects


def _spaces(request: PageRequest) -> dict[str, str]:
    """By their handles, the private one first."""
    names = [request.server.person, *(share.space for share in request.shares)]
    return {handle_of(name): name for name in names}


def _usual_spaces(request: PageRequest) -> set[str]:
    """The handles of those that a token reaches unless it names any."""
    return {OWNER} if request.server.person == OWNER else set(_spaces(request))


def _reach_of(request: PageRequest, form: _Form) -> frozenset[str] | None:
    """With all of them ticked, a person's token also reaches those that are shared later."""
    if not (request.shares or form.spaces):
        return None
    spaces = _spaces(request)
    if not form.spaces or not form.spaces.issubset(spaces):
        raise BadInput(request.t("Tick at least one of the spaces that you have now."))
    is_usual = form.spaces == _usual_spaces(request)
    return None if is_usual else frozenset(spaces[key] for key in form.spaces)


def _token(request: PageRequest, form: _Form) -> Token:
    name, t = "-".join(form.name.lower().split()), request.t
    if not SLUG.fullmatch(name):
        raise BadInput(t("Use up to 64 letters from a to z, digits and hyphens as the name."))
    if name == request.memory.home.settings.harness:
        raise BadInput(t("That name is the owner's. Choose another."))
    if not form.tools:
        raise BadInput(t("Tick at least one thing that the assistant may use."))
    deadline = as_deadline("expires", form.expires) if form.expires else None
    toolsets = parse_toolsets(",".join(form.tools))
    token = Token(name, toolsets, form.read_only, "shared" if form.shared else "private", deadline)
    try:
        reach = parse_reach(_projects(request), token, form.projects)
    except NotFound as error:  # the page is not stale, as that code would say
        raise BadInput(str(error)) from error
    return replace(
        token, projects=reach, person=request.server.person, spaces=_reach_of(request, form)
    )
