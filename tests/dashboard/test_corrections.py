"""A correction changes what was meant and nothing else, and a stale page changes nothing."""

import json

import pytest
from playwright.sync_api import expect

from merkwerk import Draft, Entity, Memory, Relation

STALE = "This is no longer as it was"
PEOPLE = "## Anna\n\n- Likes tea.\n- Rows on Sundays.\n\n## Ben\n\n- Likes tea.\n"


@pytest.fixture
def memory():
    with Memory(client="claude") as opened:
        yield opened


def press(within, label):
    within.get_by_role("button", name=label, exact=True).first.click()


def reshape(page, name, action, other):
    fold, field = {
        "Rename": ("Change the name", "New name"),
        "Merge": ("Merge with a duplicate", "Name of the other entry"),
    }[action]
    page.goto(f"/entity?name={name}")
    page.get_by_text(fold).click()
    page.get_by_label(field).fill(other)
    press(page, action)
    expect(page.locator("h1")).to_have_text(other)


def people(memory):
    return {entity.name: entity.observations for entity in memory.graph.read_graph().entities}


def owners(memory):
    facts = memory.pinned() + memory.profile.blocks("memory").rows
    return sorted((fact.about or "", fact.text) for fact in facts)


@pytest.mark.parametrize("action", ["Forget", "Forget a block", "Rename", "Merge"])
def test_a_fact_keeps_its_author_date_and_place_in_review(page, memory, action):
    memory.graph.create("Ben")
    memory.remember("Owns a red kayak", about=None if action == "Forget a block" else "Anna")
    page.goto("/review")
    card = page.locator("[data-item]", has_text="kayak")
    date = card.locator("time").get_attribute("datetime")
    if action.startswith("Forget"):
        press(card, "Forget")
        expect(card).to_have_count(0)
        press(page, "Undo")
        expect(page.get_by_role("status")).to_contain_text("Undone.")
    else:
        reshape(page, "Anna", action, "Anne" if action == "Rename" else "Ben")
    page.goto("/review")
    expect(card).to_contain_text("by claude")
    expect(card.locator("time")).to_have_attribute("datetime", date)


@pytest.mark.parametrize("about", ["Anna", "Anne"])
def test_undoing_a_rename_neither_fuses_nor_splits_people(page, memory, about):
    memory.remember("Rows", about="Anna")
    reshape(page, "Anna", "Rename", "Anne")
    memory.remember("Keeps bees", about=about)
    before = people(memory)
    with page.expect_response("**/undo") as reply:
        press(page, "Undo")
    assert reply.value.status == 409
    assert people(memory) == before


def test_a_merge_tells_of_the_relation_between_the_two(page, memory):
    memory.graph.create_entities([Entity("Anna", "person"), Entity("Ben", "person")])
    memory.graph.create_relations([Relation("Anna", "Ben", "admires")])
    reshape(page, "Anna", "Merge", "Ben")
    expect(page.get_by_role("status")).to_contain_text("admires")


@pytest.mark.parametrize("form", ["New relation", "Edit"])
def test_a_relation_is_not_saved_onto_an_old_name(page, memory, form):
    memory.graph.create("Anna")
    memory.graph.create_relations([Relation("Anna", "Ben", "knows")])
    page.goto("/entity?name=Anna")
    page.get_by_text(form, exact=True).click()
    opened = page.locator("details[open]")
    opened.locator("[name=relation]").fill("admires")
    opened.locator("[name=to]").fill("Cem")
    reshape(page.context.new_page(), "Anna", "Rename", "Anne")
    opened.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text(STALE)
    expect(page.get_by_role("alert")).to_contain_text("admires Cem")
    assert memory.graph.read_graph().relations == [Relation("Anne", "Ben", "knows")]


def test_an_entity_that_has_grown_is_not_deleted_from_a_stale_page(page, memory):
    memory.remember("Rows", about="Anna")
    page.goto("/entity?name=Anna")
    memory.remember("Keeps bees", about="Anna")
    page.get_by_text("Delete this entry").click()
    press(page, "Delete entry")
    expect(page.get_by_role("alert")).to_contain_text(STALE)
    assert people(memory) == {"Anna": ["Rows", "Keeps bees"]}


def test_a_block_stays_whose_it_was(page, memory, profile):
    profile["memory"].write_text(PEOPLE)
    before = owners(memory)
    page.goto("/profile")
    for label, message in (("Pin", "Pinned."), ("Unpin", "No longer pinned.")):
        press(page.locator("[data-item]", has_text="Rows"), label)
        expect(page.get_by_role("status")).to_contain_text(message)
        assert owners(memory) == before
    page.get_by_label("Add something to remember").fill("The boiler is serviced in May.")
    press(page.get_by_role("region", name="Lasting facts"), "Add")
    expect(page.get_by_role("status")).to_contain_text("Saved.")
    (added,) = [pair for pair in owners(memory) if pair not in before]
    assert "boiler" in added[1]
    assert "Anna" not in added[0]
    assert "Ben" not in added[0]
    assert len(owners(memory)) == len(before) + 1


