"""The switch between a person's spaces, in a browser."""

import json

from playwright.sync_api import expect

from support.clients import run


def test_a_single_user_sees_nothing_of_spaces(page):
    for path in ("/", "/access"):
        page.goto(path)
        expect(page.locator("body")).not_to_contain_text("space")


def test_a_person_signs_in_switches_and_writes_for_the_team(page, check):
    token = json.loads(run("person", "add", "anna", "--json").stdout)["token"]
    run("space", "add", name := "<b>Team</b> " + "Nord" * 40)
    run("space", "share", name, "anna")
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Your token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_label("Space").select_option(label=name)
    page.get_by_role("button", name="Switch").click()
    expect(page.locator("#shared-space")).to_contain_text(name)
    for link in page.locator("nav[aria-label=Sections] a").all():
        assert page.request.get(link.get_attribute("href")).ok
    page.goto("/access")
    check(page)
    page.goto("/profile")
    page.locator("textarea[name=text]").fill("The kiln is shared.")
    page.locator("form[action='/profile/add'] button").click()
    expect(page.get_by_role("status")).to_contain_text("Saved")
    assert "anna/dashboard" in run("recall", "kiln", "--space", name).stdout
