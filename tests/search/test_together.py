"""One question over a private and a shared space."""

import contextlib
import shutil
from dataclasses import replace

import pytest

from merkwerk import Entity, MerkwerkError, Relation
from merkwerk.caller import Caller, Share
from merkwerk.items import timestamp
from merkwerk.spaces import hosting as module
from merkwerk.spaces import operator
from merkwerk.spaces.hosting import Hosting
from support.damage import damage

ANNA = Caller("claude", harness="claude", person="anna", shares=(Share("team"),))
PRIVATE = ["The garage door is green.", "Likes the smell of coffee.", "The bike needs a chain."]
SHARED = [
    "The code of the garage door is on the fridge.",
    "The garage is rented until May.",
    "The office door sticks in winter.",
    "Invoices go out on Fridays.",
]


@pytest.fixture
def hosting(either):
    operator.add_person(either.home, "anna")
    operator.add_space(either.home, "team")
    with contextlib.closing(Hosting(either.home)) as opened:
        with opened.open(ANNA) as memory:
            for space, facts in ((None, PRIVATE), ("team", SHARED)):
                for number, text in enumerate(facts):
                    memory.remember(text, about=f"{number}{bool(space):d}", space=space)
        yield opened


@pytest.fixture
def anna(hosting):
    with hosting.open(ANNA) as memory:
        yield memory


@pytest.mark.parametrize("query", ["garage door code", "Which colour is the garage door?"])
def test_scores_are_those_of_one_memory(query, either, anna):
    for mark, facts in enumerate((PRIVATE, SHARED)):
        for number, text in enumerate(facts):
            either.remember(text, about=f"{number}{mark}")
    apart, together = (m.recall(query, explain=True).reasons for m in (anna, either))
    assert [r.fact.text for r in apart] == [r.fact.text for r in together]
    assert [r.score for r in apart] == pytest.approx([r.score for r in together], abs=0.03)


def test_the_pins_of_each_space_and_one_budget(anna):
    anna.remember("Answers are short.", pinned=True)
    anna.remember("Releases need a review.", pinned=True, space="team")
    found = anna.recall("garage", budget=45)
    assert [(fact.pinned, fact.space) for fact in found.items] == [(True, None), (True, "team")]
    assert found.omitted >= 3


def test_a_list_is_newest_first_over_all_spaces(anna):
    anna.remember("The boat is blue.")
    found = anna.recall(since="2020-01-01", limit=3).items
    assert [fact.text for fact in found] == ["The boat is blue.", *SHARED[:1:-1]]


def test_a_kind_a_name_and_a_relation_need_to_be_in_one_space_only(hosting, anna):
    with hosting.open(ANNA.bound_to("team")) as team:
        team.graph.create_entities([Entity("Lena", "person", ["Rows."]), Entity("Graz", "city")])
        team.graph.create_relations([Relation("Lena", "Graz", "lives in")])
    for bound in ({"kind": "person"}, {"about": "Lena"}):
        found = anna.recall(**bound)
        assert [(fact.text, fact.space) for fact in found.items] == [("Rows.", "team")]
        assert not any("No" in notice for notice in found.notices)
    assert anna.recall("Where does Lena live?").as_json()["relations"][0]["space"] == "team"
    with pytest.raises(MerkwerkError, match="person"):
        anna.recall(kind="boat")


def test_the_past_of_a_shared_space_is_searched_too(anna):
    before = anna.recall("invoices").items[0]
    moment = timestamp()
    anna.revise(before.ref, "Invoices go out on Mondays.")
    assert anna.recall("invoices", as_of=moment).items[0] == before


def test_a_shared_space_that_is_gone_or_damaged_hides_no_other(hosting, home):
    hosting.close_idle(0)
    damage(home / "spaces/team/index.db", "stems_data")
    with hosting.open(ANNA) as anna:
        assert anna.recall("invoices").items[0].text == SHARED[3]
    shutil.rmtree(home / "spaces/team")
    with hosting.open(ANNA) as anna:
        found = anna.recall("garage")
    assert (found.items[0].text, "is gone" in found.notices[0]) == (PRIVATE[0], True)
    hosting.close_idle(0)
    assert not (home / "spaces/team").exists()


def test_only_so_many_spaces_stay_open_and_none_loses_a_write(words, monkeypatch, home):
    monkeypatch.setattr(module, "_MOST_OPEN", 2)
    callers = [replace(ANNA, person=f"p{number}", shares=()) for number in range(12)]
    with contextlib.closing(Hosting(words.home)) as hosting:
        for caller in callers:
            operator.add_person(words.home, caller.person)
            with hosting.open(caller) as memory:
                memory.remember(f"The kiln is with {caller.person}.")
        assert len([*home.glob("spaces/*/index.db-wal")]) <= 6
        for caller in callers:
            with hosting.open(caller) as memory:
                assert memory.recall("kiln").items[0].text == f"The kiln is with {caller.person}."
        hosting.close_idle(0)
    assert [*home.glob("spaces/*/index.db-wal")] == []
