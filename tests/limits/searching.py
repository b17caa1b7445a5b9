"""The rows under "Searching"."""

import json
import os
from pathlib import Path

from limits import MIB, inputs, refused_if, row
from limits.inputs import prose, words
from merkwerk import Memory
from merkwerk.hooks.answer import answer
from merkwerk.memory.homes import Homes
from merkwerk.settings import DEFAULT_MODEL
from support.clients import in_process
from support.graphs import entity, relation
from support.notes import put

HUGE = 20_000_000


def holding(*facts):
    inputs.profile("MEMORY.md", "".join(f"- {fact}\n" for fact in facts))
    memory = Memory()
    memory.update_index()
    return memory


def found(memory, query, **options):
    return " ".join(fact.text for fact in memory.recall(query, **options).items)


def hook(homes, event, client="claude-code", **payload):
    sent = json.dumps({"session_id": "a"} | payload).encode()
    output = answer([event, "--client", client], sent, os.environ, Path.cwd(), homes).output
    return json.loads(output)["hookSpecificOutput"]["additionalContext"] if output else ""


@row("A query for notes", usual=50, beyond=[501, HUGE])
def note_query_characters(size, measured):
    inputs.notes(20)
    memory, query = holding(), prose(size)
    with measured(), refused_if(size > 500, "at most 500 characters"):
        assert memory.notes.search(query).matches


@row("Any other query", usual=1000, beyond=[10_007, HUGE])
def query_characters(size, measured):
    inputs.graph(entity("Ada", "Owns a teapot."), entity("Ben", "Feeds a quokka."))
    memory, query = holding(), f"teapot {prose(size - 14)} quokka"
    with measured():
        recalled, nodes = memory.recall(query), memory.graph.search_nodes(query)
    names = {"Ada"} if size > 10_000 else {"Ada", "Ben"}
    assert {fact.about for fact in recalled.items} == {e.name for e in nodes.entities} == names
    assert ("Only the first 10,000" in " ".join(recalled.notices)) == (size > 10_000)


@row("Words of a query", usual=3, beyond=[33, 1000])
def query_words(size, measured):
    memory = holding("Grows a yew and chrysanthemums.")
    query = " ".join(["yew", *words(size - 2), "chrysanthemums"])
    with measured():
        reasons = memory.recall(query, explain=True).reasons
    matched = {word for reason in reasons for word in reason.words}
    assert matched == ({"chrysanthemums"} if size > 32 else {"yew", "chrysanthemums"})


@row("Words of a query", usual=3, beyond=[33, 400])
def query_identifiers(size, measured):
    memory = holding("Set aa.bb first and yy.zz last.")
    query = " ".join(["aa.bb", *(f"{word}.x" for word in words(size - 2)), "yy.zz"])
    with measured():
        reasons = memory.recall(query, explain=True).reasons
    matched = {word for reason in reasons for word in reason.words}
    assert "aa·bb" in matched, matched
    assert ("yy·zz" in matched) == (size <= 32)


@row("A word", usual=6, beyond=[65, 9000])
def word_characters(size, measured):
    word = "".join(words(size))[:size]
    memory = holding(f"Named {word}.")
    with measured():
        assert word in found(memory, word[:64] + "z" * (size - 64), budget=20_000)


@row("A query's text for the model", usual=200, beyond=[10_000], mebibytes=512)
def model_characters(size, measured):
    os.environ["MERKWERK_MODEL"] = DEFAULT_MODEL
    memory = Memory()
    memory.home.index.vectors.fetch()
    memory.remember("The kiln is hot.")

    def closeness(query):
        recalled = memory.recall(query, explain=True)
        assert recalled.mode == "hybrid"
        return recalled.reasons[0].cosine

    closeness("kiln")
    with measured():
        whole = closeness(prose(size))
    if size > 2000:
        assert whole == closeness(prose(size)[:2000] + " A quokka eats leaves.")
        many_tokens, few_tokens = "kiln " + "x 1 " * 200, "kiln" + " " * 2000
        assert closeness(many_tokens + "quokka") == closeness(many_tokens + "oven")
        assert closeness(few_tokens + "quokka") == closeness(few_tokens + "oven")


