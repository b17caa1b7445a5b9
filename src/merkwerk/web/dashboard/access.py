"""Who may reach the memory: tokens, OAuth grants, and the clients that history knows."""

from dataclasses import dataclass, replace

from merkwerk.access.tokens import Token
from merkwerk.caller import DEFAULT_TOOLSETS, SLUG, STORES, Caller, parse_toolsets
from merkwerk.errors import BadInput, MerkwerkError, NotFound
from merkwerk.items import as_deadline, timestamp
from merkwerk.memory.reach import parse_reach, reach_names
from merkwerk.web.dashboard.pages import Page, PageRequest, Pages, Redirect

pages = Pages()


@dataclass(frozen=True)
class _Form:
    name: str = ""
    tools: frozenset[str] = DEFAULT_TOOLSETS
    read_only: bool = False
    shared: bool = False
    expires: str = ""
    projects: str = ""


_BLANK = _Form()


def has_expired(token: Token) -> bool:
    """A grant's `expires` is only that of its access token, which it renews by itself."""
    return not token.client and token.expires is not None and token.expires <= timestamp()


@pages.get("/access")
def show(request: PageRequest, status: int = 200, form: _Form = _BLANK, **context: object) -> Page:
    tokens, clients = request.memory.home.tokens.all(), request.memory.review.assistants()
    owner = Caller.owner("dashboard", None)
    context["expired"] = {token.name for token in tokens if has_expired(token)}
    context["shared"] = {t.name for t in tokens if not t.caller(owner).may("user")}
    context["reach"] = {t.name: reach_names(request.memory.home.stores.projects, t) for t in tokens}
    context["closed"] = {t.name: [s for s in STORES if s not in t.stores] for t in tokens}
    return Page("access.html", status, tokens=tokens, clients=clients, form=form, **context)


@pages.post("/access/add")
def add(request: PageRequest) -> Page:
    """Answers with the page itself, so that the secret is in no URL and is stored nowhere."""
    name, tools = request.text("name").strip(), frozenset(request.texts("tools"))
    read_only, shared = bool(request.text("read_only")), bool(request.text("shared"))
    form = _Form(name, tools, read_only, shared, request.text("expires"), request.text("projects"))
    try:
        token = _token(request, form)
        secret = request.memory.home.tokens.add(token)
    except MerkwerkError as error:
        return show(request, 400, form, problem=request.t.problem(error))
    return show(request, made=(token.name, secret))


@pages.post("/access/revoke")
def revoke(request: PageRequest) -> Redirect:
    name = request.exact("name")
    request.memory.home.tokens.revoke(name)
    return Redirect("/access", request.t("{name} no longer has access.", name=name))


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
        reach = parse_reach(request.memory.home.stores.projects, token, form.projects)
    except NotFound as error:  # the page is not stale, as that code would say
        raise BadInput(str(error)) from error
    return replace(token, projects=reach)
