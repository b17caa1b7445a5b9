"""Notes as tools and files spell them."""

import subprocess
from pathlib import Path


def save(client, title="Title", body="Body", **fields):
    return client.call("memory_save", title=title, body=body, **fields)["memory"]["id"]


def titles(client, query="", **fields):
    return [
        r["memory"]["title"] for r in client.call("memory_search", query=query, **fields)["results"]
    ]


def put(relative, content, scope="team"):
    """Write a file into a vault of the working directory, as a person would."""
    path = Path(".ecc/memory", scope, relative).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def git(*args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.run(
        ["git", *identity, *args], check=True, capture_output=True, text=True
    ).stdout
