import random
from functools import partial

import pytest

from merkwerk import Memory
from merkwerk.errors import StorageError
from merkwerk.search import words
from merkwerk.search.literal import occurrences
from merkwerk.stores.graph import replies
from merkwerk.stores.graph.records import Entity
from support.clients import in_process
from support.graphs import entity, names, write_graph


@pytest.fixture(autouse=True)
def people(graph_file):
    write_graph(
        graph_file,
        entity("Jörg Müller", "trinkt Kaffee ohne Zucker", "wohnt in der Hafenstraße"),
        entity("Ada", "deploys the billing service on Fridays", 'calls it "NEAR(a b)"'),
        entity("Wiki", "数据库迁移失败", "Die Steuererklärung liegt beim Finanzamt"),
    )


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("Zucker Kaffee", "Jörg Müller"),
        ("Mueller", "Jörg Müller"),
        ("HAFENSTRASSE", "Jörg Müller"),
        ("Who is deploying billing?", "Ada"),
        ("迁移数据库", "Wiki"),
        ("Wo liegen meine Steuererklärungen?", "Wiki"),
        ("Finanzmat", "Wiki"),
    ],
)
def test_without_a_literal_match_the_words_are_ranked(client, query, name):
    found = client.call("search_nodes", query=query)
    assert names(found)[0] == name
    assert "literally" in found["notice"]


@pytest.mark.parametrize("query", ["xqzzy wvvk", '" OR *', "zzz:* AND NOT (qq", "^", "%"])
def test_nonsense_and_operators_find_nothing(client, query):
    assert names(client.call("search_nodes", query=query)) == []


def test_operators_are_plain_text(client):
    found = client.call("search_nodes", query='"near(a b)"')
    assert (names(found), found.get("notice")) == (["Ada"], None)


def test_literal_mode_never_ranks(monkeypatch):
    monkeypatch.setenv("MERKWERK_SEARCH", "literal")
    with in_process() as client:
        assert names(client.call("search_nodes", query="Zucker Kaffee")) == []


def test_above_the_limit_the_best_come_back(client, graph_file):
    mentions = [entity(f"n{number}", "went to Kiel") for number in range(40)]
    write_graph(graph_file, *mentions, entity("Kieler Woche"), entity("Kiel"))
    found = client.call("search_nodes", query="kiel")
    assert names(found)[:2] == ["Kiel", "Kieler Woche"]
    assert len(found["entities"]) == 30
    assert "42 entities" in found["notice"]


def test_above_the_limit_whole_words_and_then_more_matches_come_first(client, graph_file):
    parts = [entity(f"p{number}", "Kieler", "Kieler Bucht", "Altkiel") for number in range(40)]
    whole = [
        entity("twice", "Kieler Sprotten aus Kiel, frisch", "(Kiel)"),
        entity("short", "in Kiel"),
        entity("long", "on the way to Kiel"),
    ]
    write_graph(graph_file, *whole, *parts)
    found = names(client.call("search_nodes", query="kiel"))
    assert found[:5] == ["twice", "short", "long", "p39", "p38"]


def test_keywords_rank_one_fact_before_one_entity_before_one_word(client, graph_file, monkeypatch):
    write_graph(
        graph_file,
        entity("Together", "keeps the theremin in a cellar"),
        *(entity(f"Other {number}", "has a cellar") for number in range(30)),
        *(entity(f"Filler {number}", "likes tea") for number in range(30)),
        entity("Apart", "plays the theremin", "likes tea", "rents a cellar"),
        entity("Compound", "plays the theremin in a winecellar"),
        entity("Alone", "plays the theremin"),
    )
    client.call("remember", text="A theremin is in my cellar.")
    monkeypatch.delattr(replies, "rank")
    found = names(client.call("search_nodes", query="cellars theremin"))
    assert found[:4] == ["Together", "Apart", "Compound", "Alone"]


def test_keywords_know_a_common_word_beyond_its_newest_holders(client, graph_file, monkeypatch):
    monkeypatch.setitem(words._MOST_READ, "stems", 5)
    write_graph(
        graph_file,
        entity("Three", "an old theremin in a cellar"),
        entity("Two", "an old theremin"),
        entity("One", "a theremin"),
        *(entity(f"Other {number}", "an old cellar", "tea", "jam") for number in range(30)),
    )
    found = names(client.call("search_nodes", query="cellar theremin old"))
    assert found[:3] == ["Three", "Two", "One"]


