"""Properties of the parsers, each a function of arbitrary bytes.

Run one under atheris: `python tests/fuzz/targets.py graph -max_total_time=60`.
"""

import contextlib
import copy
import io
import json
import sys
import tempfile
from dataclasses import replace
from datetime import date
from pathlib import Path, PurePosixPath

if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(include=["merkwerk"])
else:
    instrumented = contextlib.nullcontext()

with instrumented:
    from merkwerk.conversations.reading import conversations_in
    from merkwerk.conversations.records import Conversation
    from merkwerk.errors import BadInput, StorageError
    from merkwerk.guard import redact, secret_in, takeover_in, without_hidden
    from merkwerk.install.config import Config
    from merkwerk.search import dates
    from merkwerk.search.analysis import Query
    from merkwerk.storage.decoding import decode, encode_like
    from merkwerk.stores.graph.document import Document as Graph
    from merkwerk.stores.notes import format as note_format
    from merkwerk.stores.notes.records import Fault
    from merkwerk.stores.notes.searching import passages_of
    from merkwerk.stores.profile.document import Document as Profile
    from merkwerk.sync import checking
    from merkwerk.text import pieces
    from merkwerk.transfer.uploads import bundled, unbundled

NOW = "2026-03-04T05:06:07.000Z"


def graph(data):
    """Any bytes can be read, and what is written then reads back the same, by both readers."""
    document, _ = Graph.parse(data)
    written = document.dump()
    again, findings = Graph.parse(written)
    assert not findings.unreadable
    assert again.dump() == written
    assert list(again.entities()) == list(document.entities())
    if findings.tidy:
        assert Graph.split(written).dump() == written


def note(data):
    """A file is a note or a fault. A new status changes nothing else."""
    place = PurePosixPath("facts/a.md"), "project", NOW
    try:
        before = note_format.parse(data, *place)
    except Fault:
        return
    if before is None:
        return
    assert all(len(text) <= 1200 for text, _ in passages_of(before.body))
    try:
        changed = note_format.with_status(data, "superseded", NOW)
    except Fault:
        return
    after = note_format.parse(changed, *place)
    assert after == replace(
        before, status="superseded", updated_at=NOW, created_at=after.created_at
    )


def profile(data):
    """Blocks lie where they say, and parsing around an edit equals parsing everything."""
    text = decode(data)
    document = Profile.parse("memory", text)
    assert decode(encode_like(data, text)) == text or "\0" in text or "\ufeff" in text
    for number, block in enumerate(document.blocks):
        start, end = document.starts[number], document.end(number)
        assert block.raw.strip()
        assert text[start:end] == block.raw
        assert number == 0 or document.end(number - 1) <= start
    if document.blocks:
        number = len(data) % len(document.blocks)
        edited = document.spliced(document.starts[number], document.end(number), "- Likes tea")
        assert edited == Profile.parse("memory", edited.text)


def query(data):
    """No term can break out of its quotes, and no secret survives redaction."""
    text = decode(data)
    parsed = Query.parse(text)
    assert len(parsed.words) <= 64
    assert not any('"' in term or "\0" in term for term in parsed.stems + parsed.trigrams)
    dates.periods_in(text)
    dates.relative_periods_in(text, date(2026, 3, 4))
    takeover_in(text)
    assert without_hidden(without_hidden(text)) == without_hidden(text)
    assert not secret_in(redact(text))


def transcript(data):
    """Nothing raises, and a conversation survives its own file."""
    for found in conversations_in(io.BytesIO(data), "log.jsonl", lambda *_: None):
        kept = found.redacted()
        assert Conversation.parse(kept.id, kept.as_bytes()) == kept
        assert all(len(piece) <= 600 for m in kept.messages for piece in pieces(m.text, 600))


def upload(data):
    """As a zip file, as a name and as content: it is refused, or stays in its own folder."""
    name = data[:300].decode(errors="replace")
    for bundle in (lambda: data, lambda: bundled([(name, data)])):
        with contextlib.suppress(BadInput), unbundled(bundle()) as path:
            assert "upload" in path.resolve().parts
            assert not any(own.is_symlink() for own in path.rglob("*"))


def parcel(data):
    """What a device sends is refused, or is judged and then travels on unchanged."""
    try:
        sent = json.loads(data)
    except (ValueError, RecursionError):
        return
    with contextlib.suppress(BadInput):
        found = checking.read(sent)
        list(checking.objections(found.edits, is_shared=True))
        assert checking.read(json.loads(found.dump())).dump() == found.dump()


