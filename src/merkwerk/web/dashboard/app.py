"""The routes, and what every page goes through: sign-in, the check of forms, and errors."""

import contextlib
import hmac
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import replace
from functools import partial
from urllib.parse import parse_qsl

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from merkwerk.access.sign_ins import SignIns
from merkwerk.caller import OWNER, Caller
from merkwerk.errors import MerkwerkError
from merkwerk.mcp.service import Service
from merkwerk.memory import Memory
from merkwerk.spaces import refs
from merkwerk.spaces.folders import handle_of
from merkwerk.storage.postgres import Away
from merkwerk.web.credentials import Credentials, Person, presented_tokens
from merkwerk.web.dashboard import (
    access,
    conversations,
    graph,
    health,
    history,
    home,
    notes,
    people,
    preview,
    profile,
    projects,
    review,
    transfer,
)
from merkwerk.web.dashboard.pages import (
    Download,
    Handler,
    Page,
    PageRequest,
    Redirect,
    local,
    status_of,
    url,
)
from merkwerk.web.dashboard.rendering import download, relative, render
from merkwerk.web.dashboard.sessions import SESSION_SECONDS, Outcome, Session, Sessions
from merkwerk.web.endpoint import MOST_BODY_BYTES, read_body
from merkwerk.web.language import Translator, wrong_token
from merkwerk.web.monitoring import record_of

Form = list[tuple[str, str]]
Uploads = list[tuple[str, bytes]]
_TYPED = ("text", "body", "title", "new_text", "new_name", "from", "to", "relation", "type", "tags")


