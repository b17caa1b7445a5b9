import json

from support.clients import run
from support.graphs import entity, write_graph


def replace_reference_entry(user, graph):
    write_graph(graph, entity("Ada", "has a cat"))
    entry = {
        "command": "npx",
        "args": ["-y", "@modelcontextprotocol/server-memory"],
        "env": {"MEMORY_FILE_PATH": str(graph)},
    }
    (user / ".claude.json").write_text(json.dumps({"mcpServers": {"memory": entry}}))
    return run("install", "claude-code", "--no-runtime", "--replace")


def test_commands_use_a_graph_that_was_taken_over_until_uninstall(user, tmp_path):
    assert replace_reference_entry(user, tmp_path / "old.jsonl").returncode == 0
    assert "has a cat" in run("recall", "cat").stdout
    run("uninstall")
    assert "has a cat" not in run("recall", "cat").stdout


def test_a_graph_in_use_is_not_displaced(user, graph_file, tmp_path):
    write_graph(graph_file, entity("Bob", "has a dog"))
    assert "merkwerk import" in replace_reference_entry(user, tmp_path / "old.jsonl").stderr
    assert "has a dog" in run("recall", "dog").stdout
