"""Who may reach the memory: tokens, OAuth grants, and the clients that history knows."""

from dataclasses import dataclass, replace

from merkwerk.access.tokens import RESERVED_NAMES, SYNC, Token, key_of, name_from
from merkwerk.caller import OWNER, STORES, TOOLSETS, Caller, parse_stores, parse_toolsets
from merkwerk.errors import BadInput, MerkwerkError, NotFound
from merkwerk.items import as_deadline, timestamp
from merkwerk.memory.reach import parse_reach, reach_names
from merkwerk.spaces.folders import handle_of
from merkwerk.stores.projects import Projects
from merkwerk.text import quoted
from merkwerk.web.dashboard.pages import Page, PageRequest, Pages, Redirect, refusal
from merkwerk.web.language import store_labels, toolset_labels

pages = Pages()


@dataclass(frozen=True)
class _Form:
    name: str = ""
    stores: frozenset[str] = frozenset(STORES)
    tools: frozenset[str] = frozenset({"core"})
    read_only: bool = False
    shared: bool = False
    expires: str = ""
    projects: str = ""
    spaces: frozenset[str] | None = None
    """The handles of the spaces that are ticked, once the form has been sent."""
    syncs: bool = False


_BLANK = _Form()


def has_expired(token: Token) -> bool:
    """A grant's `expires` is only that of its access token, which it renews by itself."""
    return not token.client and token.expires is not None and token.expires <= timestamp()


@pages.get("/access")
def show(request: PageRequest, status: int = 200, form: _Form = _BLANK, **context: object) -> Page:
    person, projects = request.server.person, _projects(request)
    tokens, clients = request.tokens.all(person), request.memory.review.assistants()
    context["is_owner"] = person == OWNER and request.server.may("upkeep")
    context["choices"] = _spaces(request)
    context["ticked"] = _usual_spaces(request)
    context["expired"] = {token.name for token in tokens if has_expired(token)}
    context["reach"] = {t.name: reach_names(projects, t) for t in tokens}
    rights = {token.name: _rights(request, token) for token in tokens}
    context["readable"] = {name: [*filter(own.may, STORES)] for name, own in rights.items()}
    context["writers"] = {name for name, own in rights.items() if not own.read_only}
    context |= {"stores": store_labels(request.t), "toolsets": toolset_labels(request.t)}
    return Page("access.html", status, tokens=tokens, clients=clients, form=form, **context)


@pages.post("/access/add")
def add(request: PageRequest) -> Page:
    """Answers with the page itself, so that the secret is in no URL and is stored nowhere."""
    stores, tools, spaces = (frozenset(request.texts(k)) for k in ("stores", "tools", "spaces"))
    if not request.text("lists_stores"):  # the released form had ticks only for tools
        stores = frozenset(STORES) - (frozenset(TOOLSETS) - tools)
    read_only, shared, syncs = (bool(request.text(k)) for k in ("read_only", "shared", "syncs"))
    name, expires, projects = map(request.text, ("name", "expires", "projects"))
    form = _Form(name, stores, tools, read_only, shared, expires, projects, spaces, syncs)
    try:
        token = _token(request, form)
        secret = request.tokens.add(token)
    except MerkwerkError as error:
        return show(request, 400, form, problem=request.t.problem(error))
    return show(request, made=(token, secret))


@pages.post("/access/revoke")
def revoke(request: PageRequest) -> Redirect:
    name = request.exact("name")
    # A name with a slash would be the key of another person's token.
    tokens = request.tokens.all(request.server.person)
    if not (token := next((token for token in tokens if token.name == name), None)):
        raise NotFound(f"No token is named {quoted(name)}.")
    request.tokens.revoke(token.key)
    return Redirect("/access", request.t("{name} no longer has access.", name=name))


def _rights(request: PageRequest, token: Token) -> Caller:
    """Returns what a token may do. In shared spaces alone, that is at most what its person may."""
    rights = token.caller(Caller.owner("dashboard", None))
    shares = [share for share in request.shares if share.space in (token.spaces or ())]
    if not shares or token.person in (token.spaces or ()):
        return rights
    return rights.inside(shares[0].space, all(share.read_only for share in shares))


def _projects(request: PageRequest) -> Projects:
    """A token's projects are those of its person's private space."""
    return request.open(replace(request.server, shares=())).home.stores.projects


def _spaces(request: PageRequest) -> dict[str, str]:
    """Returns the names of the person's spaces by their handles, the private one first."""
    names = [request.server.person, *(share.space for share in request.shares)]
    return {handle_of(name): name for name in names}


def _usual_spaces(request: PageRequest) -> set[str]:
    """Returns the handles of the spaces that a token reaches unless it names any."""
    return {OWNER} if request.server.person == OWNER else set(_spaces(request))


def _reach_of(request: PageRequest, form: _Form) -> frozenset[str] | None:
    """With all of them ticked, a person's token also reaches those that are shared later."""
    if not (request.shares or form.spaces):
        return None
    spaces = _spaces(request)
    if not form.spaces or not form.spaces.issubset(spaces):
        raise refusal(request.t("Tick at least one of the spaces that you have now."))
    is_usual = form.spaces == _usual_spaces(request)
    return None if is_usual else frozenset(spaces[key] for key in form.spaces)


def _token(request: PageRequest, form: _Form) -> Token:
    name, t, person = name_from(form.name), request.t, request.server.person
    if not name:
        raise refusal(t("The name needs at least one letter from a to z, or a digit."))
    is_the_owners = name == request.accounts.settings.harness
    if is_the_owners or name in RESERVED_NAMES or request.tokens.named(key_of(person, name)):
        raise refusal(t("That name is taken. Choose another."))
    deadline = as_deadline("expires", form.expires) if form.expires else None
    token = Token(name, expires=deadline, person=person, spaces=_reach_of(request, form))
    if form.syncs:
        return replace(token, toolsets=SYNC, projects=None)
    if not form.stores:
        raise refusal(t("Tick at least one thing that the assistant may read."))
    # The graph and the notes bring their own tools along.
    if not (tools := form.tools | form.stores.intersection(TOOLSETS)):
        raise refusal(t("Choose one or more of the tools."))
    token = replace(
        token,
        toolsets=parse_toolsets(",".join(tools)),
        stores=parse_stores(",".join(form.stores)),
        read_only=form.read_only,
        audience="shared" if form.shared else "private",
    )
    try:
        return replace(token, projects=parse_reach(_projects(request), token, form.projects))
    except NotFound as error:  # the page is not stale, as that code would say
        raise BadInput(str(error)) from error
