"""The routes, and what every page goes through: sign-in, the check of forms, and errors."""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError
from merkwerk.mcp.service import Service
from merkwerk.memory import Memory
from merkwerk.web.credentials import Credentials, presented_tokens
from merkwerk.web.dashboard import (
    access,
    conversations,
    graph,
    home,
    notes,
    preview,
    profile,
    review,
)
from merkwerk.web.dashboard.language import Translator
from merkwerk.web.dashboard.pages import Handler, Page, PageRequest, Redirect, local, status_of, url
from merkwerk.web.dashboard.rendering import relative, render
from merkwerk.web.dashboard.sessions import SESSION_SECONDS, Session, Sessions
from merkwerk.web.endpoint import read_body
from merkwerk.web.monitoring import record_of

Form = list[tuple[str, str]]
_TYPED = ("text", "body", "title", "new_text", "new_name", "from", "to", "relation", "type", "tags")


class Dashboard:
    def __init__(self, service: Service, credentials: Credentials) -> None:
        self.sessions = Sessions()
        self._service, self._credentials = service, credentials
        server = service.memory.caller
        owner = replace(Caller.owner("dashboard", server.project), all_projects=True)
        owner = owner.narrowed(server.audience, server.read_only, owner.toolsets, server.stores)
        self._memory = Memory.of(service.memory.home, owner)

    def routes(self) -> list[BaseRoute]:
        modules = (home, profile, graph, notes, review, preview, conversations, access)
        handlers = [handler for module in modules for handler in module.pages.handlers]
        return [
            *(Route(path, self._guarded(h), methods=[method]) for method, path, h in handlers),
            Route("/sign-in", self._sign_in, methods=["GET", "POST"]),
            Route("/sign-out", self._sign_out, methods=["POST"]),
            Mount("/static", StaticFiles(packages=[(__package__ or "", "static")])),
        ]

    def _guarded(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            session, t = self._session_of(request), _translator(request)
            form = await _form_of(request) if request.method == "POST" else []
            if form is None:
                return render(_failure(t("That is too large to save."), [], 413), request, t)
            if request.method == "POST" and not _is_genuine(form, session):
                problem = t("You were signed out, so nothing was changed. Please sign in again.")
                return render(_failure(problem, form, 403), request, t)
            if not session or (request.method != "POST" and "token" in request.query_params):
                return self._enter(request)
            record_of(request.scope).caller = self._memory.caller.name
            worker = self._service.writer if request.method == "POST" else self._service.worker
            return await worker.run(lambda: self._answer(handler, request, session, form))

        return answer

    async def _sign_in(self, request: Request) -> Response:
        t, query = _translator(request), request.query_params
        values = dict(await _form_of(request) or ()) if request.method == "POST" else {}
        target = local(values.get("next") or query.get("next", "/"))
        if "token" in values:
            valid = self._credentials.is_owner_token(values["token"])
            problem = t("That is not the owner's token.")
        elif self._session_of(request):
            return RedirectResponse(target, 303)
        elif "code" in query:
            valid = self.sessions.redeem(query["code"])
            problem = t("This link was used already, or is too old.")
        else:
            return render(Page("sign_in.html", target=target), request, t)
        if valid:
            return self._admit(request, target)
        page = Page("sign_in.html", status=401, target=target, problem=problem)
        return self._credentials.failed(request, render(page, request, t))

    async def _sign_out(self, request: Request) -> Response:
        session = self._session_of(request)
        if session and _is_genuine(await _form_of(request) or [], session):
            self.sessions.end(session)
        return RedirectResponse("/sign-in", 303)

    def _answer(self, handler: Handler, request: Request, session: Session, form: Form) -> Response:
        values = [*form, *request.path_params.items(), *request.query_params.multi_items()]
        t, server = _translator(request), self._service.memory.caller
        try:
            result = handler(PageRequest(self._memory, server, t, values))
        except MerkwerkError as error:
            result = _failure(t.problem(error), form, status_of(error))
        if isinstance(result, Redirect):
            session.outcome = result if result.message else session.outcome
            return RedirectResponse(local(result.to), 303)
        outcome, session.outcome = session.outcome, None
        may = self._memory.caller.may
        return render(result, request, t, csrf_token=session.csrf, outcome=outcome, may=may)

    def _enter(self, request: Request) -> Response:
        target = relative(request.url.remove_query_params("token"))
        if self._credentials.is_owner(request):
            return self._admit(request, local(target))
        response = RedirectResponse(url("/sign-in", next=None if target == "/" else target), 303)
        if presented_tokens(request):
            return self._credentials.failed(request, response)
        return response

    def _admit(self, request: Request, target: str) -> Response:
        response, public = RedirectResponse(target, 303), self._memory.home.settings.public_url
        response.set_cookie(
            _cookie_name(request),
            self.sessions.start().id,
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",
            secure=request.url.scheme == "https" or public == f"https://{request.url.netloc}",
        )
        return response

    def _session_of(self, request: Request) -> Session | None:
        return self.sessions.find(request.cookies.get(_cookie_name(request), ""))


def _cookie_name(request: Request) -> str:
    """All ports of a host share their cookies."""
    return f"merkwerk-{(request.scope.get('server') or ('', 0))[1]}"


def _translator(request: Request) -> Translator:
    return Translator.preferred(request.headers.get("accept-language", ""))


async def _form_of(request: Request) -> Form | None:
    if (body := await read_body(request)) is None:
        return None
    return parse_qsl(body.decode(errors="replace"), keep_blank_values=True)


def _is_genuine(form: Form, session: Session | None) -> bool:
    sent = dict(form).get("csrf", "")
    return session is not None and hmac.compare_digest(sent.encode(), session.csrf.encode())


def _failure(problem: str, form: Form, status: int) -> Page:
    typed = [value for key, value in form if key in _TYPED and value.strip()]
    return Page("failure.html", status=status, problem=problem, typed=typed)
