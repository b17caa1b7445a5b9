"""The rows under "Importing"."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

from limits import KIB, MIB, inputs, refused_if, row
from limits.inputs import conversation, export, prose, words
from limits.serving import server, sign_in
from merkwerk import Memory
from merkwerk.transfer.backup import back_up, restore
from merkwerk.transfer.importing import import_path
from support.transcripts import claude, opencode

GIB = 1024 * MIB
MANIFEST = "merkwerk-backup.json"


def _paragraphs(size):
    return "".join(f"{word} {prose(989)}\n\n" for word in words(size // 1000))


def _import_conversations(path, measured):
    """The number of conversations that came in, and the reasons for what did not."""
    memory = Memory()
    with measured():
        report = memory.conversations.import_from([Path(path)])
    return report.outcomes["added"], " ".join(report.skipped)


@row("A Markdown file", usual=200 * KIB, beyond=[16 * MIB + 1, GIB])
def markdown_bytes(size, measured):
    Path("pages").mkdir()
    Path("pages/small.md").write_text("The kiln is hot.")
    inputs.padded("pages/large.md", size, _paragraphs(min(size, 4 * MIB)).encode())
    memory = Memory()
    with measured():
        report = import_path(memory, Path("pages"))
    skipped = [(r.where, "larger than 16 MiB" in r.reason) for r in report.skipped]
    assert skipped == [("large.md", True)] * (size > 16 * MIB)
    assert (report.added.total() == 1) == (size > 16 * MIB)


@row("A Markdown file", beyond=[GIB])
def lone_markdown_bytes(size, measured):
    with measured(), refused_if(True, "larger than 16 MiB"):
        import_path(Memory(), inputs.padded("page.md", size))


@row("A memories file in a claude.ai zip", usual=200 * KIB, beyond=[16 * MIB + 1])
def memories_bytes(size, measured):
    memories = json.dumps([{"conversations_memory": _paragraphs(min(size, 4 * MIB) * 9 // 10)}])
    memory, path = Memory(), inputs.zipped("export.zip", "memories.json", size, memories.encode())
    with measured(), refused_if(size > 16 * MIB, "too large to import"):
        assert import_path(memory, path).added


@row("A memories file in a claude.ai zip", beyond=[32 * MIB])
def memories_bomb_bytes(size, measured):
    memory, path = Memory(), inputs.bomb("export.zip", "memories.json", size)
    with measured(), refused_if(True, "too large to import"):
        import_path(memory, path)


@row("A line of a conversation log", usual=200 * KIB, beyond=[16 * MIB + 1, 300 * MIB])
def log_line_bytes(size, measured):
    start = json.dumps(claude(_paragraphs(min(size, 4 * MIB) * 9 // 10))).encode()
    with inputs.padded("log.jsonl", size, start, b"\n").open("a") as log:
        print(json.dumps(claude("The quokka is fed.")), file=log)
    added, skipped = _import_conversations("log.jsonl", measured)
    assert (added, skipped) == (1, "line over 16 MB" * (size > 16 * MIB))
    assert Memory().search_conversations("quokka")


@row("A conversation log that is one JSON object", usual=200 * KIB, beyond=[64 * MIB + 1, GIB])
def log_object_bytes(size, measured):
    messages = [opencode("user", f"{w} {prose(700)}") for w in words(min(size, 4 * MIB) // 1000)]
    document = json.dumps({"info": {"id": "ses_1"}, "messages": messages}, indent=1)
    outcome = _import_conversations(inputs.padded("log.json", size, document.encode()), measured)
    assert outcome == ((0, "JSON object over 64 MB") if size > 64 * MIB else (1, "")), outcome


@row("Nesting in a conversation export", usual=20, beyond=[201, 200_000])
def export_levels(size, measured):
    text = export(conversation(1), conversation(2, "Another.", other="deep")).decode()
    Path("export.json").write_text(text.replace('"deep"', inputs.nested(size - 2)))
    outcome = _import_conversations("export.json", measured)
    assert outcome == ((1, "damaged or cut off") if size > 200 else (2, ""))


@row("A file in a zip of conversations", usual=200 * KIB, beyond=[16 * MIB + 1])
def zipped_export_bytes(size, measured):
    count = size // 2000 if size <= 16 * MIB else 1
    talks = export(*(conversation(word, f"{word} {prose(1500)}") for word in words(count)))
    path = inputs.zipped("export.zip", "conversations.json", size, talks)
    added, skipped = _import_conversations(path, measured)
    assert added == (0 if size > 16 * MIB else count)
    assert ("over 100 times its size" in skipped) == (size > 16 * MIB)


@row("A file in a zip of conversations", beyond=[32 * MIB])
def export_bomb_bytes(size, measured):
    path = inputs.bomb("export.zip", "conversations.json", size)
    assert "over 100 times its size" in _import_conversations(path, measured)[1]


@row("Zips within each other", usual=1, beyond=[3, 100])
def zip_levels(size, measured):
    name, data = "conversations.json", export(conversation(1))
    for _ in range(size):
        with zipfile.ZipFile("export.zip", "w") as archive:
            archive.writestr(name, data)
        name, data = "conversations.zip", Path("export.zip").read_bytes()
    added, skipped = _import_conversations("export.zip", measured)
    assert (added, bool(skipped)) == (size <= 2, size > 2)


def _restore(path, measured, is_beyond, reason):
    memory = Memory()
    memory.remember("Feeds a quokka.")
    with measured(), refused_if(is_beyond, reason):
        restore(memory.home, Path(path))
    assert bool(Memory().recall("quokka").items) == is_beyond


@row("A backup's manifest", usual=100 * KIB, beyond=[MIB + 1])
def manifest_bytes(size, measured):
    text = b"- The kiln is hot.\n"
    manifest = {"format": 2, "files": {"memory/MEMORY.md": hashlib.sha256(text).hexdigest()}}
    inputs.zipped("backup.zip", MANIFEST, size, json.dumps(manifest).encode())
    inputs.zipped("backup.zip", "memory/MEMORY.md", len(text), text, mode="a")
    _restore("backup.zip", measured, size > MIB, "manifest is too large")


@row("A backup's manifest", beyond=[32 * MIB])
def manifest_bomb_bytes(size, measured):
    _restore(inputs.bomb("backup.zip", MANIFEST, size), measured, True, "manifest is too large")


@row("A backup's content", usual=100 * KIB)
def backup_bytes(size, measured):
    with Memory("other") as other:
        Path("other/memory").mkdir(parents=True, exist_ok=True)
        Path("other/memory/MEMORY.md").write_text(_paragraphs(size))
        other.update_index()
        back_up(other.home, Path("backup.zip").absolute())
    _restore("backup.zip", measured, False, "")


@row("A backup's content", beyond=[2])
def backup_in_disks(size, measured):
    """The zip's directory claims that size, since no test can write a disk full."""
    with zipfile.ZipFile("backup.zip", "w") as archive:
        archive.writestr(MANIFEST, json.dumps({"format": 2, "files": {"memory.jsonl": ""}}))
        archive.writestr("memory.jsonl", "")
        archive.getinfo("memory.jsonl").file_size = size * shutil.disk_usage(".").total
    _restore("backup.zip", measured, True, "not enough free space")


