import json
import re
import runpy
import subprocess

import httpx2
import pytest
from playwright.sync_api import expect

from merkwerk.web.dashboard.rendering import markdown
from merkwerk.web.language import Translator, catalog
from support import MERKWERK, ROOT
from support.clients import TOKEN, run, serving
from support.transcripts import append, claude

HOSTILE = '<img src=x onerror=alert(1)> [a](javascript:alert(1)) ![b](https://x.example/b.png) "&'


def test_sign_out_and_in(page, check):
    check(page)  # the empty home page
    page.get_by_role("button", name="Sign out").click()
    page.goto("/history?by=x")
    check(page)
    for token in ("wrong", TOKEN):
        page.get_by_label("token").fill(token)
        page.keyboard.press("Enter")
        page.wait_for_selector("[role=alert]" if token == "wrong" else "nav")
    assert page.url.endswith("/history?by=x")
    assert page.evaluate("document.cookie") == ""


def test_search_forget_and_undo(page, check, client):
    client.call("remember", text="Drinks tea.", about="a/b 'c' 🙂")
    client.call("remember", text=f"Tea: {HOSTILE}")
    page.reload()
    check(page)
    page.get_by_role("searchbox").fill("tea")
    page.keyboard.press("Enter")
    expect(page.locator(".fact")).to_have_count(2)
    expect(page.locator("main img, main a[href^=javascript]")).to_have_count(0)
    check(page)
    page.locator("li", has_text="Drinks").get_by_role("button", name="Forget").click()
    expect(page.locator(".fact")).to_have_count(1)
    page.get_by_role("status").get_by_role("button", name="Undo").click()
    page.get_by_role("link", name="a/b").click()
    expect(page.locator("h1")).to_contain_text("a/b 'c' 🙂")


def test_history_shows_differences_filters_and_undoes(page, check, client, profile):
    client.call("remember", text="The review is on Monday.")
    client.call("revise", match="review", new_text="The review is on Friday.")
    client.call("remember", text=HOSTILE, about=HOSTILE)
    page.goto("/history")
    check(page)
    page.get_by_label("Contains").fill("friday")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("del, ins")).to_have_text(["Monday", "Friday"])
    page.wait_for_load_state()
    page.keyboard.press("j")
    page.keyboard.press("u")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Undone.")
    assert profile["memory"].read_text() == "The review is on Monday.\n"


def test_a_conversation_shows_its_project(page, tmp_path):
    (tmp_path / "studio").mkdir()
    row = claude("Fire the kiln today.", cwd=str(tmp_path / "studio"))
    run("conversations", "import", append(tmp_path / "s1.jsonl", row))
    for address in ("/conversations?q=kiln", "/conversations"):
        page.goto(address)
        expect(page.locator("main")).to_contain_text("project studio")
    page.get_by_role("link", name="Fire the kiln today.").click()
    expect(page.locator("main .muted")).to_contain_text("project studio")


def test_a_conversation_is_found_read_and_forgotten(page, check, tmp_path):
    messages = [{"sender": "human", "text": f"About quokkas. {HOSTILE}"}]
    (tmp_path / "c.json").write_text(
        json.dumps([{"uuid": "1", "name": "Zoo", "chat_messages": messages}])
    )
    run("conversations", "import", tmp_path / "c.json")
    for address in ("/?q=quokka", "/conversations?q=quokka", "/conversations"):
        page.goto(address)
        page.get_by_role("link", name="Zoo").click()
        expect(page.locator("main")).to_contain_text(HOSTILE)
    check(page)
    page.get_by_text("Forget this conversation").click()
    page.get_by_role("button", name="Forget").click()
    expect(page.locator("main")).to_contain_text("No conversations yet.")


def test_a_forged_form_changes_nothing_and_a_redirect_stays_here(served, client, profile):
    change = client.call("remember", text="Stays.")["change"]
    reply = served.http.post("/sign-in", data={"token": TOKEN, "next": "//x.example"})
    assert reply.headers["location"] == "/"
    assert served.http.post("/undo", data={"change": change, "csrf": "x"}).status_code == 403
    assert profile["memory"].exists()
    german_page = served.http.get("/", headers={"Accept-Language": "fr, de-AT;q=0.8, en;q=0.5"})
    assert "Letzte Änderungen" in german_page.text
    assert "default-src 'none'" in german_page.headers["content-security-policy"]


