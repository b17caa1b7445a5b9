import json
from pathlib import Path

from support.clients import run
from support.notes import put

KEY = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
MEMORY = "# Memory\n\n<!-- mine -->\n\n## Pinned\n\n- no nuts\n\n## Ida\n\nRows.\n\n## Empty\n"
GRAPH = (
    '{"type":"entity","name":"Ida","entityType":"person","observations":["rows"],"project":"x"}\n'
    '{"type":"relation","from":"Ida","to":"Carl","relationType":"knows","since":2020}\n'
)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_an_export_imports_without_loss(tmp_path, profile, graph_file):
    graph_file.write_text(GRAPH)
    profile["memory"].write_bytes(MEMORY.encode())
    profile["user"].write_text("Terse.\n§\nMetric.\n", "utf-8")
    put("facts/mem_old.md", "---\nstatus: superseded\ntags: [Größe]\n---\nOld")
    put("lessons/mem_new.md", "---\nlinks: [mem_old]\n---\nNew", "project")
    first, second, project = tmp_path / "first", tmp_path / "second", tmp_path / "other"
    project.mkdir()
    assert run("export", first).returncode == 0
    elsewhere = {"MERKWERK_HOME": str(tmp_path / "empty")}
    assert "merkwerk undo" in run("import", first, "--project", project, **elsewhere).stdout
    run("export", second, "--project", project, **elsewhere)
    assert contents(first) == contents(second)
    assert len(contents(first)) == 6
    assert (tmp_path / "empty/memory/MEMORY.md").read_text() == MEMORY
    assert (tmp_path / "empty/memory.jsonl").read_text() == GRAPH


def test_secrets_are_withheld_and_a_used_folder_is_refused(profile, graph_file):
    graph_file.write_text(GRAPH.replace("rows", KEY))
    profile["user"].write_text(f"My token is {KEY}\n")
    put("notes/key.md", KEY)
    reply = json.loads(run("export", "--json").stdout)
    assert len(reply["withheld"]) == 3
    assert KEY.encode() not in b"".join(contents(Path(reply["folder"])).values())
    assert "new or empty" in run("export", reply["folder"]).stderr
