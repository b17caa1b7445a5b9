"""`/sync/…`: the steps of a device's round, for sync tokens alone."""

import functools

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from merkwerk.errors import NotAllowed
from merkwerk.mcp.service import Service
from merkwerk.sync.protocol import MOST_REQUEST_BYTES, refusal
from merkwerk.sync.serving import Server
from merkwerk.web.credentials import Credentials
from merkwerk.web.endpoint import read_body
from merkwerk.web.monitoring import record_of

_NO_SYNC_TOKEN = (
    "The token is wrong, revoked or expired, or it is no sync token. Make one on the server with "
    "`merkwerk token add NAME --sync`, and give it to `merkwerk sync join`."
)
_json = functools.partial(Response, media_type="application/json")


def sync_routes(service: Service, credentials: Credentials) -> list[Route]:
    server = Server(service.hosting)

    async def respond(step: str, request: Request) -> Response:
        if not (caller := await credentials.device_of(request)):
            return credentials.failed(request, _json(refusal(_NO_SYNC_TOKEN, NotAllowed.code), 401))
        (record := record_of(request.scope)).note(caller)
        if slow_down := credentials.throttle(caller):
            return slow_down
        if (body := await read_body(request, MOST_REQUEST_BYTES)) is None:
            return _json(refusal("A change is larger than 16 MiB.", "too-large"), 413)
        work = functools.partial(server.answer, caller, step, body)
        status, reply = await service.run_apart((caller.person, caller.name), work)
        record.is_routine = (step, status) == ("states", 200)
        return _json(reply, status)

    return [
        Route(f"/sync/{step}", functools.partial(respond, step), methods=["POST"], name=step)
        for step in server.steps
    ]
