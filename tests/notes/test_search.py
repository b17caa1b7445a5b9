import pytest

from support.graphs import eventually
from support.notes import put, save, titles

NOTES = {
    "Größe der Straße": "Müller sitzt im Café.",
    "Rechnung": "POST /v1/invoices ohne ?finalize=true erzeugt nur einen Draft.",
    "Release": "We deploy after the database migration.",
    "数据库迁移失败": "见日志",
    "Concatenate strings": "Use join.",
    "Überweisung": "Dauert zwei Tage.",
}


@pytest.fixture
def filled(client):
    for title, body in NOTES.items():
        save(client, title, body)
    save(client, "Runtime", "Version 20.", tags=["Node.js", "Lösung"], kind="decision")
    return client


@pytest.mark.parametrize(
    ("queries", "title"),
    [
        ("GRÖSSE groesse Mueller muller strasse cafe", "Größe der Straße"),
        ("Rechnungen finalize=true draft", "Rechnung"),
        ("deploying migrations databse", "Release"),
        ("迁移数据库", "数据库迁移失败"),
        ("node.js Lösung loesung", "Runtime"),
    ],
)
def test_spellings_and_word_forms_find_the_note(filled, queries, title):
    assert [titles(filled, query)[0] for query in queries.split()] == [title] * len(queries.split())


@pytest.mark.parametrize("query", ["cat", "what is the redis", "all", "code", "tester", "note"])
def test_fragments_and_metadata_find_nothing(filled, query):
    assert titles(filled, query) == []


def test_filters_and_the_empty_query(filled):
    assert titles(filled, limit=1) == titles(filled, kinds=["decision"]) == ["Runtime"]
    assert titles(filled, "version", kinds=[]) == titles(filled, "version", scopes=[]) == []
    assert titles(filled, "deploy\nmigration") == ["Release"]


def test_the_title_counts_more_than_a_mention(client):
    save(client, "Redis", "Runs on the small host.")
    save(client, "Hosts", "One of them has redis.")
    assert titles(client, "redis") == ["Redis", "Hosts"]


def test_a_long_runbook_yields_the_paragraph_that_matters(client):
    steps = [f"## Step {n}\n\nCheck gauge {n} and write down what it shows." for n in range(300)]
    wanted = "Rotate the certificate before it expires, then reload the proxy and watch its log."
    save(client, "Runbook", "\n\n".join([*steps[:150], wanted, *steps[150:]]))
    save(client, "Short", "The gauge is blue.")
    (hit,) = client.call("memory_search", query="rotating certificates")["results"]
    assert hit["excerpt"] == f"…{wanted}…"
    assert sorted(titles(client, "gauge")) == ["Runbook", "Short"]


def test_a_large_vault_has_no_cap_and_hand_edits_show(client):
    for number in range(5200):
        put(f"notes/{number}.md", f"Filler about topic {number} " * 10, scope="project")
    last = save(client, "Last", "quokka", scope="team")
    assert client.call("memory_read", id=last)["memory"]["title"] == "Last"
    assert len(client.result("memory_search", query="filler").content[0].text) < 12_000
    put("notes/17.md", "wombat", scope="project")
    assert eventually(lambda: titles(client, "wombat")) == ["17"]
