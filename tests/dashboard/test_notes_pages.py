import shutil

from playwright.sync_api import expect

from merkwerk.memory import Memory
from merkwerk.stores.notes.drafts import Draft


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def save(project, title, body="Some text.", **fields):
    project.mkdir(exist_ok=True)
    with Memory(project=project) as memory:
        return memory.notes.save(Draft(title, body, **fields))


def test_new_edit_retire_and_undo(page, check):
    page.goto("/notes")
    expect(page.locator("main")).to_contain_text("No notes yet")
    press(page, "New note")
    check(page)
    page.get_by_label("Title").fill("Sourdough")
    page.get_by_label("Text", exact=True).fill("Feed it **daily**.")
    page.get_by_label("Tags").fill("Baking, #home")
    press(page, "Save")
    expect(page.locator("article strong")).to_have_text("daily")
    press(page, "Edit")
    page.get_by_label("Text", exact=True).fill("Feed it weekly.")
    press(page, "Save")
    expect(page.get_by_role("region", name="Links to")).to_contain_text("Replaced")
    check(page)
    press(page, "Retire")
    expect(page.locator("main")).to_contain_text("no longer find")
    press(page, "Undo")
    page.goto("/notes?tag=baking")
    expect(page.locator("[data-item]")).to_contain_text(["weekly"])
    expect(page.locator("[data-item]")).to_have_count(1)
    check(page)


def test_a_conflicting_edit_keeps_the_text(page, check, tmp_path):
    note = save(tmp_path / "garden", "Watering", "On Mondays.").note
    page.goto(f"/note/edit?id={note.id}")
    page.get_by_label("Text", exact=True).fill("On Sundays.")
    with Memory(project=tmp_path / "garden") as memory:
        memory.revise(note.id, "On Fridays.")
        press(page, "Save")
        expect(page.locator("del")).to_contain_text("Fridays")
        expect(page.get_by_label("Text", exact=True)).to_have_value("On Sundays.")
        check(page)
        press(page, "Save my text anyway")
        expect(page.locator("article")).to_have_text("On Sundays.")
        assert [note.body for note in memory.notes.newest(["project"])] == ["On Sundays."]


def test_filters_paging_and_backlinks_over_all_projects(page, tmp_path):
    first = save(tmp_path / "garden", "Compost", kind="lesson").note
    save(tmp_path / "garden", "Beds", "Raised.", links=[first.id], scope="team")
    folder = save(tmp_path / "shop", "Prices").location.path.parent
    for number in range(30):
        (folder / f"{number}.md").write_text(f"Order {number}")
    save(tmp_path / "gone", "Lost")
    shutil.rmtree(tmp_path / "gone")
    items = page.locator("[data-item] h2")
    page.goto("/notes?page=2")
    expect(items).to_have_count(3)
    page.get_by_label("Project", exact=True).select_option(label="garden")
    press(page, "Filter")
    expect(items).to_have_text(["Beds", "Compost"])
    page.goto("/notes?scope=team")
    expect(items).to_have_text(["Beds"])
    page.goto("/notes?kind=lesson")
    items.get_by_role("link").click()
    expect(page.get_by_role("region", name="Linked from")).to_contain_text("Beds")


def test_the_same_id_in_two_clones(page, tmp_path):
    saved = save(tmp_path / "one", "Release", scope="team")
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    with Memory(project=tmp_path / "two") as memory:
        memory.notes.search()
        page.goto(f"/item/{saved.note.id}")
        page.get_by_role("region", name="Other copies").get_by_role("link").click()
        press(page, "Retire")
        expect(page.locator("main")).to_contain_text("no longer find")
        assert not memory.notes.read(saved.note.id).note.active
    assert 'status: "active"' in saved.location.path.read_text()


def test_hostile_text_stays_text(page, check, tmp_path):
    title = '<img src=x onerror=alert(1)> a/b "c" 🐝'
    body = "Hi </textarea><script>alert(1)</script> [a](javascript:alert(1)) ![b](/nowhere.png)"
    save(tmp_path / "it's & more", title, body)
    active = page.locator("main :is(script, img, [href^=javascript])")
    page.goto("/notes")
    expect(active).to_have_count(0)
    page.get_by_role("link", name=title).click()
    expect(page.locator("h1")).to_have_text(title)
    expect(active).to_have_count(0)
    check(page)
    press(page, "Edit")
    expect(page.get_by_label("Text", exact=True)).to_have_value(body)
