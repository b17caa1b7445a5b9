"""Bringing memories in by upload, after a preview, and taking them all along."""

import base64
import time

from merkwerk.errors import BadInput, MerkwerkError
from merkwerk.memory.results import Outcome
from merkwerk.transfer import uploads
from merkwerk.transfer.exporting import export_all
from merkwerk.transfer.importing import import_path
from merkwerk.transfer.incoming import Report
from merkwerk.web.dashboard.pages import (
    Download,
    Page,
    PageRequest,
    Pages,
    Redirect,
    refusal,
    status_of,
)

pages = Pages()
# With room for the files in base64 and the form's encoding of that.
MOST_BODY_BYTES = 3 * uploads.MOST_BYTES // 2


@pages.get("/transfer")
def show(request: PageRequest, status: int = 200, **more: object) -> Page:
    caller = request.memory.caller
    caller.require("upkeep")
    projects = request.memory.projects.all() if caller.may("memory") else []
    return Page("transfer.html", status, projects=projects, chosen=request.text("place"), **more)


@pages.post("/transfer")
def bring_in(request: PageRequest) -> Page | Redirect:
    """The preview carries the files, so the server keeps nothing between the two steps."""
    t, sent = request.t, [upload for upload in request.uploads if upload[0]]
    try:
        if sum(len(data) for _, data in sent) > uploads.MOST_BYTES:
            raise refusal(t("That is more than 16 MiB. Use “merkwerk import” in a terminal."))
        bundle = uploads.bundled(sent) if sent else _carried(request)
        if not bundle:
            raise refusal(t("Choose a file first."))
        report = _import(request, bundle, dry_run=bool(sent))
    except MerkwerkError as error:
        return show(request, status_of(error), problem=t.problem(error))
    if sent:
        return show(request, report=report, bundle=base64.urlsafe_b64encode(bundle).decode())
    message = t("Imported: {count}", count=report.added.total())
    return request.saved("/transfer", Outcome(change=report.change), message)


@pages.post("/access/export")
def export(request: PageRequest) -> Download:
    return Download(time.strftime("merkwerk-export-%Y%m%d.zip"), export_all(request.memory))


def _carried(request: PageRequest) -> bytes:
    """Returns the files that the preview's form has sent back, or nothing if they are garbled."""
    try:
        return base64.urlsafe_b64decode(request.text("bundle"))
    except ValueError:
        return b""


def _import(request: PageRequest, bundle: bytes, dry_run: bool) -> Report:
    memory, place = request.memory, request.text("place")
    memory.caller.require("write")
    memory = memory.within(place.removeprefix("project:"), writing=True)
    scope = "project" if place or memory.caller.space is not None else "user"
    with uploads.unbundled(bundle) as path:
        try:
            return import_path(memory, path, scope=scope, dry_run=dry_run)
        except BadInput as error:
            raise BadInput(str(error).replace(str(path), path.name), error.code) from None
