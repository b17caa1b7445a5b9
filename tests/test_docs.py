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


def test_every_link_leads_somewhere_and_every_page_is_linked():
    linked = {
        (page.parent / target).resolve()
        for page in PAGES
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8"))
    }
    assert [path for path in linked if not path.exists()] == []
    assert set(PAGES) <= linked