@row("Candidates that `recall` ranks", usual=100, beyond=[3000])
def candidates(size, measured):
    memory = holding(*(f"The kiln held {word}." for word in words(size - 1)), "The blue kiln.")
    with measured():
        recalled = memory.recall("kiln", limit=size, budget=100 * size)
    assert len(recalled.items) + recalled.omitted == min(size, 1000)
    assert "blue" in memory.recall("blue kiln").items[0].text


@row("A text in `similar`", usual=400, beyond=[401, 60_000])
def similar_characters(size, measured):
    memory, text = holding(), prose(size)
    memory.remember(text)
    with measured():
        (similar,) = memory.remember(text[:300].replace("slowly", "quickly")).similar
    assert len(similar.text) <= 400
    assert text.startswith(similar.text[:350])
    assert memory.fetch(similar.ref).text == text


@row("An entity's name in `recall`", usual=30, beyond=[301, 60_000])
def recalled_name_characters(size, measured):
    inputs.graph(entity(name := prose(size), "Feeds a quokka."))
    memory = holding()
    with measured():
        (fact,) = memory.recall("quokka").items
    assert len(fact.about) <= 300
    assert fact.about[:250] == name[:250]
    assert memory.fetch(fact.ref).about == name


@row("Results for notes", usual=10, beyond=[101, 10**12])
def note_results(size, measured):
    inputs.notes(110)
    with in_process() as client:
        client.call("memory_search", query="kiln")
        with measured():
            result = client.result("memory_search", query="kiln", limit=size)
    if size > 100:
        assert result.is_error
        assert "1 to 100" in result.content[0].text
    else:
        assert len(result.structured_content["results"]) == size


@row("Passages of conversations", usual=5, beyond=[51, 10**12])
def passages(size, measured):
    talks = (inputs.conversation(word, f"The kiln held {word}.") for word in words(80))
    Path("export.json").write_bytes(inputs.export(*talks))
    memory = Memory()
    memory.conversations.import_from([Path("export.json")])
    with measured():
        assert len(memory.search_conversations("kiln", limit=size)) == min(size, 50)


@row("Entities from `search_nodes`", usual=500, beyond=[31, 2000])
def matching_entities(size, measured):
    inputs.graph(*(entity(word, "Has a kiln.") for word in words(size - 1)), entity("kiln"))
    memory = holding()
    with measured():
        nodes = memory.graph.search_nodes("kiln")
    assert (len(nodes.entities), nodes.entities[0].name) == (30, "kiln")
    assert f"{size} entities match" in nodes.notices[0]


@row("A reply of `search_nodes`", usual=500, beyond=[5000])
def observations_of_a_match(size, measured):
    texts = [f"{word} {prose(60)}" for word in words(size - 1)]
    inputs.graph(entity("Ada", *texts, "Feeds a quokka."))
    holding().close()
    with in_process() as client, measured():
        result = client.result("search_nodes", query="quokka")
    assert sum(len(part.text) for part in result.content) <= 30_000
    shown = result.structured_content["entities"][0]["observations"]
    assert "Feeds a quokka." in shown
    assert str(size - len(shown)) in result.structured_content["notice"].replace(",", "")


def _pages(client, tool, **arguments):
    while True:
        result = client.result(tool, limit=100, **arguments)
        yield result.structured_content, "\n".join(part.text for part in result.content)
        if not (cursor := result.structured_content.get("nextCursor")):
            return
        arguments["cursor"] = cursor


def _read_in_pages(entities, measured, tool, **arguments):
    inputs.graph(*entities)
    holding().close()
    with in_process() as client, measured():
        pages = list(_pages(client, tool, **arguments))
    read = [text for page, _ in pages for e in page["entities"] for text in e["observations"]]
    assert read == [text for e in entities for text in e["observations"]]
    return [text for _, text in pages]


PAGE = "A page of `read_graph` or `open_nodes`, asked for with `limit` or `cursor`"


@row(PAGE, usual=1000, beyond=[500])
def paged_entities(size, measured):
    entities = [entity(word, "ü" * 200) for word in words(size)]
    assert all(len(t.encode()) <= 30_000 for t in _read_in_pages(entities, measured, "read_graph"))


