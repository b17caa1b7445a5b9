"""When `recall` says that it does not know, and what a hook brings unasked."""

from unittest.mock import Mock

import pytest

from merkwerk.search import confidence

THREE = [
    ("Paula", "Is allergic to sesame."),
    (None, "The staging database listens on port 5433."),
    (None, "We install packages with pnpm, never with npm."),
]


def filled(memory):
    for about, text in THREE:
        memory.remember(text, about=about)
    return memory


@pytest.fixture
def words(words):
    return filled(words)


@pytest.fixture
def hybrid(hybrid):
    return filled(hybrid)


def brought(memory, prompt, **limits):
    return [fact.text for fact in memory.hints(prompt, **limits)]


@pytest.mark.parametrize(
    ("question", "is_weak"),
    [
        ("What is Paula allergic to?", False),
        ("Paula", False),
        ("What do you know about Paula?", False),
        ("Was weißt du über Paula?", False),
        ("Which port does the staging database use?", False),
        ("Which car does Paula drive?", True),
        ("Wann hat Paula Geburtstag?", True),
        ("Who is my dentist?", True),
    ],
)
def test_a_shared_name_is_no_answer(either, question, is_weak):
    assert either.recall(question).weak == is_weak


@pytest.mark.parametrize("question", ["Welche Allergie hat Paula?", "Which package manager?"])
def test_an_answer_in_other_words_is_not_doubted(hybrid, question):
    assert not hybrid.recall(question).weak


def test_a_name_in_the_text_is_no_answer_either(either):
    either.remember("Lena lives in Hamburg")
    assert either.recall("Which instrument does Lena play?").weak
    assert not either.recall("Where does Lena live?").weak


@pytest.mark.parametrize("asking", ["Kennst du", "Nenne mir", "Wie lautet"])
def test_no_item_needs_to_hold_the_verb_that_asks(words, asking):
    words.remember("43", about="Timos Schuhgröße")
    assert not words.recall(f"{asking} Timos Schuhgröße?").weak


@pytest.fixture
def rest(monkeypatch):
    monkeypatch.setattr(confidence, "rest", Mock(wraps=confidence.rest))
    return confidence.rest


@pytest.mark.parametrize(
    ("question", "is_weak", "is_close"),
    [
        ("Which tool do we use to install dependencies?", False, False),
        ("Who is my dentist?", True, False),
        ("How deep is the port of Hamburg?", True, True),
    ],
)
def test_only_a_close_case_runs_the_model_again(hybrid, rest, question, is_weak, is_close):
    assert (hybrid.recall(question).weak, rest.called) == (is_weak, is_close)


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("Peters Geburtstag ist am 4. Mai.", "Wo arbeitet Peter?"),
        ("Peters Geburtstag ist am 4. Mai.", "wo arbeitet peter?"),
        ("priyanka chatterjee is a nurse", "priyanka chatterjee birthday"),
    ],
)
def test_the_estimate_is_not_trusted_where_a_name_may_be_all_that_is_shared(
    hybrid, rest, fact, question
):
    hybrid.remember(fact)
    hybrid.recall(question)
    assert [call.args[0].item.text for call in rest.call_args_list] == [fact]


def test_a_prompt_gets_the_facts_of_whom_it_names(either):
    assert brought(either, "Paula comes for dinner tomorrow, plan a menu for us") == [THREE[0][1]]


@pytest.mark.parametrize(
    "prompt", ["Which package manager do we use here?", "Install the lodash package for me"]
)
def test_a_task_gets_the_rule_that_applies(hybrid, prompt):
    assert brought(hybrid, prompt) == [THREE[2][1]]


@pytest.mark.parametrize(
    "prompt",
    [
        "Write a poem about a port in the autumn rain",
        "Where does the phrase open sesame come from?",
        "Book a table for Friday evening",
        "Rename this variable and fix the indentation",
        "thanks, carry on",
    ],
)
def test_other_prompts_get_nothing(either, prompt):
    assert brought(either, prompt) == []


def test_an_older_version_never_comes_alone(either):
    old, new = THREE[1][1], "The staging database now listens on port 6544."
    either.remember(new)
    prompt = "Does the staging database listen on port 5433?"
    assert brought(either, prompt) == [new, old]
    assert brought(either, prompt, limit=1) == [new]
    assert brought(either, prompt, budget=len(old)) == []
