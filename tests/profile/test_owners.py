"""A block stays under the headings that say whose it is."""

import random

import pytest

from merkwerk import Memory
from merkwerk.stores.profile import splicing
from merkwerk.stores.profile.document import Document
from merkwerk.transfer.importing import import_path

FILES = [
    "## Mara\n\n- Is vegan.\n",
    "# Mara\n\n- Is vegan.\n\n# Timo\n\n- Rows.\n",
    "# Memory\n\n## Mara\n\n### Allergies\n\n- Peanuts\n\n## Timo\n\n### Allergies\n\n- Shellfish",
    "Plain.\n\n## Pinned\n\n### Mara\n\nSleeps late.\n\n## Notes\n\nOther.\n\n### Timo\n\nRows.\n",
    "**Mara:**\n- Is vegan.\n- Sings.\n\nTimo:\n\n1. Rows.\n",
    "## A\r\n### B\r\n#### C\r\n##### D\r\n###### E\r\ndeep\r\n",
    "## Mara\n§\nIs vegan.\n§\n## Timo\n§\nRows.\n",
]


def owners(document):
    return sorted((block.key, block.about) for block in document.blocks)


@pytest.mark.parametrize("seed", range(70))
def test_no_addition_or_pin_changes_whose_a_block_is(seed):
    chance = random.Random(seed)
    document = Document.parse("memory", FILES[seed % len(FILES)])
    expected = owners(document)
    for step in range(8):
        if chance.random() < 0.4:
            raw, pinned, trail = chance.choice(["- ", ""]) + f"New {step}.", step % 3 == 0, ()
            expected.append((f"New {step}.", ""))
        else:
            number = chance.choice([n for n, b in enumerate(document.blocks) if ":" not in b.raw])
            block = document.blocks[number]
            raw, pinned, trail = block.raw, not block.pinned, block.trail
            document = splicing.remove(document, number)
        document = splicing.insert(document, raw, pinned, trail)
        assert document == Document.parse("memory", document.text)
        assert owners(document) == sorted(expected)


@pytest.mark.parametrize("ours", FILES)
@pytest.mark.parametrize("theirs", FILES[1:5])
def test_an_import_keeps_every_owner(ours, theirs, profile, tmp_path):
    profile["memory"].write_bytes(ours.encode())
    (source := tmp_path / "MEMORY.md").write_text(theirs)
    with Memory() as memory:
        import_path(memory, source)
        assert not import_path(memory, source).change
    wanted = {*owners(Document.parse("memory", ours)), *owners(Document.parse("memory", theirs))}
    assert set(owners(Document.parse("memory", profile["memory"].read_text()))) == wanted


def test_about_names_every_owner_and_no_heading_of_ours(client, profile):
    profile["memory"].write_text(FILES[2])
    client.call("remember", text="Is learning Dutch.")
    assert client.call("recall", query="shellfish")["items"][0]["about"] == "Timo › Allergies"
    assert "about" not in client.call("recall", query="Dutch")["items"][0]


def test_a_lead_in_is_told_with_its_list_and_not_alone(client, profile):
    profile["memory"].write_text("Never on a Friday:\n-\xa0Deploy.\n-\xa0Migrate.\n")
    items = client.call("recall", query="Friday")["items"]
    assert {(item["about"], item["text"]) for item in items} == {
        ("Never on a Friday", "-\xa0Deploy."),
        ("Never on a Friday", "-\xa0Migrate."),
    }


def test_a_lead_in_owns_only_the_list_that_it_announces():
    document = Document.parse("memory", "Kim:\n\n1. cello\n2. oboe\n\n- Pia plays tuba\n")
    assert [block.about for block in document.blocks] == ["", "Kim", "Kim", ""]


def test_an_import_takes_a_heading_in_either_unicode_form(profile, tmp_path):
    profile["memory"].write_text("## Jo\u0308rg\n\n- tea\n")
    (source := tmp_path / "MEMORY.md").write_text("## J\u00f6rg\n\n- tea\n- jam\n")
    with Memory() as memory:
        import_path(memory, source)
    assert profile["memory"].read_text() == "## Jo\u0308rg\n\n- tea\n- jam\n"
