"""Lists, time and earlier states in `recall`."""

import os
import subprocess
import time
from datetime import date, datetime, timedelta

import pytest

from merkwerk import Memory
from merkwerk.errors import BadInput
from merkwerk.search import dates, intent
from merkwerk.stores.graph.records import Entity, Relation
from support.notes import save

WEDNESDAY = date(2026, 3, 11)
OLD, NEW = "Lena lives in Bonn.", "Lena lives in Kiel."
BEFORE = "Where did Lena live before?"


@pytest.fixture
def memory():
    with Memory() as opened:
        yield opened


def said(memory, query="", **arguments):
    return [fact.text.removeprefix("- ") for fact in memory.recall(query, **arguments).items]


def earlier(memory, query=BEFORE, **arguments):
    items = memory.recall(query, **arguments).items
    return [fact.text.removeprefix("- ") for fact in items if fact.until]


def backdate(memory, text, moment):
    update = "UPDATE items SET date = ? WHERE instr(text, ?)"
    memory.database.run(lambda: memory.database.execute(update, moment, text))


@pytest.mark.parametrize(
    ("question", "first", "last"),
    [
        ("What did I tell you today?", 11, 11),
        ("What have we talked about this morning?", 11, 11),
        ("Was habe ich dir heute erzählt?", 11, 11),
        ("Was hast du dir gestern Abend gemerkt?", 10, 10),
        ("Worüber haben wir vorgestern gesprochen?", 9, 9),
        ("What was I working on last week?", 2, 8),
        ("Woran habe ich letzte Woche gearbeitet?", 2, 8),
        ("Was war letzte Woche?", 2, 8),
        ("this week", 9, 11),
        ("last 3 days", 8, 11),
        ("Was ist in den letzten zwei Tagen passiert?", 9, 11),
        ("What did we do on Monday?", 9, 9),
        ("What did I say two days ago?", 9, 9),
        ("Was habe ich am 3. März gesagt?", 3, 3),
        ("What's new since Friday?", 6, None),
        ("Show me everything from this month", 1, 11),
        ("What did you save between 2026-03-02 and 2026-03-04?", 2, 4),
    ],
)
def test_a_question_of_time_names_its_days(question, first, last):
    plain = intent.plain(question, WEDNESDAY)
    assert (plain.is_list, plain.rest) == (True, ())
    assert (plain.first.day, plain.last and plain.last.day) == (first, last)


@pytest.mark.parametrize(
    "question",
    [
        "What did I tell you about Lena today?",
        "What do I have on Friday?",
        "Was steht heute an?",
        "Where do I work today?",
        "Who did I talk to yesterday?",
        "Where did we stop the migration?",
        "Wo waren wir im Urlaub?",
        "August",
        "What do you know about me?",
        "What is my work?",
        "Which company do I work for?",
        "What are my preferences?",
        "recent",
    ],
)
def test_a_topic_is_no_list(question):
    plain = intent.plain(question, WEDNESDAY)
    assert plain.rest or not plain.is_list
    assert not (plain.takes_kind and plain.rest in (("company",), ("preferences",)))


@pytest.mark.parametrize(
    "question",
    [
        "Where did we leave off?",
        "Where were we?",
        "Let's pick up where we left off",
        "Where did I stop yesterday?",
        "Catch me up",
        "Wo waren wir stehen geblieben?",
        "Wo haben wir letztes Mal aufgehört?",
        "Wo waren wir?",
        "Wie ist der Stand?",
    ],
)
def test_leaving_off_brings_the_newest_handoff_first(client, question):
    save(client, "Old", "Parser half done.", kind="handoff")
    handoff = save(client, "New", "Parser done. Next: the printer.", kind="handoff")
    client.call("remember", text="Ada prefers aisle seats.")
    items = client.call("recall", query=question)["items"]
    assert (items[0]["ref"], "aisle" in items[1]["text"]) == (handoff, True)


@pytest.mark.parametrize(
    "question",
    ["List all runbooks", "Zeig mir alle Runbooks", "Welche Runbooks gibt es?", "our runbooks"],
)
def test_a_kind_is_listed_with_each_note_once(client, question):
    first = save(client, "Deploy", "\n\n".join(["Push the tag. " * 9] * 4), kind="runbook")
    second = save(client, "Restore", "Load the dump.", kind="runbook")
    save(client, "Wiki", "Runbooks are dull.", kind="lesson")
    assert [i["ref"] for i in client.call("recall", query=question)["items"]] == [second, first]


def test_a_kind_is_listed_as_soon_as_another_process_has_made_one(memory):
    assert said(memory, "List all boats") == []
    with Memory() as other:
        other.graph.create_entities([Entity("Möwe", "boat", ["Needs paint."])])
    assert memory.recall("List all boats").weak is False
    assert said(memory, "List all boats") == ["Needs paint."]


def test_filters_list_newest_first_and_count_the_rest(memory):
    memory.graph.create_entities([Entity("Lena Vogt", "Person"), Entity("Bob", "person")])
    for number in range(4):
        memory.remember(f"Owns boat {number}.", about="Lena Vogt")
    memory.remember("Owns a boat too.", about="Acme")
    found = memory.recall(about="lena vogt", limit=2)
    assert ([f.text for f in found.items], found.omitted) == (["Owns boat 3.", "Owns boat 2."], 2)
    assert len(said(memory, about="Lena")) == len(said(memory, "List all people")) == 4
    assert "Bob" in memory.recall(kind="person").notices[0]
    assert said(memory, "boat", about="Acme") == ["Owns a boat too."]
    assert said(memory, "What do you know about Acme?", about="Acme") == ["Owns a boat too."]
    assert said(memory, kind="runbook") == []