@row(PAGE, usual=5000, beyond=[5000])
def paged_observations(size, measured):
    entities = [entity("Ada", *map(str, range(size)))]
    for text in _read_in_pages(entities, measured, "open_nodes", names=["Ada"]):
        assert len(text.encode()) <= 30_000
        assert text.count("\n") < 2000


@row(PAGE, usual=2000, beyond=[1000])
def paged_relations(size, measured):
    texts, relations = words(2000), [relation("Ada", word) for word in words(size)]
    inputs.graph(entity("Ada", *texts), *relations)
    holding().close()
    with in_process() as client, measured():
        pages = [page for page, _ in _pages(client, "open_nodes", names=["Ada"])]
    assert [text for page in pages for text in page["entities"][0]["observations"]] == texts
    assert [found for page in pages for found in page["relations"]] == relations


@row(PAGE, beyond=[100_000])
def paged_observation_characters(size, measured):
    _read_in_pages([entity("Ada", "First.", prose(size), "Last.")], measured, "read_graph")


@row("A hook's output", usual=9000, beyond=[200_000])
def profile_characters(size, measured):
    inputs.profile("USER.md", "".join(f"- Grüßt {w} {'ü' * 82}\n" for w in words(size // 100)))
    homes = Homes()
    with measured():
        text, for_codex = hook(homes, "SessionStart"), hook(homes, "SessionStart", "codex")
    assert 9000 < len(text) <= 9500
    assert 9000 < len(for_codex.encode()) <= 9500
    assert ("Cut here" in text) == (size > 9500)


@row("A prompt that a hook reads", usual=1000, beyond=[10_100, HUGE])
def prompt_characters(size, measured):
    holding("Ada feeds the quokka.", "Ben polishes the teapot.", "Cleo tunes the oboe.").close()
    homes, gap = Homes(), " " * (size // 2)
    prompt = f"Ada feeds quokka{gap}Ben polishes teapot{gap}Cleo tunes oboe"
    hook(homes, "SessionStart")
    with measured():
        text = hook(homes, "UserPromptSubmit", prompt=prompt)
    assert "quokka" in text
    assert "oboe" in text
    assert ("teapot" in text) == (size < 10_000)


@row("What a hook reads of Gemini CLI's log", usual=MIB, beyond=[17 * MIB, 1024 * MIB])
def gemini_log_bytes(size, measured):
    homes, log = Homes(), inputs.padded("log.jsonl", 10).absolute()
    payload = {"transcript_path": str(log), "prompt": "go on"}
    hook(homes, "SessionStart", "gemini", **payload)
    inputs.padded(log, size, b" " * 10 + b'"text":"Got it. Thanks for the additional context!"')
    with measured():
        text = hook(homes, "UserPromptSubmit", "gemini", **payload)
    assert ("compacted" in text) == (size <= 16 * MIB), text


@row("Sessions that hooks keep track of", usual=20, beyond=[201])
def hook_sessions(size, measured):
    holding("Ada feeds the quokka.").close()
    homes = Homes()

    def is_told(session):
        asked = {"session_id": f"s{session}", "prompt": "Who feeds the quokka?"}
        return "Ada" in hook(homes, "UserPromptSubmit", **asked)

    with measured():
        assert all(map(is_told, range(size)))
    assert len([*inputs.home().rglob("*.session")]) <= 200
    assert not is_told(size - 1)
    assert is_told(0) == (size > 200)


@row("A note's backlinks; findings of one kind in the notes' check", usual=50, beyond=[101, 500])
def backlinks_and_findings(size, measured):
    put("notes/hub.md", "---\nid: mem_hub\ntitle: Hub\n---\nText")
    inputs.notes(size, links=("mem_hub", "mem_gone"))
    holding().close()
    with in_process() as client, measured():
        read, check = client.call("memory_read", id="mem_hub"), client.call("memory_doctor")
    assert len(read["backlinks"]) == len(check["brokenLinks"]) == min(size, 100)
    assert read["backlinksTruncated"] == check["diagnosticsTruncated"] == (size > 100)
    assert check["brokenLinkCount"] == size
