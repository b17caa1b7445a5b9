import pytest
from fuzz.targets import NOW, SEEDS

from merkwerk.stores.notes.format import with_status
from merkwerk.stores.notes.searching import passages_of


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_the_properties_hold_for_each_seed_however_it_is_cut_off(target, encoding):
    for seed in SEEDS[target]:
        data = seed.encode(encoding, "replace")
        for end in range(len(data), -1, -7):
            target(data[:end])


@pytest.mark.parametrize("following", ["", "# Why\n", "title: Tea\n"])
@pytest.mark.parametrize("value", ["\n  - active", "\n- active", " |\n  active", " >-\n  active"])
def test_a_status_that_spans_lines_can_be_set(value, following):
    changed = with_status(f"---\nstatus:{value}\n{following}---\nGreen".encode(), "rejected", NOW)
    wanted = f'---\nstatus: "rejected"\n{following}updated_at: "{NOW}"\n---\nGreen'
    assert changed.decode() == wanted


def test_headings_without_text_go_to_one_passage_only():
    contexts = [context for _, context in passages_of("# Spare\n# Tea\n" + "word " * 600)]
    assert contexts == ["Tea", "Tea", "Tea Spare"]
