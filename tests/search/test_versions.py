"""Facts that change: their order, `newer`, `similar`, and the contradictions in Review."""

import pytest

from merkwerk.errors import BadInput, NotFound
from merkwerk.items import Item
from merkwerk.search.analysis import Query
from merkwerk.search.ranking import Hit
from merkwerk.search.versions import collapsed

OLD, NEW = "Backups are kept 30 days", "Backups are kept 90 days"
OTHERS = ("Owns a red kayak", "Grows tomatoes", "The printer needs toner")


def store(memory, *texts):
    return [memory.remember(text).ref for text in texts]


def hits(*texts, projects=(None, None)):
    return [
        Hit(Item(1, 0, n, f"m{n}", "", text, id=n, project=project), 1, Query.parse("backups"))
        for n, (text, project) in enumerate(zip(texts, projects, strict=True))
    ]


def test_the_newer_leads_and_the_older_names_it(either):
    old, *_, new = store(either, OLD, *OTHERS, NEW)
    items = either.recall("How long are backups kept?").items
    assert [(fact.ref, fact.newer) for fact in items[:2]] == [(new, None), (old, new)]


def test_three_versions_stand_newest_first(either):
    refs = store(either, OLD, NEW, "Backups are kept 7 days")
    items = either.recall("backups").items
    assert [fact.ref for fact in items] == refs[::-1]
    assert [fact.newer for fact in items] == [None, refs[2], refs[2]]


def test_the_older_that_is_asked_for_still_names_the_newer(either):
    old, new = store(either, OLD, NEW)
    first = either.recall("backups 30 days").items[0]
    assert (first.ref, first.newer) == (old, new)


def test_a_newer_version_comes_back_from_the_cut():
    old, new = hits(OLD, NEW)
    assert [hit.item.text for hit in collapsed([old], [old, new])] == [NEW, OLD]


@pytest.mark.parametrize(
    ("projects", "newer"),
    [(("a", "b"), [None, None]), (("a", "a"), [None, "m1"]), ((None, "b"), [None, "m1"])],
)
def test_facts_of_different_projects_are_no_versions(projects, newer):
    assert [hit.newer for hit in collapsed(hits(OLD, NEW, projects=projects))] == newer


def test_a_repeat_in_another_project_stays():
    assert len(collapsed(hits(OLD, OLD, projects=("a", "b")))) == 2


@pytest.mark.parametrize(
    "texts",
    [
        ("Run git branch -d.", "Run git branch -D."),
        ("Ask Ms Bauer", "Ask Ms Baur"),
        ("The limit is .5", "The limit is 5"),
        ("It is -5 degrees", "It is 5 degrees"),
        ("Use C++", "Use C"),
        ("Backups work", "Backups work?"),
    ],
)
def test_a_sign_or_a_letter_makes_another_fact(texts):
    assert len(collapsed(hits(*texts))) == 2


@pytest.mark.parametrize("about", [None, "Lena"])
@pytest.mark.parametrize(
    ("new", "replaces"),
    [
        ("moved to Leipzig", True),
        ("lives in Leipzig", True),
        ("wohnt jetzt in Leipzig", True),
        ("ist nach Leipzig gezogen", True),
        ("plays the cello", False),
        ("is allergic to peanuts", False),
        ("mag keinen Koriander", False),
        ("works as a nurse", False),
    ],
)
def test_similar_goes_by_what_is_said_and_not_by_the_name(hybrid, about, new, replaces):
    name = "" if about else "Lena "
    store(hybrid, *OTHERS)
    old = hybrid.remember(f"{name}lives in Hamburg", about=about).ref
    similar = hybrid.remember(name + new, about=about).similar
    assert [fact.ref for fact in similar] == [old] * replaces


@pytest.mark.parametrize("new", ["Lena plays the cello", "Lena Berg likes green tea"])
def test_a_shared_name_is_not_enough(either, new):
    store(either, "Lena Berg lives in Hamburg")
    assert either.remember(new).similar == []


def test_similar_is_bounded(words):
    store(words, *(f"Backups are kept {days} days {'and so on ' * 90}" for days in range(6)))
    similar = words.remember(NEW).similar
    assert len(similar) == 3
    assert all(len(fact.text) <= 401 for fact in similar)


def test_review_lists_contradictions_most_probable_first(either):
    vague = "The choir meets in the church", "The choir meets in the school"
    store(either, OLD, vague[0], *OTHERS, NEW, vague[1])
    either.review.keep_all()
    found = either.review.contradictions()
    assert [(pair.older.text, pair.newer.text) for pair in found.pairs] == [(OLD, NEW), vague]
    assert (found.omitted, found.unchecked) == (0, 0)
    assert either.review.contradictions(most=1).omitted == 1


def test_a_large_memory_is_reviewed_in_parts(either):
    store(either, OLD, NEW, *OTHERS)
    first, second, beyond = (either.review.contradictions(part=n, size=3) for n in (1, 2, 3))
    assert (first.pairs, first.unchecked) == ([], 2)
    assert ([pair.newer.text for pair in second.pairs], second.unchecked) == ([NEW], 0)
    assert beyond.pairs == []
    with pytest.raises(BadInput):
        either.review.contradictions(part=0)


def test_a_pair_that_is_true_is_listed_no_more(words):
    old, new = store(words, OLD, NEW)
    with pytest.raises(NotFound):
        words.review.keep_both(old, "m0123456789")
    words.review.keep_both(old, new)
    assert words.review.contradictions().pairs == []
    assert len(words.recall("backups").items) == 2


def test_a_prompt_that_names_the_old_value_brings_the_new_one(either):
    old, new = store(either, "The API is deployed on Heroku", "The API is deployed on Render")
    hinted = either.hints("restart the API on Heroku")
    assert [(fact.ref, fact.newer) for fact in hinted] == [(new, None), (old, new)]