def test_what_is_unknown_names_what_would_do(memory):
    memory.graph.create_entities([Entity("Lena", "person", ["Sails."])])
    assert '"Lena"' in memory.recall(about="Lina").notices[0]
    for arguments, words in (
        ({"kind": "recipe"}, '"person".*"runbook"'),
        ({"since": "soon"}, "2026-03-01.*yesterday"),
        ({"until": "2026-02-30"}, "ISO date"),
        ({"since": "2026-03-02", "until": "2026-03-01"}, "after until"),
    ):
        with pytest.raises(BadInput, match=words):
            memory.recall(**arguments)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="The zone cannot be set here.")
def test_days_are_local(memory):
    memory.remember("Bought a kayak.")
    backdate(memory, "kayak", "2026-03-01T20:00:00.000Z")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(os.environ, "TZ", "EAST-10")
            time.tzset()
            assert said(memory, until="2026-03-01") == []
            (fact,) = memory.recall(since="2026-03-02", until="2026-03-02").items
            assert fact.date == "2026-03-02"
    finally:
        time.tzset()


def test_a_day_lists_only_its_own_items_and_those_that_name_it(memory):
    memory.remember("Bought a kayak.")
    memory.remember("The roof was mended on 3 May 2019.")
    backdate(memory, "kayak", (datetime.now().astimezone() - timedelta(9)).isoformat())
    assert said(memory, "What did I tell you today?") == ["The roof was mended on 3 May 2019."]
    assert said(memory, "What happened on 3 May 2019?") == ["The roof was mended on 3 May 2019."]
    assert said(memory, "Which kayak did I buy today?") == ["Bought a kayak."]
    found = memory.recall("What did I tell you yesterday?")
    assert (found.items, found.as_json()["weak"]) == ([], True)


@pytest.mark.parametrize("where", [{}, {"target": "user"}, {"about": "Lena"}])
def test_an_earlier_state_is_brought_until_its_item_is_forgotten(memory, where):
    memory.remember("Lena lives in Ulm.", **where)
    memory.revise("Ulm", OLD)
    memory.revise("Bonn", NEW)
    assert said(memory, BEFORE) == [NEW, OLD, "Lena lives in Ulm."]
    assert memory.recall("Wo hat Lena früher gewohnt?").items[1].until == str(dates.today())
    assert len(earlier(memory, session=memory.start_session().id)) == 2
    assert said(memory, "Where does Lena live?") == [NEW]
    with Memory(audience="shared") as shared:
        assert earlier(shared) == []
    forgotten = memory.forget("Kiel")
    assert said(memory, BEFORE) == []
    memory.undo(forgotten.change)
    assert len(earlier(memory)) == 2
    memory.forget("Kiel")
    memory.remember(NEW, **where)
    assert earlier(memory) == []


@pytest.mark.parametrize("gone", ["Bonn", "Kiel", None])
def test_what_was_purged_or_undone_is_no_earlier_state(memory, gone):
    memory.remember(OLD)
    change = memory.revise("Bonn", NEW).change
    memory.purge(gone) if gone else memory.undo(change)
    assert earlier(memory) == []


def test_a_note_has_earlier_states(client, memory):
    new = client.call("revise", match=save(client, "Home", OLD), new_text=NEW)["ref"]
    assert earlier(memory) == [OLD]
    client.call("forget", match=new)
    assert earlier(memory) == []


def test_a_replaced_fact_is_an_earlier_state_across_stores(memory):
    memory.remember("Moved to Kiel.", about="Lena", replaces=memory.remember(OLD).ref)
    assert earlier(memory) == [OLD]


def test_earlier_states_and_open_work_stay_in_their_project(tmp_path):
    for name in ("shop", "blog"):
        subprocess.run(["git", "init", "-q", tmp_path / name], check=True)
    with Memory(project=tmp_path / "shop") as shop, Memory(project=tmp_path / "blog") as blog:
        blog.remember("Drafts are in Markdown.")
        shop.remember("Builds with npm.", target="project")
        shop.revise("npm", "Builds with pnpm.")
        shop.remember("The till is red.")
        question = "What did we build with before?"
        assert earlier(shop, question) == earlier(blog, question, project="shop") != []
        assert earlier(blog, question) == []
        assert said(blog, "Where did we leave off?") == ["Drafts are in Markdown."]


def test_names_and_relations_count_against_the_budget(memory):
    names = [f"Club {letter * 90}" for letter in "abcde"]
    memory.graph.create_entities([Entity(name, "club", ["Ada rows."]) for name in ["Ada", *names]])
    memory.graph.create_relations([Relation("Ada", name, "rows_for") for name in names])
    found = memory.recall("Where does Ada row?", budget=300)
    parts = [
        *(f.text + f.about for f in found.items),
        *("".join(r.triple) for r in found.relations),
    ]
    assert found.relations
    assert len("".join(parts)) <= 300


def test_what_was_withheld_is_told_beside_a_good_match(memory, profile):
    profile["memory"].write_text(f"- The crane is blue.\n- Crane key: ghp_{'a1B2' * 9}\n")
    assert "Left out" in memory.recall("crane").notices[-1]
    with Memory(audience="shared") as shared:
        assert shared.recall("crane").notices == []
