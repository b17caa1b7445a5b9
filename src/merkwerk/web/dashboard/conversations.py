"""Past conversations: search, read and forget."""

from merkwerk.web.dashboard.pages import Page, PageRequest, Pages, Redirect

pages = Pages()

_PAGE_SIZE = 30
_MESSAGES_A_PAGE = 100


@pages.get("/conversations")
def listing(request: PageRequest) -> Page:
    store, start = request.memory.conversations, request.number("start")
    if query := request.text("q").strip():
        return Page("conversations.html", query=query, passages=store.search(query, _PAGE_SIZE))
    latest, total = store.latest(start, _PAGE_SIZE)
    return Page("conversations.html", latest=latest, total=total, start=start, size=_PAGE_SIZE)


@pages.get("/conversation")
def reading(request: PageRequest) -> Page:
    found, start = request.memory.conversations.read(request.text("id")), request.number("start")
    find = request.text("find")
    at = next(
        (n for n, message in enumerate(found.messages) if find and find in message.text), None
    )
    start = start if at is None else at - at % _MESSAGES_A_PAGE
    return Page("conversation.html", conversation=found, start=start, size=_MESSAGES_A_PAGE, at=at)


@pages.post("/conversation/forget")
def forget(request: PageRequest) -> Redirect:
    request.memory.conversations.forget([request.exact("id")])
    return Redirect("/conversations", request.t("Forgotten."))
