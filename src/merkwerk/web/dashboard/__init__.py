"""The dashboard: pages rendered on the server, over the same library calls as the tools."""

from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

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
from merkwerk.web.dashboard.door import Door

_MODULES = (home, profile, graph, notes, review, preview, conversations, access)


def dashboard_routes(door: Door) -> list[BaseRoute]:
    return [
        *(
            Route(path, door.guarding(handler), methods=[method])
            for module in _MODULES
            for method, path, handler in module.pages.handlers
        ),
        Route("/sign-in", door.sign_in, methods=["GET", "POST"]),
        Route("/sign-out", door.sign_out, methods=["POST"]),
        Mount("/static", StaticFiles(packages=[(__name__, "static")])),
    ]
