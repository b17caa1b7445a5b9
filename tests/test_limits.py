"""Input beyond a limit is refused by a process that has too little memory and time to take it."""

import json
import subprocess
import sys
import zipfile

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")

MIB = 1 << 20
DEEP = "[" * 200_000
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
from pathlib import Path
from merkwerk.errors import MerkwerkError
from merkwerk.memory import Memory
memory = Memory()
try:
    {}
except MerkwerkError as error:
    print(error)
"""
IMPORT_CONVERSATIONS = "print(memory.conversations.import_from([Path('input')]).skipped)"


@pytest.fixture(autouse=True)
def _one_thread(monkeypatch):
    """numpy reserves memory for each core."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "project/input"


def capped(code):
    done = subprocess.run(
        [sys.executable, "-c", CAPPED.format(code)], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def write_gigabyte(path, start=b""):
    """Sparse, so it takes no room."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(1024 * MIB)


def write_zip(path, name, mebibytes):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as member,
    ):
        member.write(b"[[")
        for _ in range(mebibytes):
            member.write(b"[]," * (MIB // 3))


@pytest.mark.parametrize(
    ("code", "refusal"),
    [
        ("memory.remember('word ' * 4_000_000)", "longer than 65536 characters"),
        ("memory.notes.search('word ' * 4_000_000)", "at most 500 characters"),
    ],
)
def test_a_huge_argument(code, refusal):
    assert refusal in capped(code)


def test_huge_and_deep_note_files(tmp_path):
    folder = tmp_path / "project/.ecc/memory/project/notes"
    folder.mkdir(parents=True)
    write_gigabyte(folder / "huge.md")
    (folder / "deep.md").write_text(f"---\ntags: {DEEP[:100]}\n---\nText")
    (folder / "deeper.md").write_text(f"---\ntags: {DEEP}\n---\nText")
    laughs = "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(60))
    (folder / "laughs.md").write_text(f"---\nk0: &k0 ha\n{laughs}---\nText")
    said = capped("print(memory.notes.check(['project']))")
    assert "larger than 256 KiB" in said
    assert "nested too deeply" in said
    assert "only repeat a short value" in said


def test_a_deep_line_in_the_graph_leaves_the_rest_readable(graph_file):
    entity = {"type": "entity", "name": "Teapot", "entityType": "thing", "observations": []}
    graph_file.write_text(f"{DEEP}\n{json.dumps(entity)}\n")
    assert "Teapot" in capped("print(memory.graph.read_graph())")


@pytest.mark.parametrize("name", ["settings.json", "config.toml"])
def test_a_deep_client_configuration(file, name):
    file.with_name(name).write_text(f"a = {DEEP}" if name.endswith("toml") else DEEP)
    code = f"from merkwerk.install.config import Config; Config(Path({name!r}))"
    assert "was left alone" in capped(code)


def test_a_deep_export(file):
    file.write_text(DEEP)
    assert "damaged" in capped(IMPORT_CONVERSATIONS)


def test_a_huge_line_in_a_log(file):
    write_gigabyte(file, b'{"type":"user","message":{"content":"Hello"}}\n')
    assert "line over 16 MB" in capped(IMPORT_CONVERSATIONS)


def test_an_export_that_is_a_zip_bomb(file):
    write_zip(file, "conversations.json", 32)
    assert "over 100 times its size" in capped(IMPORT_CONVERSATIONS)


def test_a_backup_that_is_a_zip_bomb(file):
    write_zip(file, "merkwerk-backup.json", 32)
    code = "from merkwerk.transfer.backup import restore; restore(memory.home, Path('input'))"
    assert "manifest is too large" in capped(code)


@pytest.mark.parametrize(
    ("name", "refusal"), [("page.md", "larger than 16 MiB"), ("export.zip", "too large to import")]
)
def test_a_huge_file_to_import(file, name, refusal):
    if name.endswith("zip"):
        write_zip(file.with_name(name), "memories.json", 32)
    else:
        write_gigabyte(file.with_name(name))
    code = f"from merkwerk.transfer.importing import read; read(Path({name!r}), None, 'user')"
    assert refusal in capped(code)


@pytest.mark.parametrize(("members", "mebibytes"), [(1, 1024), (20_001, 0)])
def test_an_upload_that_is_a_zip_bomb(file, members, mebibytes):
    write_zip(file, "a.md", mebibytes)
    with zipfile.ZipFile(file, "a") as archive:
        for number in range(members - 1):
            archive.writestr(f"{number}.md", "")
    code = "from merkwerk.transfer.uploads import unbundled as u; "
    assert "20,000 files or 128 MiB" in capped(code + "u(Path('input').read_bytes()).__enter__()")
