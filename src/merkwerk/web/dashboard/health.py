"""What `doctor` knows, for the space that the person is in."""

import contextlib

from merkwerk.access.link import Health, Link
from merkwerk.caller import OWNER
from merkwerk.errors import BadSetting, StorageError
from merkwerk.install.status import connected_clients, hook_status
from merkwerk.memory.doctor import Diagnosis
from merkwerk.settings import Settings
from merkwerk.stores.protocol import Problem
from merkwerk.web.dashboard.pages import Page, PageRequest, Pages

pages = Pages()


@pages.get("/health")
def show(request: PageRequest, thorough: bool = False) -> Page:
    memory, settings = request.memory, request.memory.home.settings
    found, losses = memory.doctor(thorough=thorough), memory.summary().losses
    found.problems = [
        p for p in found.problems if p.message not in (loss.message for loss in losses)
    ]
    context: dict[str, object] = {"found": found, "losses": losses, "thorough": thorough}
    # The rest is of the server's machine, and so the owner's alone.
    if request.server.person == OWNER and not settings.is_space:
        context |= {"hooks": hook_status(settings), "installed": _installed(settings, found)}
        context |= {"rounds": Health.of(settings.home), "is_local": True}
        with contextlib.suppress(BadSetting):  # `doctor` has put it among the problems
            context["link"] = Link.of(settings.home)
    else:
        _without_paths(found, f"{settings.home}")
    devices = [token for token in request.tokens.all(request.server.person) if token.syncs]
    return Page("health.html", 200, devices=devices, clients=memory.review.assistants(), **context)


@pages.post("/health")
def examine(request: PageRequest) -> Page:
    return show(request, thorough=True)


def _installed(settings: Settings, found: Diagnosis) -> list[str]:
    """Returns the connected clients. If their record is damaged, that is added to `found`."""
    try:
        return connected_clients(settings)
    except StorageError as error:
        found.problems.append(Problem(settings.home, None, str(error), "Run: merkwerk install"))
        return []


def _without_paths(found: Diagnosis, home: str) -> None:
    found.problems = [problem for problem in found.problems if problem.path.is_relative_to(home)]
    found.problems = [p.relative_to(home) for p in found.problems]
