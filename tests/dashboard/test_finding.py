"""Getting to one fact, name, note or conversation among many, and acting on it."""

import json

import pytest
from playwright.sync_api import expect

from merkwerk.memory import Memory
from merkwerk.stores.notes.drafts import Draft
from support.graphs import entity, records_in, write_graph


@pytest.fixture
def crowded(graph_file):
    write_graph(graph_file, entity("Mira", *(f"Fact {n}." for n in range(299)), "Owns a kayak."))


def test_a_hit_is_edited_on_the_spot_or_jumped_to(crowded, page):
    page.goto("/?q=kayak")
    page.locator(".hit .meta a").first.click()
    expect(page.locator("#found")).to_contain_text("Owns a kayak.")
    expect(page.locator("#found")).to_be_in_viewport()
    page.go_back()
    page.locator(".hit").first.get_by_role("link", name="Edit").click()
    page.get_by_label("What should be remembered").fill("Owns a red kayak.")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".hit").first).to_contain_text("red kayak")


def test_an_entity_has_a_filter_and_typing_after_edit_is_text(crowded, page, graph_file):
    page.goto("/entity?name=Mira")
    page.get_by_label("Contains").fill("KAYAK")
    page.keyboard.press("Enter")
    expect(page.locator("[data-item]")).to_have_count(1)
    page.locator("[data-item] summary").click()
    page.keyboard.type(" dd")
    expect(page.get_by_label("Observation", exact=True)).to_have_value("Owns a kayak. dd")
    page.get_by_role("link", name="Cancel").first.click()
    expect(page.get_by_label("Observation", exact=True)).to_be_hidden()
    assert len(records_in(graph_file)[0]["observations"]) == 300


def test_names_are_found_in_any_spelling_and_sorted_as_people_do(graph_file, page):
    names = ["Ärger", "beta", "Jörg", "José", "Müller", "Zoe"]
    others = (entity(f"zz {n}", kind=f"type {n}") for n in range(120))
    write_graph(graph_file, *map(entity, reversed(names)), *others)
    page.goto("/graph")
    assert page.locator("[data-item] a").all_inner_texts()[:6] == names
    expect(page.locator("select[name=type] option")).to_have_count(122)
    for typed, name in {"Joerg": "Jörg", "Mueller": "Müller", "jose": "José"}.items():
        page.goto(f"/graph?q={typed}")
        expect(page.locator("[data-item] a")).to_have_text([name])


def test_a_relation_offers_the_names_that_are_there(graph_file, page, check):
    write_graph(graph_file, entity("Mira"), entity("Acme Corp"))
    page.goto("/entity?name=Mira")
    page.get_by_text("New relation").click()
    page.get_by_label("Relation, such as").fill("works at")
    page.get_by_label("Whom or what").fill("acme  corp ")
    page.get_by_role("button", name="Add relation").click()
    expect(page.get_by_label("Whom or what")).to_have_value("Acme Corp")
    check(page)
    page.get_by_role("button", name="Add relation").click()
    expect(page.get_by_role("status")).to_be_visible()
    assert records_in(graph_file)[-1]["to"] == "Acme Corp"


def test_a_note_is_searched_filtered_by_tag_and_brought_back(page):
    with Memory() as memory:
        memory.notes.save(Draft("Sourdough", "Feed the starter.", tags=["baking"]))
        memory.notes.save(Draft("Tyres", "Change them in October."))
    for query in ("query=starter", "tag=%23Baking"):
        page.goto(f"/notes?{query}")
        expect(page.locator("[data-item] h2")).to_have_text(["Sourdough"])
    page.get_by_role("link", name="Sourdough").click()
    page.get_by_role("button", name="Retire").click()
    page.get_by_role("button", name="Bring back").click()
    expect(page.get_by_role("status")).to_contain_text("in use again")
    page.goto("/?q=starter")
    expect(page.locator(".hit")).to_contain_text(["Feed the starter"])


def test_conversations_go_by_their_own_date_and_a_passage_is_jumped_to(page, tmp_path):
    for month, question in (("03", "How hot is a kiln?"), ("01", "Which glaze is blue?")):
        said = [f"Small talk {n}. " * 30 for n in range(20)]
        messages = [
            {"sender": "human", "text": text} for text in (question, *said, f"Zebra{month}")
        ]
        chat = {"uuid": month, "name": "New chat", "created_at": f"2026-{month}-01T10:00:00Z"}
        (path := tmp_path / f"{month}.json").write_text(
            json.dumps([chat | {"chat_messages": messages}])
        )
        with Memory() as memory:
            memory.conversations.import_from([path])
    page.goto("/conversations")
    expect(page.locator("main li")).to_contain_text(["How hot", "Which glaze"])
    page.goto("/?q=Zebra01")
    page.locator("main li a[href*=find]").first.click()
    expect(page.locator("#found")).to_be_in_viewport()
    expect(page.get_by_text("Zebra01")).to_be_in_viewport()
