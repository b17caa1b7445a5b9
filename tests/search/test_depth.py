"""A crowd of like facts does not keep the wanted one out of the candidates."""

import pytest

from support.graphs import entity, write_graph

FOODS = "pizza sushi ramen tacos curry falafel paella risotto goulash fondue".split()
TOWNS = "Kiel Bonn Ulm Jena Graz Bern Linz Trier Gera Hof Celle Fulda".split()
PAIRS = [(food, town) for food in FOODS for town in TOWNS]
VEGETARIAN = "Is vegetarian and loves lentil stew."


def texts(recalled):
    return [fact.text for fact in recalled.items]


@pytest.mark.parametrize("others", [36, 70, 120])
@pytest.mark.parametrize("bound", [{"about": "Ada"}, {"kind": "client"}])
def test_a_filter_finds_by_meaning_behind_closer_facts(hybrid, graph_file, others, bound):
    crowd = (entity(f"{f} {t}", f"Favourite food is {f}.") for f, t in PAIRS[:others])
    write_graph(graph_file, entity("Ada", VEGETARIAN) | {"entityType": "client"}, *crowd)
    assert texts(hybrid.recall("favourite food", **bound)) == [VEGETARIAN]


def test_a_date_lifts_a_fact_that_holds_few_of_the_words(graph_file, request):
    crowd = (f"Had a meeting about the {food} budget in {town}." for food, town in PAIRS[:70])
    write_graph(graph_file, entity("Lena", *crowd))
    hybrid = request.getfixturevalue("hybrid")  # only now, so that the crowd has no date
    hybrid.remember(wanted := "Asked for a new laptop after our meeting.", about="Lena")
    assert texts(hybrid.recall("What was the budget meeting with Lena about today?"))[0] == wanted


def test_all_that_hold_the_word_are_counted(either, graph_file):
    write_graph(graph_file, entity("Lena", *(f"Ate {food} in {town}" for food, town in PAIRS[:80])))
    recalled = either.recall("Lena")
    assert len(recalled.items) + recalled.omitted == 80
