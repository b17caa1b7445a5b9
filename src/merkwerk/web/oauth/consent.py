"""The page on which a person lets a client in. No cookie: each approval takes their token."""

import contextlib
import hmac
import re
import secrets
from dataclasses import dataclass, field, replace
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from jinja2 import Environment, PackageLoader, StrictUndefined
from mcp.server.auth.provider import AuthorizationParams, AuthorizeError, construct_redirect_uri
from mcp.shared.auth import InvalidRedirectUriError
from pydantic import ValidationError
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from merkwerk.access.tokens import Token, name_from
from merkwerk.caller import DEFAULT_TOOLSETS, OWNER, STORES, TOOLSETS, Audience, parse_audience
from merkwerk.errors import BadInput, BadSetting, Conflict, NotFound
from merkwerk.mcp.service import Service
from merkwerk.memory.reach import parse_reach
from merkwerk.spaces.operator import parse_spaces
from merkwerk.web.credentials import Credentials, Person
from merkwerk.web.language import Translator, store_labels, toolset_labels, wrong_token
from merkwerk.web.oauth.provider import Client, Provider, destination, is_local


@dataclass(frozen=True)
class _Choice:
    name: str
    toolsets: frozenset[str]
    read_only: bool
    audience: Audience
    closed: frozenset[str] = frozenset()
    """The stores that it must not open."""
    projects: str = ""
    spaces: str = ""
    once: str = field(default_factory=secrets.token_urlsafe)
    """Tells a second click on one page from a second connection."""

    @classmethod
    def of(cls, form: FormData) -> Self:
        name, tools = str(form.get("name", "")).strip(), frozenset(map(str, form.getlist("tools")))
        audience: Audience = "shared"  # whatever else a form holds gets the narrower one
        with contextlib.suppress(BadSetting):
            audience = parse_audience(str(form.get("audience")))
        closed, projects = frozenset(map(str, form.getlist("closed"))), form.get("projects", "")
        if "once" in form:  # the page lists what is open
            closed |= frozenset(STORES).difference(map(str, form.getlist("stores")))
        return cls(
            name,
            tools,
            "read_only" in form,
            audience,
            closed,
            str(projects),
            str(form.get("spaces", "")),
            str(form.get("once", "")) or secrets.token_urlsafe(),
        )


def _space_in(asked: AuthorizationParams) -> str:
    """A client of `/spaces/NAME/mcp` has no use for any other."""
    found = re.fullmatch(r"/spaces/(.+)/mcp/?", urlsplit(asked.resource or "").path)
    return unquote(found[1]) if found else ""