def test_keywords_find_each_entity_that_they_name(client, graph_file):
    write_graph(graph_file, entity("Ada"), entity("Bob"), entity("Trip", "Bob went with Ada"))
    assert {*names(client.call("search_nodes", query="Ada Bob"))} == {"Ada", "Bob", "Trip"}


def test_keywords_in_a_stored_question_bring_its_reply_forward(client, graph_file):
    asked = entity("Asked", "What is in the cellar?", "The theremin.")
    write_graph(graph_file, asked, entity("Told", "Hid a theremin in a cellar."))
    assert names(client.call("search_nodes", query="cellar theremin")) == ["Asked", "Told"]


def test_a_huge_entity_is_cut_to_what_matches(client, graph_file):
    facts = [f"an ordinary fact number {number}" for number in range(5000)]
    write_graph(graph_file, entity("Me", *facts[:900], "owns a theremin", *facts[900:]))
    result = client.result("search_nodes", query="theremin")
    assert len(result.content[0].text) <= 30_000
    assert "owns a theremin" in result.structured_content["entities"][0]["observations"]
    assert "open_nodes" in result.structured_content["notice"]


def test_a_failed_search_is_an_error(client, monkeypatch):
    def fail(*_, **__):
        raise StorageError("disk I/O error")

    monkeypatch.setattr(replies, "occurrences", fail)
    assert "disk I/O error" in client.refusal("search_nodes", query="Ada")


@pytest.mark.parametrize("others", [0, 400])
def test_a_phrase_may_start_and_end_inside_a_word(client, graph_file, others):
    crowd = [entity(f"Other {number}", "node.js 20 für alle") for number in range(others)]
    write_graph(graph_file, *crowd, entity("Ada", "Installiert Node.js 20 FÜR Übungen"))
    found = client.call("search_nodes", query="liert node.js 20 für üb")
    assert (names(found), "notice" in found) == (["Ada"], False)


def test_literal_matches_are_exact_whichever_terms_were_rare(graph_file):
    rng, vocabulary = random.Random(1), ["an", "Käse", "kaese", "the", "other", "e", "node.js"]

    def text():
        return " ".join([*rng.choices(vocabulary, k=6), f"rare{rng.randrange(200)}"])

    with Memory() as memory:
        for _ in range(2):
            texts = {f"#{number}": text() for number in range(600)}
            memory.graph.delete_entities([*texts])
            memory.graph.create_entities([Entity(name, "-", [t]) for name, t in texts.items()])
            mirror = memory.database.run(memory.home.graph.mirror)
            shelves = mirror.entity_shelf, mirror.observation_shelf
            for own in rng.sample([*texts.values()], 150):
                query = own[(start := rng.randrange(len(own))) : start + rng.randint(1, 40)]
                rows = memory.database.run(partial(occurrences, mirror.index, query, *shelves))
                wanted = {name for name, t in texts.items() if query.lower() in t.lower()}
                assert {name for _, parent, name, _ in rows if parent} & {*texts} == wanted, query
            vocabulary = ["rare1", "rare2", "an", "Straße"]


def test_a_file_read_in_several_batches_is_whole(client, monkeypatch):
    monkeypatch.setattr("merkwerk.search.loading._PARTS_AT_ONCE", 2)
    monkeypatch.setattr("merkwerk.stores.graph.filling.ROWS_AT_ONCE", 2)
    client.call("add_observations", observations=[{"entityName": "Ada", "contents": ["sails"]}])
    for query, name in (("Zucker", "Jörg Müller"), ("sails", "Ada"), ("Finanzamt", "Wiki")):
        assert names(client.call("search_nodes", query=query)) == [name]
    assert [len(e["observations"]) for e in client.call("read_graph")["entities"]] == [2, 3, 2]


def test_another_stemmer_rebuilds_the_terms(monkeypatch):
    with in_process() as client:
        client.call("read_graph")
    with Memory() as memory:
        wipe = "INSERT INTO stems (stems) VALUES ('delete-all')"
        memory.database.run(lambda: memory.database.execute(wipe))
    monkeypatch.setattr("merkwerk.search.analysis.VERSION", "another")
    with in_process() as client:
        assert names(client.call("search_nodes", query="迁移数据库")) == ["Wiki"]
    with Memory() as memory:
        count = "SELECT count(*) FROM stems WHERE stems MATCH 'ada'"
        assert memory.database.run(lambda: memory.database.value(count)) == 3