def test_one_edited_word_changes_no_other_byte(page, profile):
    original = (
        "- Lives in Ulm.\r\n- Says \u202bשלום\u202c\u200f on Monday.  \n- Rows.\r- Reads.".encode()
    )
    profile["user"].write_bytes(original)
    page.goto("/profile/edit?file=user")
    box = page.get_by_label("Text", exact=True)
    box.fill(box.input_value().replace("Monday", "Friday"))
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved.")
    assert profile["user"].read_bytes() == original.replace(b"Monday", b"Friday")


@pytest.mark.parametrize("address", ["/profile", "/?q=tea"])
def test_forget_on_a_stale_page_spares_the_same_text_of_another(page, profile, address):
    profile["memory"].write_text(PEOPLE)
    page.goto(address)
    profile["memory"].write_text(rest := PEOPLE.replace("- Likes tea.\n", "", 1))
    press(page.locator("[data-item]", has_text="tea").filter(has_text="Anna"), "Forget")
    expect(page.get_by_role("alert")).to_contain_text(STALE)
    assert profile["memory"].read_text() == rest


@pytest.mark.parametrize("form", ["/note/edit?id=", "/review/edit?ref="])
def test_an_edited_note_keeps_all_that_was_not_edited(page, memory, form):
    saved = memory.notes.save(Draft("Poem", "BODY", scope="user", tags=["verse"]))
    body = "Roses are red,  \nviolets are blue,\\\nsugar is sweet. \r\n\n    so are you"
    tags = ["verse", "v1.2_x"]
    text = saved.location.path.read_text().replace('["verse"]', json.dumps(tags))
    text = text.replace("\n---\n", "\nreviewer: Jo\n---\n").replace("BODY", body)
    saved.location.path.write_bytes(text.encode())
    memory.notes.check()
    page.goto(form + saved.note.id)
    box = page.locator("textarea")
    box.fill(box.input_value().replace("Roses", "Poppies"))
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved.")
    (path,) = set(saved.location.path.parent.glob("*.md")) - {saved.location.path}
    assert body.replace("Roses", "Poppies").encode() in path.read_bytes()
    assert "reviewer: Jo" in path.read_text()
    memory.notes.check()
    assert [list(note.tags) for note in memory.notes.newest(["user"])] == [tags]


def test_a_plain_markdown_note_keeps_its_tags_as_they_are_spelled(page, memory):
    folder = memory.notes.save(Draft("First", "One.", scope="user")).location.path.parent
    front = "---\ntags: [Größe, Work/Garden]\naliases: [beds]\n---\n"
    (folder / "beds.md").write_text(f"{front}# Beds\n\nRaised,  \nin oak.\n", encoding="utf-8")
    memory.notes.check()
    (old,) = [note for note in memory.notes.newest(["user"]) if note.title == "Beds"]
    page.goto(f"/note/edit?id={old.id}")
    page.locator("textarea").fill(old.body.replace("oak", "ash"))
    press(page, "Save")
    expect(page.locator("article")).to_contain_text("in ash")
    memory.notes.check()
    (new,) = [note for note in memory.notes.newest(["user"]) if note.title == "Beds"]
    assert (new.tags, new.body) == (old.tags, old.body.replace("oak", "ash"))
    assert len(new.tags) == 2
    assert "aliases: [beds]" in memory.notes.read(new.id, ["user"]).location.path.read_text()


@pytest.mark.parametrize(("address", "label"), [("/note?id={}", "Retire"), ("/review", "Forget")])
def test_a_note_that_was_edited_by_hand_is_not_retired_unseen(page, memory, address, label):
    saved = memory.notes.save(Draft("Watering", "On Mondays.", scope="user"))
    page.goto(address.format(saved.note.id))
    path = saved.location.path
    path.write_text(text := path.read_text().replace("Mondays", "Thursdays"))
    memory.notes.check()
    press(page, label)
    expect(page.get_by_role("alert")).to_contain_text(STALE)
    assert path.read_text() == text


def test_a_refusal_is_explained_by_its_cause_and_not_by_its_words(page, memory):
    ref = memory.remember("Is the secretary, and will take over in May", about="secretary").ref
    page.goto(f"/review/edit?ref={ref}")
    page.locator("textarea").fill("Her key is ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("looks like a password")
    page.goto("/entity?name=secretary")
    page.get_by_label("New observation").fill("Works mornings")
    memory.graph.rename("secretary", "Dana")
    press(page, "Add observation")
    expect(page.get_by_role("alert")).to_contain_text(STALE)
    expect(page.get_by_role("alert")).to_contain_text("Works mornings")
    expect(page.get_by_role("alert")).not_to_contain_text("password")