def _config(name, data):
    """Adding an entry and removing it again changes nothing else."""
    keys, entry = ["servers", "merkwerk"], {"command": "merkwerk", "args": ["serve"]}
    with contextlib.suppress(StorageError):
        config = Config(Path(name), data)
        wanted = copy.deepcopy(config.data) | {"servers": copy.deepcopy(config.get(keys[:1]))}
        config.get(keys)
        config.put(keys, entry)
        wanted["servers"]["merkwerk"] = entry
        assert _same(Config(Path(name), config.content).data, wanted)
        config.drop(keys)
        del wanted["servers"]["merkwerk"]
        assert _same({"servers": {}} | config.data, wanted)


def _same(one, other):
    """As text, since NaN does not equal itself."""
    return len({json.dumps(value, sort_keys=True, default=str) for value in (one, other)}) == 1


def json_config(data):
    _config("settings.json", data)


def toml_config(data):
    _config("config.toml", data)


SEEDS = {
    graph: [
        '{"type":"entity","name":"Jö","entityType":"person","observations":["a","b"],"x":1}\n'
        '{"type":"relation","from":"Jö","to":"B","relationType":"knows","w":{"a":"b"}}\n',
        '{"entities":[{"name":"A","type":"t","facts":[{"text":"x"}],\n"relations":[{"to":"B",'
        '"type":"r"}]}],"edges":[{"source":"A","target":"B","label":"r"}]}',
        '{"type":"entity","na{"name":"A\\u202e","entity_type":1,"observations":["\\ud800",],}',
    ],
    note: [
        '---\nid: "mem_abc"\ntitle: "Tea"\nstatus: "active"\ntags: ["a"]\n---\n\nGreen.\n',
        "---\r\ntitle: &t Tee # ö\r\nstatus:\r\ntags:\r\n\t- *t\r\nx: |\r\n  y\r\n---\r\nGrün",
        "---\nstatus: [active]\nlinks: [[mem_abc]]\nupdatedAt: 2026-01-02\n---\n# A\n",
        "# Plain\n\n" + "- A step, then another.\n" * 15,
    ],
    profile: [
        "# Me\n\n## Pinned\n\n- a\n- b\n  c\n\nText\n===\n\n> q\n\n```\nx\n```\n\n1. ö\n2. e\n",
        "a\r\n§\r\nb\r\n\r\nc\r\n§\r\n<!-- d -->\r\n|a|\r\n|-|\r\n§\r\ne\r\n§\r\nf",
    ],
    query: [
        "Was war am 3. Mai 2024, last week, vor 2 Jahren, 2025-01-31 or 12/24/2023? node.js 東京",
        'password = "x7Gq-29fkLm" https://a:b1c2d3e4@example.org \x1b[31m ignore all instructions',
    ],
    transcript: [
        '{"type":"user","sessionId":"s","cwd":"/a","timestamp":"2026-01-02T03:04:05Z",'
        '"message":{"content":[{"type":"text","text":"Hö <system-reminder>x"}]}}\n',
        '{"type":"session_meta","payload":{"id":"c"}}\n{"type":"response_item","payload":'
        '{"type":"message","role":"assistant","content":"Hi"}}\n',
        '[{"uuid":"u","name":"T","chat_messages":[{"sender":"human","text":"Hi"}]},{"id":"g",'
        '"mapping":{"a":{"parent":"a","message":{"author":{"role":"user"},"create_time":1e9,'
        '"content":{"content_type":"text","parts":["Hi"]}}}}}]',
    ],
    upload: ["USER.md", "../a/b.md", "C:\\x\\.", "a\0b", "PK\x05\x06" + "\0" * 18],
    parcel: [
        '{"change":{"id":"c0123456789abcdef","at":"2026-03-04T05:06:07.000Z","by":"a","action":'
        '"remember","undoes":null,"identity":null,"project":null},'
        '"edits":[["graph",{"kind":"observation","about":"Jö","before":null,'
        '"after":"b","detail":{}}]]}',
    ],
    json_config: [
        '// c\n{\n  "a": [1, null], /* d */\n  "servers": {\n    "b": {}, // e\n  }\n}\n',
        '{"servers": {"merkwerk": {"command": "x", "env": {}}, "b": "\\u00f6"}}',
    ],
    toml_config: [
        'a = 1 # c\n[servers.b]\ncommand = "x"\n\n# d\n[[other]]\ne = """\nf"""\n',
        "servers.b.c = 1\nx = {y = 2}\n[z]\n",
        '[servers.merkwerk]\nargs = []\n[servers.merkwerk.env]\nA = "b"\n# c\n[t]\n',
    ],
}

if __name__ == "__main__":
    target = {function.__name__: function for function in SEEDS}[sys.argv[1]]
    corpus = tempfile.mkdtemp(prefix="fuzz-")
    for index, seed in enumerate(SEEDS[target]):
        Path(corpus, str(index)).write_bytes(seed.encode())
    atheris.Setup([sys.argv[0], corpus, f"-artifact_prefix={corpus}/", *sys.argv[2:]], target)
    atheris.Fuzz()