class Dashboard:
    def __init__(self, service: Service, credentials: Credentials, sign_ins: SignIns) -> None:
        self.sessions, self._run = Sessions(sign_ins, credentials.owner_token), service.gate.run
        self._service, self._credentials = service, credentials
        server = service.memory.caller
        owner = replace(Caller.owner("dashboard", server.project), all_projects=True)
        self._owner = owner.narrowed(
            server.audience, server.read_only, owner.toolsets, server.stores
        )
        self._home = service.memory.home

    def routes(self) -> list[BaseRoute]:
        modules = [home, profile, projects, graph, notes, review, preview, history, conversations]
        modules += [access, people, health, transfer]
        handlers = [handler for module in modules for handler in module.pages.handlers]
        return [
            *(Route(path, self._guarded(h), methods=[method]) for method, path, h in handlers),
            Route("/sign-in", self._sign_in, methods=["GET", "POST"]),
            Route("/sign-out", self._sign_out, methods=["POST"]),
            Route("/switch", self._switch, methods=["POST"]),
            Mount("/static", StaticFiles(packages=[(__package__ or "", "static")])),
        ]

    async def lost(self, request: Request, error: Exception) -> Response:
        """Answer a request for an unknown address, or with the wrong method."""
        assert isinstance(error, HTTPException)
        if not wants_a_page(request):
            return PlainTextResponse(error.detail, error.status_code, error.headers)
        t = Translator.of(request)
        problem = t("There is no such page.")
        if error.status_code == 405:
            problem = t("This address only takes a form. Start again from the page that has it.")
        response = render(_failure(problem, [], error.status_code), request, t)
        response.headers.update(error.headers or {})
        return response

    def _guarded(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            t, writes = Translator.of(request), request.method == "POST"
            try:
                session, whole = await self._signed_in(request)
            except Away as error:
                return unavailable(request, error, await _form_of(request))
            takes_files = bool(session) and handler is transfer.bring_in
            form, uploads = await _sent(request, takes_files) if writes else ([], [])
            if form is None:
                return render(_failure(t("That is too large to save."), [], 413), request, t)
            if writes and not _is_genuine(form, session):
                problem = t("You were signed out, so nothing was changed. Please sign in again.")
                return render(_failure(problem, form, 403), request, t)
            if not session or (not writes and "token" in request.query_params):
                return await self._enter(request)
            record_of(request.scope).note(whole)
            if not _follow(request, session, whole, form):
                problem = t("That space is no longer shared with you, so nothing was changed.")
                return render(_failure(problem, form, 403), request, t)
            caller = whole.bound_to(session.space or whole.person)
            work = partial(self._answer, handler, request, session, form, uploads, caller, whole)
            return await self._service.run(caller, writes, work)

        return answer

    async def _signed_in(self, request: Request) -> tuple[Session | None, Caller]:
        """Returns the session, if any, and a caller with all that its person reaches now."""
        return await self._run(partial(self._find, request.cookies.get(self._cookie(request), "")))

    def _find(self, secret: str) -> tuple[Session | None, Caller]:
        if session := self.sessions.find(secret):
            if (shares := self._credentials.shares_of(session.person)) is not None:
                return session, replace(self._owner, person=session.person.name, shares=shares)
            self.sessions.end(session)
        return None, self._owner

    async def _sign_in(self, request: Request) -> Response:
        t, query = Translator.of(request), request.query_params
        values = dict(await _form_of(request) or ()) if request.method == "POST" else {}
        target = local(values.get("next") or query.get("next", "/"))
        has_spaces = self._home.settings.has_spaces()
        page = partial(Page, "sign_in.html", target=target, has_spaces=has_spaces)
        if "token" in values:
            person = await self._credentials.person_of(values["token"])
            problem = wrong_token(t, has_spaces)
        elif (await self._signed_in(request))[0]:
            return RedirectResponse(target, 303)
        elif "code" in query:
            is_valid = await self._run(partial(self.sessions.redeem, query["code"]))
            person = Person() if is_valid else None
            problem = t("This link was used already, or is too old.")
        else:
            return render(page(), request, t)
        if person:
            return await self._admit(request, target, person)
        refused = render(page(status=401, problem=problem), request, t)
        return self._credentials.failed(request, refused)

    async def _sign_out(self, request: Request) -> Response:
        """A stale tab has another sign-in's form. Other sites cannot send the cookie."""
        session, _ = await self._signed_in(request)
        if session:
            await self._run(partial(self.sessions.end, session))
        return RedirectResponse("/sign-in", 303)

    async def _switch(self, request: Request) -> Response:
        (session, whole), form = await self._signed_in(request), await _form_of(request) or []
        if not (session and _is_genuine(form, session)):
            return RedirectResponse("/sign-in", 303)
        session.space = refs.with_handle(dict(form).get("space", ""), whole.spaces)
        session.outcome = None
        await self._run(partial(self.sessions.save, session))
        return RedirectResponse("/", 303)

    def _answer(
        self,
        handler: Handler,
        request: Request,
        session: Session,
        form: Form,
        uploads: Uploads,
        caller: Caller,
        whole: Caller,
    ) -> Response:
        path = [(k, refs.split(v, whole.spaces)[1]) for k, v in request.path_params.items()]
        values, t = [*form, *path, *request.query_params.multi_items()], Translator.of(request)
        hosting, server = self._service.hosting, self._service.memory.caller
        if whole.person != OWNER:
            server = replace(server, person=whole.person, shares=whole.shares)
        with contextlib.ExitStack() as opened:
            opened.callback(self.sessions.save, session)

            def open_all(other: Caller) -> Memory:
                return opened.enter_context(hosting.open(other))

            try:
                memory = opened.enter_context(hosting.open_one(caller))
                access = server, self._home, hosting.places, whole.shares, open_all
                result = handler(PageRequest(memory, *access, t, values, uploads))
            except MerkwerkError as error:
                result = _failure(t.problem(error), form, status_of(error))
            if isinstance(result, Redirect):
                if result.message:
                    done = result.result
                    told = ([*done.notices], done.change) if done else ([], None)
                    session.outcome = Outcome(result.message, *told)
                return RedirectResponse(local(result.to), 303)
            if isinstance(result, Download):
                return download(result)
            outcome, session.outcome = session.outcome, None
            # A form goes to the space of its page, whatever another tab has switched to since.
            csrf = session.csrf + (f".{handle_of(caller.space)}" if caller.space else "")
            spaces = {handle_of(name): name for name in whole.spaces}
            context: dict[str, object] = {"may": caller.may, "who": caller, "spaces": spaces}
            context["base"] = base = self._home.settings.public_url or str(request.base_url)[:-1]
            if whole.person != OWNER:
                context["member"] = {"name": whole.person, "address": f"{base}/mcp"}
            context["has_people"] = whole.person == OWNER and self._home.settings.has_spaces()
            return render(result, request, t, csrf_token=csrf, outcome=outcome, **context)

    async def _enter(self, request: Request) -> Response:
        target = relative(request.url.remove_query_params("token"))
        for secret in presented_tokens(request):
            if person := await self._credentials.person_of(secret):
                return await self._admit(request, local(target), person)
        response = RedirectResponse(url("/sign-in", next=None if target == "/" else target), 303)
        if presented_tokens(request):
            return self._credentials.failed(request, response)
        return response

    async def _admit(self, request: Request, target: str, person: Person) -> Response:
        response, public = RedirectResponse(target, 303), self._home.settings.public_url
        response.set_cookie(
            self._cookie(request),
            (await self._run(partial(self.sessions.start, person))).id,
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",
            secure=request.url.scheme == "https" or public == f"https://{request.url.netloc}",
        )
        return response

    def _cookie(self, request: Request) -> str:
        """All ports of a host share their cookies, which only replicas should."""
        port = (request.scope.get("server") or ("", 0))[1]
        return "merkwerk" if self._home.settings.database_url else f"merkwerk-{port}"


def wants_a_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def unavailable(request: Request, error: Exception, form: Form | None = None) -> Response:
    """The page for a failure outside any handler. A stranger may get it, so it names no path."""
    t = Translator.of(request)
    problem = t("The memory cannot be used right now. See the server's log.")
    problem = t.problem(error) if isinstance(error, Away) else problem
    return render(_failure(problem, form or [], 503), request, t)


def _follow(request: Request, session: Session, whole: Caller, form: Form) -> bool:
    """Switch to the space that a form or a link means. False if a form's is out of reach."""
    if request.method == "POST":
        handle = dict(form)["csrf"].partition(".")[2]
        session.space = refs.with_handle(handle, whole.spaces)
        return bool(session.space) == bool(handle)
    if ref := request.path_params.get("ref"):
        linked, _ = refs.split(ref, whole.spaces)
        is_own_page = request.headers.get("sec-fetch-site") == "same-origin"
        session.space = linked or (session.space if is_own_page else None)
    session.space = session.space if session.space in whole.spaces else None
    return True


async def _form_of(request: Request, most: int = MOST_BODY_BYTES) -> Form | None:
    if (body := await read_body(request, most)) is None:
        return None
    return parse_qsl(body.decode(errors="replace"), keep_blank_values=True)


async def _sent(request: Request, takes_files: bool) -> tuple[Form | None, Uploads]:
    """Returns the form and its files. The form is None if the body is too large or malformed."""
    if not takes_files:
        return await _form_of(request), []
    if "multipart/" not in request.headers.get("content-type", ""):
        return await _form_of(request, transfer.MOST_BODY_BYTES), []
    if (body := await read_body(request, transfer.MOST_BODY_BYTES)) is None:
        return None, []

    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    try:
        parsed = await MultiPartParser(request.headers, stream()).parse()
    except (MultiPartException, ValueError):
        return None, []
    values = parsed.multi_items()
    uploads = [(v.filename or "", await v.read()) for _, v in values if isinstance(v, UploadFile)]
    await parsed.close()
    return [(key, value) for key, value in values if isinstance(value, str)], uploads


def _is_genuine(form: Form, session: Session | None) -> bool:
    sent = dict(form).get("csrf", "").partition(".")[0]
    return session is not None and hmac.compare_digest(sent.encode(), session.csrf.encode())


def _failure(problem: str, form: Form, status: int) -> Page:
    typed = [value for key, value in form if key in _TYPED and value.strip()]
    return Page("failure.html", status=status, problem=problem, typed=typed)
