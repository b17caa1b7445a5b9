"""What the cut of the ranking keeps, and what the first person finds."""

from contextlib import closing

import pytest

from merkwerk.items import Item
from merkwerk.memory import Memory
from merkwerk.search.analysis import Query
from merkwerk.search.ranking import Hit
from merkwerk.search.selection import good


@pytest.fixture
def memory(home):
    with closing(Memory(home)) as memory:
        memory.remember("Prefers short answers", target="user")
        memory.remember("Everyone should know where the fuses are")
        memory.remember("The office is in Kiel")
        yield memory


def kept(question, *rows):
    query = Query.parse(question)
    hits = [
        Hit(Item(1, 0, n, f"m{n}", f"Entity {n}", text), score, query, closeness=closeness)
        for n, (text, score, closeness) in enumerate(rows)
    ]
    for number, hit in enumerate(hits):
        hit.item.id = len(hits) - number
    return [hit.item.text for hit in good(hits)]


def test_a_low_score_cuts_only_what_lacks_a_word():
    rows = [("Backup server", 1, 0.9), ("Print server", 0.2, 0.2), ("Servers get backups", 0.1, 0)]
    assert kept("backup server", *rows) == ["Backup server", "Servers get backups"]


def test_a_close_meaning_survives_a_low_score():
    rows = [("Backups are boring", 1, 0.4), ("Sicherungen laufen nachts", 0.4, 0.38)]
    assert len(kept("backups", *rows)) == 2


def test_an_item_without_a_vector_is_cut_later():
    rows = [("Backup server", 1, 0.9), ("Print server", 0.4, None), ("Mail server", 0.4, 0.2)]
    assert kept("backup server", *rows) == ["Backup server", "Print server"]


@pytest.mark.parametrize(
    "question", ["Who am I?", "What do you know about me?", "Was weißt du über mich?"]
)
def test_a_question_about_the_user_finds_their_profile(memory, question):
    assert memory.recall(question).items[0].text == "Prefers short answers"


def test_a_question_about_the_user_reaches_fifty_facts_of_their_profile(words, home):
    (home / "memory").mkdir(parents=True)
    (home / "memory/USER.md").write_text("".join(f"- Owns gadget{n}\n" for n in range(50)))
    recalled = words.recall("What do you know about me?")
    assert len(recalled.items) + recalled.omitted == 50


def test_the_first_person_prefers_the_profile_but_not_over_the_answer(memory):
    assert [fact.text for fact in memory.recall("Where is my office?").items] == [
        "The office is in Kiel"
    ]
    memory.remember("Drinks green tea", target="user")
    memory.remember("Drinks black coffee", about="Jana")
    assert memory.recall("What do I drink?").items[0].text == "Drinks green tea"
