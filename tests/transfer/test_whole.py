"""Every word of a source is findable after an import, or the report names its file."""

import json
import random
import unicodedata
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from merkwerk.caller import Caller
from merkwerk.journal.changes import Change
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.settings import Settings
from merkwerk.stores.notes.drafts import Draft
from merkwerk.transfer.importing import import_path

NFC, NFD = (unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD"))
# Each @ becomes a word that stands nowhere else.
PROPERTIES = [
    *("title: @", "title: @ #@", "name: @", "description: @ #4 @", "description: @: @"),
    *('description: "@" @', "description: >\n  @\n  @", "description: [@] @", "@: @", "# @"),
    *("aliases:\n  - @\n  - @ # @", "aliases: [@, '@']", "tags: [@, #@]", "tags:\n- @/@"),
    *("tags: ж@ @", 'up: "[[@]]"', "up: [[@|@]]", "@:\n\t@: @", "@: {@: [@]}", "@: *@", "@:"),
    *("metadata:\n  type: @\n  @: @", "status: @", "date: @", "kind: @", "type: @", "@ @"),
    "title: " + "long " * 50 + "@",
]
BLOCKS = [
    *("@ @", "# @", "## @\n\n- @\n  - @", "```@\n@\n```", "<!-- @ -->", "| @ |\n|---|\n| @ |"),
    *("> [!@] @", "[@]: https://example.org/@", "@\f@", "- [@] @ #@", "- @ [[@]]", "filler " * 60),
]
INDEX = ["- [@]({}) — @", "- [@](./{}): @\n  @", "## @\n* [@]({})", "See [@]({}), @.", "@ `{}`"]


@pytest.fixture
def memory():
    with Memory.of(Home(Settings.load()), Caller.owner("cli", Path.cwd())) as opened:
        yield opened


@pytest.fixture
def source(tmp_path):
    def write(contents):
        for name, text in contents.items():
            (path := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        return tmp_path / "source"

    return write


def notes(memory):
    stored = memory.database.run(lambda: memory.notes.open().everything())
    return {entry.note.title: entry.note for entry in stored}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("layout", ["vault", "auto-memory", "claude.ai"])
def test_every_word_is_found_or_its_file_is_named(memory, source, layout, seed):
    rng, used = random.Random(f"{layout}{seed}"), []

    def filled(template):
        first, *rest = template.split("@")
        for tail in rest:
            word = "".join(rng.choices("bdgkmpvxz", k=9))
            used.append("ж" * first.endswith("ж") + word)
            first += word + tail
        return first

    files, readable = {}, []
    for _ in range(10):
        matter = "\n".join(["---", "@: @", *rng.sample(PROPERTIES, 5), "---", ""])
        text = rng.choice([matter, matter, "<!-- @ -->\n" + matter, "@\n\n"])
        text += "\n\n".join(rng.sample(BLOCKS, rng.randrange(5)))
        name = filled(rng.choice(["@.md", "@_@.md", "@/@.md", "@/@/@-@.md"]))
        files[name] = filled(text).replace("\n", rng.choice(["\n", "\r\n"]))
        readable.append(name)
    if layout == "auto-memory":
        lines = (filled(rng.choice(INDEX)).format(name) for name in readable)
        files |= {"MEMORY.md": "\n".join(["Ask [first](a.md).", *lines]), "a.md": filled("@")}
    elif layout == "claude.ai":
        record = {
            "conversations_memory": filled("@"),
            "project_memories": {filled("@"): filled("@")},
            "memory_files": [{"path": f"/{n}", "content": text} for n, text in files.items()],
        }
        files = {rng.choice(["memories.json", "memories/1.json"]): json.dumps(record)}
    unread = {".draft.md": "hidden", "board.canvas": "{}", "scan.pdf": "%PDF"}
    folder = source(files | unread)
    report = import_path(memory, folder)
    assert {remark.where for remark in report.skipped} == set(unread)
    assert [word for word in used if not memory.recall(word).items] == []
    assert not import_path(memory, folder).added


def test_fields_survive_what_yaml_misreads(memory, source):
    text = (
        "---\nname: style\ndescription: Tests: see PR #41\nmetadata: {type: feedback}\n"
        "Tags:\n  - #go\nDate created: 2024-03-01\nupdated: '2024-04-02'\n---\nNo mocks. #unit `#x`"
    )
    import_path(memory, source({"style.md": text, "2023-05-06.md": "Rain"}))
    note = notes(memory)["style"]
    assert (note.kind, note.tags) == ("lesson", ("go", "unit"))
    assert (note.created_at[:10], note.updated_at[:10]) == ("2024-03-01", "2024-04-02")
    assert note.body.startswith("Tests: see PR #41\n")
    assert notes(memory)["2023-05-06"].created_at == "2023-05-06T00:00:00.000Z"


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("status: Superseded by ADR 7", "superseded"),
        ("status:\n  - deprecated", "superseded"),
        ('superseded_by: "[[Cloud]]"', "superseded"),
        ("status: rejected # too dear\nwhy: a: b", "rejected"),
        ("status: draft\nsuperseded_by: null", "active"),
    ],
)
def test_a_retired_note_is_not_revived(memory, source, line, status):
    folder = source({"Host.md": f"---\n{line}\n---\n## Observations\n- [fact] On the rack"})
    report = import_path(memory, folder)
    assert notes(memory)["Host"].status == status
    assert bool(memory.recall("rack").items) == (status == "active")
    assert any(status in remark.reason for remark in report.notices) == (status != "active")
    assert not import_path(memory, folder).added


