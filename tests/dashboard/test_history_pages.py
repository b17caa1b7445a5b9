import pytest
from playwright.sync_api import expect

from merkwerk.memory import Memory
from merkwerk.stores.notes.drafts import Draft
from support.clients import in_process
from support.graphs import entity

LONG = "The kiln is fired slowly. " * 40


@pytest.fixture
def revised(page):
    with Memory() as memory:
        note = memory.notes.save(Draft("Firing", LONG + "Cool for a day.")).note
    page.goto(f"/note/edit?id={note.id}")
    page.get_by_label("Text", exact=True).fill(LONG + "Cool for a week.")
    page.get_by_role("button", name="Save").click()
    page.goto("/history")
    return page.locator("[data-item]").first


def test_the_end_of_a_long_note_shows_its_difference(revised):
    expect(revised.locator("del")).to_contain_text("day")
    expect(revised.locator("ins")).to_contain_text("week")


def test_undo_has_a_preview_leads_to_the_restored_note_and_leaves_a_mark(revised, page, check):
    revised.get_by_role("link", name="Undo").click()
    expect(page.locator("main ins")).to_contain_text("day")
    check(page)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("[data-item]").nth(1)).to_contain_text("undone since")
    page.locator("[data-item]").first.get_by_role("link", name="Firing").click()
    expect(page.locator("article")).to_contain_text("Cool for a day.")
    expect(page.locator("main")).not_to_contain_text("no longer find")


def test_filters_take_authors_as_shown_and_titles_and_keep_the_verb(revised, page):
    with in_process("openai-mcp") as chatgpt:
        chatgpt.call("remember", text="Grows tomatoes")
    for query, first in [
        ("by=you", "Changed by you"),
        ("by=ChatGPT", "Added by ChatGPT"),
        ("item=Firing", "Changed by you"),
        ("item=for a week", "Changed by you"),
    ]:
        page.goto(f"/history?{query}")
        expect(page.locator("[data-item]").first).to_contain_text(first)


def test_a_rename_is_called_so_and_all_its_edits_open(client, page, check):
    client.call("create_entities", entities=[entity("Mira", *(f"Fact {n}." for n in range(20)))])
    page.goto("/entity?name=Mira")
    page.get_by_text("Change the name").click()
    page.get_by_label("New name").fill("Mirabel")
    page.get_by_role("button", name="Rename").click()
    page.goto("/history")
    change = page.locator("[data-item]").first
    expect(change.locator("strong")).to_have_text("Renamed")
    change.get_by_role("link", name="more").click()
    for number in range(20):
        expect(page.locator("main")).to_contain_text(f"Fact {number}.")
    check(page)
