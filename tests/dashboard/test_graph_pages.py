import json
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from merkwerk.errors import BadInput, NotAllowed
from merkwerk.memory import Memory

SECRET = "key ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
HOSTILE = [
    "<img src=https://example.invalid/a.png onerror=alert(1)>",
    'a/../b?c=1&d#e%20 "it\'s" 🦉',
    "javascript:alert(1)",
    "two\r\nlines ",
]


def entity(name, *texts, kind="person", **extra):
    return {"type": "entity", "name": name, "entityType": kind, "observations": texts, **extra}


def relation(source, kind, target, **extra):
    return {"type": "relation", "from": source, "to": target, "relationType": kind, **extra}


def write(path, *records):
    lines = (json.dumps(r, separators=(",", ":"), ensure_ascii=False) + "\n" for r in records)
    path.write_bytes("".join(lines).encode())
    return path.read_bytes()


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def triples(path):
    return [(r["from"], r["relationType"], r["to"]) for r in read(path) if "from" in r]


def visit(page, name):
    page.goto("/entity?" + urlencode({"name": name}))


def press(within, label):
    within.get_by_role("button", name=label, exact=True).first.click()


def submit(page, fold, field, text, button):
    page.get_by_text(fold).click()
    page.get_by_label(field).fill(text)
    press(page, button)


@pytest.fixture
def original(graph_file):
    return write(
        graph_file,
        entity("Mira Holt", "Rows on Sundays", "Likes tea"),
        entity("Mira", "Likes tea", "Has a dog", colour="red"),
        entity("Boathouse", "On the canal", kind="place"),
        relation("Mira Holt", "visits", "Boathouse"),
        relation("Mira", "visits", "Boathouse"),
        relation("Mira", "cleans", "Boathouse", weight=2),
        relation("Boathouse", "faces", "Canal"),
        relation("Mira", "is", "Mira Holt"),
        relation("Mira", "trusts", "Mira"),
    )


@pytest.mark.parametrize(
    "act",
    [
        lambda g: g.rename("Mira", "Mira H."),
        lambda g: g.rename("Mira", "Canal"),
        lambda g: g.merge("Mira", "Mira Holt"),
        lambda g: g.merge("Mira", "Boathouse"),
        lambda g: g.retype("Mira", "friend"),
        lambda g: g.relate("Mira", ("Mira", "Boathouse", "cleans"), ("Canal", "Mira", "wets")),
        lambda g: g.delete_entities(["Mira"]),
    ],
)
def test_undo_restores_the_file_and_so_does_undoing_that(original, graph_file, act):
    with Memory() as memory:
        correction = act(memory.graph)
        changed = graph_file.read_bytes()
        assert changed != original
        served = [r.as_json() for r in memory.graph.read_graph().relations]
        assert [(r["from"], r["relationType"], r["to"]) for r in served] == triples(graph_file)
        undone = memory.undo(correction.change)
        assert graph_file.read_bytes() == original
        memory.undo(undone.change)
        assert graph_file.read_bytes() == changed


@pytest.mark.parametrize(("verb", "other"), [("rename", "Box"), ("merge", "Host")])
def test_a_withheld_secret_stays_in_the_file(graph_file, verb, other):
    before = write(graph_file, entity("Server", "In the attic", SECRET), entity("Host"))
    with Memory() as memory:
        correction = getattr(memory.graph, verb)("Server", other)
        assert SECRET in graph_file.read_text()
        assert not memory.graph.open_nodes(["Server"]).entities
        memory.undo(correction.change)
    assert graph_file.read_bytes() == before


def test_corrections_pass_the_guard_and_the_right_to_write(original, graph_file):
    with Memory() as memory:
        for act in (
            memory.graph.rename,
            memory.graph.retype,
            lambda n, t: memory.remember(t, about=n),
        ):
            with pytest.raises(BadInput, match="secret"):
                act("Mira", SECRET)
    with Memory(read_only=True) as memory, pytest.raises(NotAllowed):
        memory.graph.delete_entities(["Mira"])
    assert graph_file.read_bytes() == original


def test_the_list_follows_each_kind_of_change(original, graph_file):
    with Memory() as memory, Memory() as other:

        def names():
            return [row.name for row in memory.graph.entities().entities.rows]

        assert names()
        write(graph_file, entity("Zoe"))
        assert names() == ["Zoe"]
        memory.graph.create("Ärmel")
        assert names() == ["Ärmel", "Zoe"]
        other.graph.rename("Zoe", "Ada")
        assert names() == ["Ada", "Ärmel"]