@pytest.mark.parametrize("flags", [["--read-only"], ["--audience", "shared"]])
def test_the_pages_offer_only_what_the_server_allows(flags, profile):
    profile["user"].write_text("- Drinks tea in Ulm.\n")
    profile["memory"].write_text("- Tea is at four.\n")
    with serving(*flags) as served:
        served.http.post("/sign-in", data={"token": TOKEN})
        for address in ("/", "/?q=tea", "/profile", "/graph", "/notes", "/review", "/access"):
            reply = served.http.get(address)
            assert reply.status_code == 200
            assert "/profile/pin" not in reply.text
            assert ("Ulm" if "shared" in flags else "/forget") not in reply.text


def test_a_loss_is_told_until_it_is_undone_or_seen(page, check, served, client, profile):
    client.call("remember", text="Grows tomatoes.")
    profile["memory"].write_text("")
    loss = page.get_by_role("region", name="Something was lost")
    page.goto("/")
    expect(loss).to_contain_text("MEMORY.md")
    check(page)
    loss.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_contain_text("Undone.")
    expect(loss).to_have_count(0)
    assert profile["memory"].read_text() == "Grows tomatoes.\n"
    profile["memory"].unlink()
    served.http.post("/sign-in", data={"token": TOKEN})
    for address in ("/", "/review"):
        text = served.http.get(address, headers={"Accept-Language": "de"}).text
        assert "ging etwas verloren" in text
        assert ">Gesehen<" in text
    page.goto("/review")
    loss.get_by_role("button", name="Seen").click()
    expect(page.locator("h1")).to_have_text("Review")
    expect(loss).to_have_count(0)
    page.goto("/")
    expect(loss).to_have_count(0)


def test_a_loss_that_the_page_did_not_show_is_not_marked_as_seen(page, client, profile):
    for target in profile:
        client.call("remember", text=f"A line in {target}.", target=target)
    profile["memory"].write_text("")
    page.goto("/")
    profile["user"].write_text("")
    page.get_by_role("button", name="Seen").click()
    expect(page.get_by_role("alert")).to_contain_text("no longer as it was")
    page.goto("/")
    expect(page.get_by_role("region", name="Something was lost")).to_contain_text("USER.md")


def test_history_shows_headings_pins_and_changes_of_layout(page, check, profile):
    profile["memory"].write_text("## Anna\n\n- Rows.\n")
    for text in ("## Anne\n\n- Rows.\n", "## Anne\n\n\n- Rows.\n"):
        page.goto("/profile/edit?file=memory")
        page.get_by_label("Text", exact=True).fill(text)
        page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Pin", exact=True).click()
    expect(page.get_by_role("status")).to_contain_text("Pinned.")
    page.goto("/history")
    pin, layout, renamed = (page.locator("[data-item]").nth(n) for n in range(3))
    expect(pin.locator(".badge", has_text="pinned")).to_have_text("pinned")
    expect(renamed.locator(".edit", has_text="heading").locator("del, ins")).to_have_text(
        ["Anna", "Anne"]
    )
    expect(layout).to_contain_text("only how the file is laid out")
    expect(layout.get_by_role("link", name="Undo")).to_be_visible()
    check(page)


def test_the_command_prints_a_link_that_works_once():
    with subprocess.Popen(
        [MERKWERK, "dashboard", "--no-open"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            process.stdout.readline()
            link = process.stdout.readline().strip()
            first, second = (httpx2.get(link, follow_redirects=True, trust_env=False) for _ in "12")
        finally:
            process.terminate()
    assert (first.status_code, second.status_code) == (200, 401)
    assert "What your assistants remember" in first.text


def test_every_text_has_its_german():
    assert runpy.run_path(ROOT / "scripts/translations")["texts"]() == catalog("de").keys()
    for english, text in catalog("de").items():
        assert set(re.findall(r"\{\w+\}", text)) <= set(re.findall(r"\{\w+\}", english))
    assert Translator("de")("{count}", count=1234) == "1.234"


@pytest.mark.parametrize(
    "text",
    [
        '[x]: https://a.example "hidden"',
        '[x](https://a.example "hidden")',
        "| a |\n|-|\n| 1 | hidden |",
    ],
)
def test_rendering_hides_no_word(text):
    assert "hidden" in markdown(text).striptags()