def _upload(path, measured):
    with server() as http:
        form = {"csrf": sign_in(http)}
        with Path(path).open("rb") as file, measured():
            return http.post("/transfer", data=form, files={"files": file})


UPLOAD = "An upload to the dashboard"


@row(UPLOAD, usual=100 * KIB, beyond=[16 * MIB + 1, 25 * MIB])
def upload_bytes(size, measured):
    reply = _upload(inputs.padded("page.md", size, _paragraphs(min(size, MIB)).encode()), measured)
    assert reply.is_client_error == (size > 16 * MIB)
    assert ("more than 16 MiB" in reply.text or reply.status_code == 413) == (size > 16 * MIB)


@row(UPLOAD, beyond=[128 * MIB + 1, 300 * MIB])
def unpacked_upload_bytes(size, measured):
    reply = _upload(inputs.zipped("pages.zip", "page.md", size), measured)
    assert reply.is_client_error
    assert "20,000 files or 128 MiB" in reply.text


@row(UPLOAD, usual=100, beyond=[20_001])
def uploaded_files(size, measured):
    with zipfile.ZipFile("pages.zip", "w") as archive:
        for word in words(size):
            archive.writestr(f"{word}.md", f"The kiln held {word}.")
    reply = _upload("pages.zip", measured)
    assert reply.is_client_error == ("20,000 files or 128 MiB" in reply.text) == (size > 20_000)
