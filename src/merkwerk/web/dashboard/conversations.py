"""Past conversations: search, read and forget."""

from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit

pages = Pages()

_PAGE_SIZE = 30
_MESSAGES_A_PAGE = 100


@pages.get("/conversations")
def listing(visit: Visit) -> Page:
    store, query, start = visit.memory.conversations, visit.text("q").strip(), visit.number("start")
    if query:
        return Page("conversations.html", query=query, passages=store.search(query, _PAGE_SIZE))
    shown, total = store.latest(start, _PAGE_SIZE)
    return Page(
        "conversations.html", query="", shown=shown, total=total, start=start, size=_PAGE_SIZE
    )


@pages.get("/conversation")
def reading(visit: Visit) -> Page:
    conversation, start = visit.memory.conversations.read(visit.text("id")), visit.number("start")
    return Page("conversation.html", conversation=conversation, start=start, size=_MESSAGES_A_PAGE)


@pages.post("/conversation/forget")
def forget(visit: Visit) -> Redirect:
    visit.memory.conversations.forget([visit.exact("id")])
    return Redirect("/conversations", visit.t("Forgotten."))
