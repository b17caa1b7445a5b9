"""Projects, people, health, import and export, and what a page does that cannot be shown."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from merkwerk.memory import Memory
from merkwerk.stores.notes.drafts import Draft
from support.clients import TOKEN, run, serving
from support.graphs import as_lines, entity, relation, write_graph
from support.spaces import Team, signed_in


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def test_a_project_shows_what_it_has_and_a_fact_moves_out_and_in(page, check, tmp_path):
    (shop := tmp_path / "shop/.git").mkdir(parents=True)
    with Memory(project=shop.parent) as memory:
        memory.remember("Uses pnpm.", target="project")
        memory.remember("Never on Fridays.", target="project", pinned=True)
        memory.notes.save(Draft("Where we are", "The cart is half done.", kind="handoff"))
    page.goto("/projects")
    check(page)
    page.get_by_role("link", name="shop").click()
    for region, text in {"Facts": "pnpm", "Pinned": "Fridays", "last handoff": "cart"}.items():
        expect(page.get_by_role("region", name=region)).to_contain_text(text)
    check(page)
    press(page.get_by_role("region", name="Facts"), "Holds everywhere")
    expect(page.get_by_role("status")).to_contain_text("everywhere")
    assert "pnpm" in run("recall", "pnpm").stdout
    page.goto("/profile")
    page.get_by_text("Move to a project").click()
    page.get_by_label("Project").select_option("shop")
    press(page, "Move")
    expect(page.get_by_role("status")).to_contain_text("only in shop")
    assert "Uses pnpm" not in run("recall", "pnpm").stdout


def test_the_owner_adds_shares_and_removes_and_a_person_cannot(page, check):
    page.goto("/people")
    page.get_by_label("Name of the person").fill("anna")
    press(page, "Add person")
    token = page.get_by_label("The token for anna").input_value()
    page.get_by_label("Name of a new space").fill("team")
    press(page, "Add space")
    press(page, "Let in")
    expect(page.get_by_role("region", name="team")).to_contain_text("May read and write")
    check(page)
    run("remember", "The owner's own secret plan.")
    with page.context.browser.new_page(base_url=page.url) as anna:
        anna.goto("/")
        anna.get_by_label("Your token").fill(token)
        press(anna, "Sign in")
        assert "Only the server" in anna.goto("/people").text()
        assert ".merkwerk" not in anna.goto("/health").text()
        anna.goto("/transfer")
        with anna.expect_download() as download:
            press(anna, "Download")
        with zipfile.ZipFile(download.value.path()) as archive:
            assert not any(b"secret plan" in archive.read(name) for name in archive.namelist())
        page.locator("summary", has_text="anna").click()
        press(page, "Remove anna")
        expect(page.get_by_role("status")).to_contain_text("set aside")
        anna.goto("/")
        expect(anna.get_by_label("Your token")).to_be_visible()


def test_health_names_a_broken_line_and_the_clients(graph_file, page, check):
    graph_file.write_text(as_lines(entity("Ada")) + "{broken\n")
    run("install", "cursor", "--no-runtime")
    page.goto("/health")
    press(page, "Check every file")
    expect(page.get_by_role("region", name="Problems")).to_contain_text("memory.jsonl")
    expect(page.get_by_role("region", name="Connected")).to_contain_text("cursor")
    check(page)


def test_an_upload_is_stored_only_after_its_preview(page, check, tmp_path):
    write_graph(upload := tmp_path / "graph.jsonl", entity("Ada", "Plays the cello."))
    page.goto("/transfer")
    check(page)
    page.get_by_label("Files").set_input_files(upload)
    press(page, "Show a preview")
    expect(page.get_by_role("region", name="would be added")).to_contain_text("Observations: 1")
    expect(page.locator("#first-texts")).to_have_text("Ada: Plays the cello.")
    check(page)
    assert "Plays" not in run("recall", "cello").stdout
    press(page, "Import")
    expect(page.get_by_role("status")).to_contain_text("Imported")
    assert "Plays" in run("recall", "cello").stdout


def test_a_wrong_address_gets_a_proper_page(page, check):
    for path, status in {"/no/such": 404, "/undo": 405}.items():
        assert page.goto(path).status == status
        expect(page.get_by_role("link", name="To the home page")).to_be_visible()
        check(page)


def test_a_reader_is_offered_only_what_works(graph_file, page):
    write_graph(graph_file, entity("Ada", "Plays the cello."), relation("Ada", "Ben"))
    run("remember", "Owns a cello.")
    with Memory() as memory:
        note = memory.notes.save(Draft("Cello", "Tune it.")).note
    paths = ["/", "/?q=cello", "/profile", "/graph", "/entity?name=Ada", "/notes", "/review"]
    with serving("--read-only") as server, page.context.browser.new_page() as reader:
        reader.goto(f"{server.base}/?token={TOKEN}")
        for path in (*paths, f"/note?id={note.id}", "/history", "/projects"):
            assert reader.goto(server.base + path).ok
            expect(reader.locator("main form[method=post], main a.button")).to_have_count(0)


def test_a_refusal_names_no_argument(client, page):
    ref = client.call("remember", text="Owns a kayak.")["ref"]
    page.goto(f"/review/edit?ref={ref}")
    page.get_by_label("What should be remembered").fill("  ")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_have_text("A field is empty. Fill it in and try again.")


def test_a_personal_note_that_no_assistant_may_read_says_so(page):
    with Memory() as memory:
        note = memory.notes.save(Draft("Diary", "Private.", scope="user")).note
    page.goto(f"/note?id={note.id}")
    expect(page.locator(".warning")).to_contain_text("ECC_MEMORY_ALLOW_USER_SCOPE")


def test_no_page_gives_a_person_the_project_that_the_server_runs_in(tmp_path):
    (tmp_path / "project/.git").mkdir()
    with Memory(project=tmp_path / "project") as memory:
        memory.notes.save(Draft("The owner's plan", "Private.", kind="handoff"))
        token = Team(memory.home).tokens["anna"]
    with serving() as server, signed_in(server, token) as anna:
        assert anna.post("/health", data={"csrf": anna.csrf}).status_code == 200
        for path in re.findall(r'<a href="(/\w*)"', anna.get("/").text) * 2:
            page = anna.get(path).text
            assert "s plan" not in page, path
            assert str(tmp_path) not in page, path


def test_a_preview_shows_the_texts_of_a_profile_and_of_notes(page):
    for name, shown in {"USER.md": "Rows daily.", "Sport.md": "Sport: Rows daily."}.items():
        page.goto("/transfer")
        file = {"name": name, "mimeType": "text/markdown", "buffer": b"Rows daily.\n"}
        page.get_by_label("Files").set_input_files(file)
        press(page, "Show a preview")
        expect(page.locator("#first-texts")).to_have_text(shown)


@pytest.mark.parametrize("later_notes", [1, 31])
def test_a_project_shows_its_last_handoff_once(later_notes, served, tmp_path):
    (shop := tmp_path / "shop/.git").mkdir(parents=True)
    with Memory(project=shop.parent) as memory:
        memory.notes.save(Draft("Where we are", "The cart is half done.", kind="handoff"))
        for number in range(later_notes):
            memory.notes.save(Draft(f"Step {number}", f"Step {number} is done."))
    with signed_in(served, TOKEN) as browser:
        page = browser.get("/project?name=shop").text
    assert (page.count("Where we are"), "half done" in page, "Step" in page) == (1, True, True)


@pytest.mark.parametrize("name", ["sync.json", "installed.json"])
def test_the_health_page_names_a_damaged_file_instead_of_failing_on_it(name, served, home):
    with signed_in(served, TOKEN) as browser:
        (home / name).write_text("{")
        page = browser.get("/health")
    assert (page.status_code, name in page.text) == (200, True)


def test_an_import_form_with_garbled_files_asks_for_them_again(served):
    with signed_in(served, TOKEN) as browser:
        for bundle in ("a", "ä"):
            page = browser.post("/transfer", data={"csrf": browser.csrf, "bundle": bundle})
            assert (page.status_code, "Choose a file first" in page.text) == (400, True)