def test_the_same_file_in_two_folders_makes_two_notes(memory, source):
    import_path(memory, source({"Ida/diet.md": "No nuts", "Carl/diet.md": "No nuts"}))
    assert all("No nuts" in memory.recall(name).items[0].text for name in ("Ida", "Carl"))


def test_basic_memory_fills_the_graph(memory, source, graph_file):
    ida = (
        "---\ntitle: Ida\ntype: person\npermalink: ida\n---\n# Ida\n"
        "- [role] Pilot #sea (since 2020)\n"
        "- [x] Call her\n- [site](https://example.org)\n```\n- [code] no\n```\n"
        "- works_at [[firms/port]] (nights)\n- 'sails with' [[Carl]]\n- we met [[Carl]]\n"
        "## Her son\n- [age] Nine\n"
    )
    port = "---\ntitle: Port of Kiel\npermalink: firms/port\n---\nBusy"
    import_path(memory, source({"ida.md": ida, "p.md": port, "plain.md": "- [todo] Paint"}))
    person, firm, *relations = map(json.loads, graph_file.read_text().splitlines())
    assert (person["name"], person["entityType"], firm["name"]) == ("Ida", "person", "Port of Kiel")
    assert person["observations"] == ["[role] Pilot #sea (since 2020)", "Her son: [age] Nine"]
    verbs = {relation["relationType"]: relation["to"] for relation in relations}
    assert verbs == {"works_at": "Port of Kiel", "sails with": "Carl"}


@pytest.mark.parametrize(
    ("stored", "expected"),
    [([NFC], {NFC: ["rows"]}), ([NFC, NFD], {NFC: [], NFD: ["rows"]}), ([], {NFD: ["rows"]})],
)
def test_a_name_in_either_unicode_form(memory, source, graph_file, stored, expected):
    def entity(name, *texts):
        return json.dumps({"name": name, "entityType": "person", "observations": texts}) + "\n"

    graph_file.write_text("".join(map(entity, stored)))
    knows = json.dumps({"from": NFD, "to": "Carl", "relationType": "knows"})
    path = source({"g.jsonl": entity(NFD, "rows") + entity(NFC) + knows}) / "g.jsonl"
    import_path(memory, path)
    *entities, relation = map(json.loads, graph_file.read_text("utf-8").splitlines())
    assert {e["name"]: e["observations"] for e in entities} == expected
    assert expected[relation["from"]] == ["rows"]
    assert not import_path(memory, path).added


@pytest.mark.parametrize("packed", [False, True])
def test_a_split_export_names_what_it_leaves(memory, source, tmp_path, packed):
    path = source({"manifest.json": "{}"})
    parts = {
        "memories-000.zip": ("memories/1.json", {"conversations_memory": "Sails", "new": "Rows"}),
        "memories-001.zip": ("memories.json", [{"project_memories": {"a": "Rust", "b": [1]}}]),
        "conversations-000.zip": ("conversations.json", []),
    }
    for name, (member, value) in parts.items():
        with zipfile.ZipFile(path / name, "w") as archive:
            archive.writestr(member, json.dumps(value))
    if packed:
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
            for file in path.iterdir():
                archive.write(file, file.name)
        path = tmp_path / "all.zip"
    report = import_path(memory, path)
    assert report.added == {"user notes": 2}
    named = " ".join(remark.where for remark in report.skipped)
    assert all(n in named for n in ("manifest", "conversations-000", ": new", "project_memories b"))


def test_a_vault_names_what_it_leaves(memory, source):
    note = "---\nowner: Ida\n---\nThe port is Kiel"
    report = import_path(memory, source({".ecc/memory/team/facts/mem_port.md": note, "a.md": "x"}))
    assert [remark.where for remark in report.skipped] == ["a.md"]
    assert report.notices[0].reason.endswith(": owner.")


def test_what_the_first_release_imported_is_not_added_again(memory, source):
    folder = source({"Film.md": "---\ndirector: Varga\n---\nSeen twice."})
    # The id is the one that the release gave to this file.
    note = replace(
        Draft("Film", "Seen twice.").admit("import", "2026-01-01")[0],
        id="mem_import_831f32855fda39fd7248",
    )
    change = Change("cli", "import")

    def as_released():
        vault = memory.notes.vault_for_saving("project")
        with memory.home.stores.changing(memory.caller, change, [vault]) as (editor,):
            editor.create(note)

    memory.database.run(as_released)
    report = import_path(memory, folder)
    assert not report.added
    assert f"undo {change.id}" in report.skipped[0].reason
    memory.undo(change.id)
    assert import_path(memory, folder).added == {"project notes": 1}
    assert memory.recall("Varga").items
