"""The examples in the docs run, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest

from support import ROOT
from support.clients import run

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])


def examples(language):
    fence = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    found = [(page.name, fence.findall(page.read_text(encoding="utf-8"))) for page in PAGES]
    return [pytest.param(text, id=name) for name, texts in found for text in texts]


@pytest.mark.parametrize("transcript", examples("console"))
def test_a_transcript_is_what_the_commands_print(transcript):
    for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        words = shlex.split(command)
        is_git = words[0] == "git"
        done = subprocess.run(words, capture_output=True, text=True) if is_git else run(*words[1:])
        assert done.returncode == 0, done.stderr
        assert re.fullmatch(re.escape(shown).replace("…", ".+"), done.stdout), done.stdout


@pytest.mark.parametrize("code", examples("python"))
def test_a_python_example_runs(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def anchors(page):
    """The anchors that GitHub gives to the headings of a page."""
    text = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)
    headings = re.findall(r"^#+ (.+)", text, flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_to_a_section_finds_its_heading():
    broken = [
        f"{page.name}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in re.findall(r"\]\(([\w./-]*)#(.+?)\)", page.read_text("utf-8"))
        if anchor not in anchors(page.parent / (target or page.name))
    ]
    assert broken == []


def test_both_readmes_link_to_the_same_pages():
    english, german = (
        set(re.findall(r"\]\((docs/.+?)\)", (ROOT / name).read_text(encoding="utf-8")))
        for name in ("README.md", "README.de.md")
    )
    assert german == english


def test_every_link_leads_somewhere_and_every_page_is_linked():
    linked = {
        (page.parent / target).resolve()
        for page in PAGES
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8"))
    }
    assert [path for path in linked if not path.exists()] == []
    assert set(PAGES) <= linked
