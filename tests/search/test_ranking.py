"""The order and the selection of what `recall` returns, by words and by meaning."""

import gc
import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from merkwerk.search.dates import relative_periods_in
from merkwerk.search.meaning import Meaning
from merkwerk.search.ranking import rank

FIVE = [
    "Backups are kept 30 days",
    "Hat eine schwere Erdnussallergie",
    "The user does not eat meat",
    "Fährt jeden Morgen mit dem Fahrrad ins Büro",
    "Deploys run on Fridays",
]
GERMAN_SET = Path(__file__).parents[2] / "benchmarks/recall-de.json"


@pytest.fixture(params=[5, 30])
def small(request, hybrid):
    others = json.loads(GERMAN_SET.read_text(encoding="utf-8"))["facts"][-25:]
    store(hybrid, *FIVE, *[fact["text"] for fact in others[: request.param - 5]])
    return hybrid


def store(memory, *texts, about="Notizen"):
    for text in texts:
        memory.remember(text, about=about)


def found(memory, question):
    return [fact.text for fact in memory.recall(question).items]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Is anyone allergic to peanuts?", FIVE[1]),
        ("Wie lange heben wir Sicherungen auf?", FIVE[0]),
        ("vegetarian?", FIVE[2]),
        ("Who commutes by bike?", FIVE[3]),
    ],
)
def test_a_small_store_answers_without_a_shared_word(small, question, answer):
    texts = found(small, question)
    assert texts[0] == answer
    assert len(texts) <= 5


def test_a_small_store_says_when_the_best_match_is_weak(small):
    assert small.recall("What is the capital of Australia?").weak
    assert not small.recall("How long are backups kept?").weak


@pytest.mark.parametrize("nonsense", ["zzzqqq", "xyzzy plugh", "quantum chromodynamics"])
def test_nonsense_matches_nothing(small, nonsense):
    assert small.recall(nonsense).weak
    hits = rank(small.home.index, small.home.index.all_shelves(), nonsense, by_meaning=True)
    assert not any(hit.matches for hit in hits)


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ("Backups are kept 90 days", [FIVE[0]]),
        ("Sicherungen werden einen Monat lang aufbewahrt", [FIVE[0]]),
        ("The user is vegetarian", [FIVE[2]]),
        ("The office has 30 desks", []),
        ("The user drives a Volvo", []),
        ("Tests run with pytest", []),
    ],
)
def test_a_new_fact_names_what_it_may_repeat(small, new, old):
    assert [fact.text for fact in small.remember(new).similar] == old


def test_of_two_repeats_only_the_newer_is_shown(either):
    store(either, "backups  are kept 30 days.", "backups are kept 30 days")
    assert found(either, "backups") == ["backups are kept 30 days"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Backups are kept 30 days", "Backups are kept 90 days"),
        ("Backups are checked by Jana", "Backups are checked by Jan"),
        ("Backups were moved on 3 May", "Backups were moved on 3 June"),
        ("Backups are always encrypted", "Backups are not always encrypted"),
        ("Backups run before the deploy", "Backups run after the deploy"),
        ("Backups are stored at 5 degrees", "Backups are stored at -5 degrees"),
    ],
)
def test_facts_that_differ_both_stay_with_the_newer_first(either, old, new):
    store(either, old, new)
    assert found(either, "What about backups?")[:2] == [new, old]


def test_the_older_version_leads_when_it_is_asked_for(either):
    store(either, "Backups are kept 30 days", "Backups are kept 90 days")
    assert found(either, "backups 30 days")[0] == "Backups are kept 30 days"


def test_the_same_fact_on_two_entities_stays_twice(either):
    for name in ("Jana", "Tobias"):
        store(either, "Plays the cello", about=name)
    assert found(either, "cello").count("Plays the cello") == 2


def test_a_reply_is_found_by_its_question(words):
    store(words, "Nice weather", "Which pottery class did you join?", "The one at the old mill")
    assert "The one at the old mill" in found(words, "pottery class")
    assert "Nice weather" not in found(words, "pottery class")


def test_a_question_for_a_time_prefers_a_fact_with_one(words):
    store(words, "Moved house last week", about="Jana")
    store(words, "Moved house with a van", about="Tobias")
    assert found(words, "When was the house move?")[0] == "Moved house last week"


def test_today_prefers_what_was_stored_today(words):
    store(words, "Decided on Postgres", about="Kranich")
    store(words, "Decided on Redis on 2019-03-04", about="Reiher")
    assert found(words, "What was decided today?")[0] == "Decided on Postgres"


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("gestern", "2025-01-07", "2025-01-07"),
        ("3 days ago", "2025-01-05", "2025-01-05"),
        ("letzte Woche", "2024-12-30", "2025-01-05"),
        ("this week", "2025-01-06", "2025-01-08"),
        ("im vorigen Monat", "2024-12-01", "2024-12-31"),
        ("last year", "2024-01-01", "2024-12-31"),
    ],
)
def test_relative_dates(text, first, last):
    (period,) = relative_periods_in(text, date(2025, 1, 8))
    assert (str(period.first), str(period.last)) == (first, last)


def test_searching_by_words_does_not_import_numpy(words):
    store(words, *FIVE)
    code = "import sys, merkwerk.memory as m; m.Memory().recall('backups'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" not in loaded


def test_a_search_leaves_its_vectors_to_no_garbage_collector(hybrid):
    """A server collects seldom, and each search holds half a megabyte of them."""
    for text in ("Lena lives in Hamburg.", "Lena now lives in Berlin.", "The boat is blue."):
        hybrid.remember(text)
    gc.collect()
    gc.disable()
    try:
        hybrid.recall("Where does Lena park her car?")
        hybrid.hints("Where does Lena live?")
        assert not [found for found in gc.get_objects() if type(found) is Meaning]
    finally:
        gc.enable()
