"""Who may reach the memory: tokens, OAuth grants, and the clients that history knows."""

from dataclasses import dataclass

from merkwerk.access.tokens import Token
from merkwerk.caller import DEFAULT_TOOLSETS, SLUG, parse_audience, parse_toolsets
from merkwerk.errors import BadInput, MerkwerkError
from merkwerk.items import timestamp
from merkwerk.memory.moments import as_deadline
from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, url

pages = Pages()


@dataclass(frozen=True)
class _Form:
    name: str = ""
    tools: frozenset[str] = DEFAULT_TOOLSETS
    read_only: bool = False
    audience: str = "private"
    expires: str = ""


def has_expired(token: Token) -> bool:
    """A grant's `expires` is only that of its access token, which it renews by itself."""
    return not token.client and token.expires is not None and token.expires <= timestamp()


@pages.get("/access")
def access(visit: Visit) -> Page:
    return _page(visit, _Form())


@pages.post("/access/add")
def add(visit: Visit) -> Page:
    """Answers with the page itself, so that the secret is in no URL and is stored nowhere."""
    form = _Form(
        visit.text("name").strip(),
        frozenset(visit.texts("tools")),
        bool(visit.text("read_only")),
        "shared" if visit.text("shared") else "private",
        visit.text("expires"),
    )
    try:
        token = _token(visit, form)
        secret = visit.memory.home.tokens.add(token)
    except MerkwerkError as error:
        return _page(visit, form, problem=visit.t.problem(error))
    return _page(visit, _Form(), made=(token.name, secret))


@pages.post("/access/revoke")
def revoke(visit: Visit) -> Redirect:
    name = visit.exact("name")
    visit.memory.home.tokens.revoke(name)
    return Redirect(url("/access"), message=visit.t("{name} no longer has access.", name=name))


def _token(visit: Visit, form: _Form) -> Token:
    name = "-".join(form.name.lower().split())
    if not SLUG.fullmatch(name):
        raise BadInput(visit.t("Use up to 64 letters from a to z, digits and hyphens as the name."))
    if name == visit.memory.home.settings.harness:
        raise BadInput(visit.t("That name is the owner's. Choose another."))
    if not form.tools:
        raise BadInput(visit.t("Tick at least one thing that the assistant may use."))
    deadline = as_deadline("expires", form.expires) if form.expires else None
    toolsets = parse_toolsets(",".join(form.tools))
    return Token(name, toolsets, form.read_only, parse_audience(form.audience), deadline)


def _page(
    visit: Visit, form: _Form, problem: str | None = None, made: tuple[str, str] | None = None
) -> Page:
    tokens = visit.memory.home.tokens.all()
    return Page(
        "access.html",
        status=400 if problem else 200,
        tokens=tokens,
        expired={token.name for token in tokens if has_expired(token)},
        clients=visit.memory.review.assistants(),
        form=form,
        problem=problem,
        made=made,
    )