class Consent:
    def __init__(self, provider: Provider, credentials: Credentials, service: Service) -> None:
        self._provider, self._credentials, self._service = provider, credentials, service
        self._server, self._settings = service.memory.caller, service.memory.home.settings
        self._offered = [name for name in TOOLSETS if name in self._server.toolsets]
        loader = PackageLoader("merkwerk.web.oauth", ".")
        environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        self._template = environment.get_template("consent.html")

    async def handle(self, request: Request) -> Response:
        t = Translator.of(request)
        if not (found := await self._asked(request)):
            problem = t("This request is not valid, or no longer. Connect again from your client.")
            return self._page(t, 400, "'none'", client=None, problem=problem)
        client, asked = found
        if request.method != "POST":
            # A name that is free for the owner would tell anyone which ones are not.
            name = await self._free_name(client, None if self._settings.has_spaces() else OWNER)
            return self._form(
                t,
                200,
                client,
                asked,
                _Choice(name, DEFAULT_TOOLSETS, False, "private", spaces=_space_in(asked)),
            )
        form = await request.form()
        if form.get("decision") != "allow":
            return self._back(asked, error="access_denied")
        choice = _Choice.of(form)
        if not (person := await self._credentials.person_of(str(form.get("owner_token", "")))):
            problem = wrong_token(t, self._settings.has_spaces())
            return self._credentials.failed(
                request, self._form(t, 403, client, asked, choice, problem)
            )
        if self._settings.has_spaces() and choice.name == await self._free_name(client, None):
            choice = replace(choice, name=await self._free_name(client, person.name))
        try:
            return self._back(asked, code=await self._approve(t, client, asked, choice, person))
        except Conflict:
            return self._page(t, 200, "'none'", client=None, problem=None)
        except (BadInput, NotFound) as error:
            return self._form(t, 400, client, asked, choice, str(error))

    async def _free_name(self, client: Client, person: str | None) -> str:
        free_name = self._provider.grants.free_name
        return await self._provider.run(lambda: free_name(client.label, person))

    async def _asked(self, request: Request) -> tuple[Client, AuthorizationParams] | None:
        """Anyone can write this address, so it passes the checks of /authorize again."""
        query = request.query_params
        if not (client := await self._provider.get_client(query.get("client_id", ""))):
            return None
        try:
            asked = AuthorizationParams.model_validate_json(query.get("request", ""))
            client.validate_redirect_uri(asked.redirect_uri)
            self._provider.check(asked)
        except (ValidationError, InvalidRedirectUriError, AuthorizeError):
            return None
        return client, asked

    async def _approve(
        self,
        t: Translator,
        client: Client,
        asked: AuthorizationParams,
        choice: _Choice,
        person: Person,
    ) -> str:
        if not choice.toolsets or not choice.toolsets.issubset(self._offered):
            raise BadInput(t("Choose one or more of the tools."))
        stores = frozenset(STORES) - choice.closed
        rights = self._server.narrowed(choice.audience, choice.read_only, choice.toolsets, stores)
        if not rights.stores:
            raise BadInput(t("Tick at least one thing that the assistant may read."))
        via = f"{client.label} via {destination(asked.redirect_uri)}"
        if not (name := name_from(choice.name)):
            raise BadInput(t("The name needs at least one letter from a to z, or a digit."))
        token = Token(name, rights.toolsets, rights.read_only, rights.audience, client=via)
        # Anyone can open the page, so only now may an error list the projects or the spaces.
        reach = await self._service.read(
            replace(self._server, person=person.name),
            lambda memory: parse_reach(memory.home.stores.projects, token, choice.projects),
        )
        shares = await self._provider.run(lambda: self._credentials.shares_of(person))
        spaces = parse_spaces(
            choice.spaces.strip() or _space_in(asked),
            person.name,
            [share.space for share in shares or ()],
        )
        token = replace(
            token, stores=rights.stores, projects=reach, person=person.name, spaces=spaces
        )
        kept = asked.model_copy(update={"state": None}).model_dump_json()
        grants = self._provider.grants
        sent = "\0".join([person.name, client.client_id, kept, choice.once]).encode(
            errors="replace"
        )
        code = hmac.new(self._credentials.owner_token, sent, "sha256").hexdigest()
        return await self._provider.run(lambda: grants.approve(token, client.client_id, kept, code))

    def _back(self, asked: AuthorizationParams, **answer: str) -> Response:
        target, issuer = str(asked.redirect_uri), self._provider.issuer
        url = construct_redirect_uri(target, **answer, state=asked.state, iss=issuer)
        # Not 307, which would post the owner's token on to the client.
        return RedirectResponse(url, 303, {"Cache-Control": "no-store"})

    def _form(
        self,
        t: Translator,
        status: int,
        client: Client,
        asked: AuthorizationParams,
        choice: _Choice,
        problem: str | None = None,
    ) -> Response:
        uri = asked.redirect_uri
        # Browsers hold each redirect after a post against form-action, and a client's callback
        # may pass on to another host. So this names schemes.
        targets = " ".join(dict.fromkeys(["'self'", "https:", f"{uri.scheme}:"]))
        return self._page(
            t,
            status,
            targets,
            client=client.label,
            destination=destination(uri),
            local=is_local(uri),
            choice=choice,
            toolsets={name: toolset_labels(t)[name] for name in self._offered},
            stores=store_labels(t),
            server=self._server,
            has_spaces=self._settings.has_spaces(),
            problem=problem,
        )

    def _page(self, t: Translator, status: int, form_targets: str, **values: Any) -> Response:
        nonce = secrets.token_urlsafe(16)
        headers = {
            "Content-Security-Policy": f"default-src 'none'; style-src 'nonce-{nonce}'; "
            f"script-src 'nonce-{nonce}'; "
            f"base-uri 'none'; frame-ancestors 'none'; form-action {form_targets}",
            "X-Frame-Options": "DENY",
            "X-Content-Type-Options": "nosniff",
            # With no-referrer, browsers post `Origin: null`, which the gate refuses.
            "Referrer-Policy": "same-origin",
            "Cache-Control": "no-store",
            "Vary": "Accept-Language",
        }
        page = self._template.render(t=t, nonce=nonce, issuer=self._provider.issuer, **values)
        return HTMLResponse(page, status, headers)
