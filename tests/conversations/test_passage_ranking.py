"""Which passages come first, and the life of their vectors."""

import json

import pytest

from merkwerk import Memory, model
from merkwerk.settings import DEFAULT_MODEL
from support.clients import in_process, run
from support.graphs import eventually

FILLER = "Keep the shelves clean and write down what you did on each day of the week. " * 7
ADVICE = "\n\n".join([f"Step {n} for the kiln and its glaze. {FILLER}" for n in range(6)])


@pytest.fixture
def with_model(monkeypatch, home):
    model.fetch(DEFAULT_MODEL, home)
    monkeypatch.setenv("MERKWERK_MODEL", DEFAULT_MODEL)


@pytest.fixture
def imported(tmp_path):
    """Takes chats, each a list of texts in which user and assistant take turns."""

    def import_chats(*chats):
        entries = [
            {
                "uuid": f"chat{number}",
                "chat_messages": [
                    {
                        "sender": ("human", "assistant")[turn % 2],
                        "text": text,
                        "created_at": f"2025-{number % 12 + 1:02}-15T12:00:00Z",
                    }
                    for turn, text in enumerate(chat)
                ],
            }
            for number, chat in enumerate(chats)
        ]
        (tmp_path / "export.json").write_text(json.dumps(entries))
        with Memory() as memory:
            memory.conversations.import_from([tmp_path / "export.json"], reread=True)

    return import_chats


def search(query, **options):
    with Memory() as memory:
        return memory.search_conversations(query, **options)


def count(table):
    with Memory() as memory:
        database = memory.home.conversations.database
        return database.run(lambda: database.value(f"SELECT count(*) FROM {table}"))


def test_a_long_answer_takes_one_place_behind_the_users_words(imported):
    imported(["My kiln ruined the glaze.", ADVICE])
    assert [passage.by for passage in search("kiln glaze")] == ["user", "assistant"]
    assert search("kiln glaze", limit=0) == []


@pytest.mark.parametrize(
    "query",
    ["kiln pyrometer", "What did you say about the kiln?", "Was hast du zum kiln gesagt?"],
)
def test_what_only_the_assistant_said_is_found(imported, query):
    chatter = [[f"Day {n}: the kiln is warm."] for n in range(12)]
    answer = f"{FILLER}\n\nPut a pyrometer in the kiln. Kiln doors leak.\n\n{FILLER}"
    imported(["Tell me more on the kiln.", answer], *chatter)
    assert any("pyrometer" in passage.text for passage in search(query, limit=2))


def test_a_reply_is_found_by_its_question(imported):
    imported(["Which cone suits stoneware?", "Six."], ["Thanks.", "You are welcome."])
    assert [p.text for p in search("stoneware cone")] == ["Which cone suits stoneware?", "Six."]


def test_a_date_in_the_question_counts_and_repeats_are_left_out(imported):
    imported(["I bought red clay."], ["I bought blue clay."], ["I bought blue clay."])
    assert [p.text for p in search("clay bought in January 2025")] == [
        "I bought red clay.",
        "I bought blue clay.",
    ]


def test_an_index_of_another_layout_is_followed_anew(imported):
    imported(["My kiln ruined the glaze.", ADVICE])
    before = search("kiln")
    with Memory() as memory:
        database = memory.home.conversations.database
        database.run(lambda: database.execute("UPDATE items SET detail = NULL"))
        database.run(lambda: database.execute("UPDATE followed SET signature = 0, crc = 0"))
    assert search("kiln") == before


@pytest.mark.usefixtures("with_model")
@pytest.mark.parametrize(
    "command", [("conversations", "forget", "chat0"), ("purge", "Volvo", "--yes")]
)
def test_the_users_words_are_found_by_meaning_until_they_are_gone(imported, command):
    imported(["I drive an old Volvo.", ADVICE], ["My dog is called Bruno."])
    assert search("Welches Auto fahre ich?")[0].text == "I drive an old Volvo."
    assert (count("vectors"), count("backlog")) == (2, 0)
    assert run(*command).returncode == 0
    assert (count("vectors"), count("backlog")) == (1, 0)


@pytest.mark.usefixtures("with_model")
@pytest.mark.parametrize("worker", ["server", "command", "library"])
def test_neither_import_nor_search_waits_for_a_large_backlog(imported, worker):
    imported([f"Pot number {n} is dry." for n in range(40)])
    assert search("pot 17")[0].text == "Pot number 17 is dry."
    assert (count("vectors"), count("backlog")) == (0, 40)
    if worker == "server":
        with in_process():
            eventually(lambda: not count("backlog"), 90)
    elif worker == "command":
        assert run("index").returncode == 0
    else:
        with Memory() as memory:
            memory.update_index()
    assert (count("vectors"), count("backlog")) == (40, 0)