def test_the_list_pages_filters_and_adds(page, check, graph_file):
    write(graph_file, entity("Öresund", kind="place"), *(entity(f"P{n:02}") for n in range(40)))
    page.goto("/graph?type=person&page=2")
    expect(page.get_by_text("31 to 40 of 40")).to_be_visible()
    page.get_by_label("Name contains").fill("öre")
    page.locator("select[name=type]").select_option("place")
    press(page, "Filter")
    expect(page.locator(".entities a")).to_have_text(["Öresund"])
    check(page)
    page.get_by_text("New entry").click()
    page.get_by_label("Name", exact=True).fill("Ferry")
    press(page, "Add entry")
    expect(page.locator("h1")).to_have_text("Ferry")


def test_observations_and_relations_are_edited_in_place(original, page, check, graph_file):
    visit(page, "Mira")
    for old, field, new in [
        ("Likes tea", "textarea", "Likes cocoa"),
        ("cleans", "[name=relation]", "owns"),
    ]:
        row = page.locator("[data-item]", has_text=old)
        row.get_by_text("Edit").click()
        row.locator(field).fill(new)
        press(row, "Save")
        expect(page.locator(".said", has_text=new)).to_be_visible()
    press(page.locator("[data-item]", has_text="Has a dog"), "Delete")
    expect(page.get_by_text("Observation deleted.")).to_be_visible()
    page.get_by_label("New observation").fill("Has a cat")
    press(page, "Add observation")
    expect(page.locator(".said", has_text="Has a cat")).to_be_visible()
    assert read(graph_file)[1]["observations"] == ["Likes cocoa", "Has a cat"]
    assert read(graph_file)[5] == relation("Mira", "owns", "Boathouse", weight=2)
    check(page)


def test_a_refusal_keeps_the_typed_text(original, page, graph_file):
    visit(page, "Mira")
    submit(page, "Change the name", "New name", "Boathouse", "Rename")
    expect(page.get_by_role("alert")).to_contain_text("Another entry has that name")
    expect(page.get_by_label("New name")).to_have_value("Boathouse")
    row = page.locator("[data-item]", has_text="Has a dog")
    row.get_by_text("Edit").click()
    row.locator("textarea").fill("Has two dogs")
    graph_file.write_bytes(original.replace(b"a dog", b"a puppy"))
    press(row, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Has two dogs")


def test_rename_merge_and_undo(original, page, graph_file):
    visit(page, "Mira")
    submit(page, "Change the name", "New name", "Mira H.", "Rename")
    expect(page.locator("h1")).to_have_text("Mira H.")
    assert graph_file.read_bytes() == original.replace(b'"Mira"', b'"Mira H."')
    press(page, "Undo")
    page.wait_for_load_state()
    assert graph_file.read_bytes() == original
    visit(page, "Mira")
    page.get_by_text("Merge with a duplicate").click()
    press(page, "Merge into that one")
    expect(page.locator("h1")).to_have_text("Mira Holt")
    kept = read(graph_file)[0]
    assert kept["observations"] == ["Rows on Sundays", "Likes tea", "Has a dog"]
    assert kept["colour"] == "red"
    assert [kind for _, kind, _ in triples(graph_file)] == ["visits", "cleans", "faces", "trusts"]
    press(page, "Undo")
    page.wait_for_load_state()
    assert graph_file.read_bytes() == original


def test_hostile_names_are_text_and_work_in_links_and_forms(page, check, graph_file):
    entities = [entity(name, name, kind=name) for name in ["Hub", *HOSTILE]]
    write(graph_file, *entities, *(relation("Hub", name, name) for name in HOSTILE))
    for name in HOSTILE:
        visit(page, "Hub")
        page.locator(".picture").get_by_role("link", name=" ".join(name.split())).click()
        expect(page.locator("h1")).to_have_text(name)
        assert not page.locator("main img, main a[href^=javascript]").count()
        press(page.locator("#relations"), "Delete")
        expect(page.get_by_text("Relation deleted.")).to_be_visible()
    assert not triples(graph_file)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/graph")
    check(page)


def test_the_picture_has_whole_labels_and_says_what_it_left_out(page, check, graph_file):
    long = "A neighbour whose name goes on for rather a long while"
    links = (relation("Hub", "knows", f"{long} {n}") for n in range(50))
    write(graph_file, entity("Hub"), *links)
    visit(page, "Hub")
    expect(page.get_by_text("of 50 neighbours")).to_be_visible()
    check(page)
    page.set_viewport_size({"width": 375, "height": 700})
    node = page.locator(".picture a").first
    expect(node).to_contain_text(long)
    assert node.evaluate("n => n.scrollWidth <= n.clientWidth")
    assert node.evaluate("n => parseFloat(getComputedStyle(n).fontSize)") >= 13
    node.hover()
    before = page.evaluate("scrollY")
    page.mouse.wheel(0, 200)
    page.wait_for_function("before => scrollY > before", arg=before)
    node.click()
    expect(page.get_by_text("Relations mention it")).to_be_visible()
