"""From a page to HTML in which a memory's text is only ever text."""

import functools
import html
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, pass_context
from jinja2.runtime import Context
from markdown_it import MarkdownIt
from markupsafe import Markup
from starlette.datastructures import URL
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from merkwerk.text import common_ends, fingerprint
from merkwerk.web.dashboard.changes import author_label, paired, verb
from merkwerk.web.dashboard.pages import Download, Page, entity_url, note_url, url
from merkwerk.web.language import Translator

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "Vary": "Accept-Language",
    "X-Content-Type-Options": "nosniff",
}
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_WORD = re.compile(r"\s+|\w+|.")
_TAG = re.compile(r"<[^>]*>")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
_NOT_PROSE = re.compile(r"\]\([^\s()]*\)|```\w+|&\w+;")
_MOST_COMPARED = 600
_CONTEXT = 100


def render(page: Page, request: Request, t: Translator, **context: object) -> Response:
    here = relative(request.url) if request.method == "GET" else "/"
    context |= {
        "t": t,
        "path": request.url.path,
        "here": here,
        "author_label": functools.partial(author_label, t),
    }
    text = _templates().get_template(page.template).render(context | page.context)
    return HTMLResponse(text.encode(errors="replace"), page.status, _HEADERS)


def download(file: Download) -> Response:
    headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{file.name}"'}
    return Response(file.data, headers=headers, media_type="application/octet-stream")


def relative(address: URL) -> str:
    return address.path + f"?{address.query}" * bool(address.query)


@functools.cache
def _templates() -> Environment:
    loader = PackageLoader(__package__ or "")
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    functions = (url, entity_url, note_url, differences, fingerprint, paired, verb)
    templates.globals |= {function.__name__: function for function in functions}
    templates.filters |= {"markdown": markdown, "moment": _moment, "exact": _exact}
    return templates


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return bool(_SAFE_LINK.match(url))


_markdown = _Markdown("js-default").disable(["image", "reference"])


def markdown(text: str, find: str = "") -> Markup:
    """Render Markdown without HTML or images, with web links only, and with lowered headings.

    The block in which `find` begins gets the id `found`.
    """
    tokens = _markdown.parse(text)
    if find and find in text:
        line = text.count("\n", 0, text.index(find))
        blocks = (t for t in tokens if t.map and t.tag and not t.hidden and t.nesting >= 0)
        for token in [t for t in blocks if t.map and t.map[0] <= line < t.map[1]][-1:]:
            token.attrs["id"] = "found"
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(6, int(token.tag[1]) + 1)}"
        token.attrs.pop("style", None)  # a table's alignment, which the policy would block
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs["rel"] = "noreferrer nofollow"
    rendered = _markdown.renderer.render(tokens, _markdown.options, {})
    visible = html.unescape(_TAG.sub(" ", rendered))
    # The owner must see all that an assistant would, such as a link's title or a surplus cell.
    if not set(_LETTERS.findall(_NOT_PROSE.sub(" ", text))) <= set(_LETTERS.findall(visible)):
        return Markup('<p class="text">{}</p>').format(text)
    return Markup(rendered)


def differences(before: str | None, after: str | None) -> Iterator[tuple[str, str]]:
    """Stretches of text, each marked "del", "ins" or "". A long one that stayed shows its ends."""
    old, new = _WORD.findall(before or ""), _WORD.findall(after or "")
    start, end = common_ends(old, new)
    head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > _MOST_COMPARED:
        old, new = "".join(old).splitlines(True), "".join(new).splitlines(True)
    parts = [("", [head])]
    for action, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
        parts += [("", old[a:b])] if action == "equal" else [("del", old[a:b]), ("ins", new[c:d])]
    for mark, words in (*parts, ("", [tail])):
        if text := "".join(words):
            is_long = not mark and len(text) > 3 * _CONTEXT
            yield mark, f"{text[:_CONTEXT]} […] {text[-_CONTEXT:]}" if is_long else text


@pass_context
def _moment(context: Context, stamp: str | None) -> Markup:
    if not stamp:
        return Markup()
    return Markup('<time datetime="{}">{}</time>').format(stamp, context["t"].moment(stamp))


def _exact(value: object) -> str:
    return quote(str(value), safe="", errors="replace")
