"""The database's schema. A migration's number is its place in the list: only ever append."""

_HISTORY = """
CREATE TABLE changes (
    serial INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    at TEXT NOT NULL,
    author TEXT NOT NULL,
    action TEXT NOT NULL,
    undoes TEXT
);
CREATE TABLE edits (
    serial INTEGER PRIMARY KEY,
    change INTEGER NOT NULL,
    source TEXT NOT NULL,
    place TEXT NOT NULL,
    kind TEXT NOT NULL,
    about TEXT NOT NULL,
    before TEXT,
    after TEXT,
    detail TEXT NOT NULL
);
CREATE INDEX changes_by_time ON changes (at);
CREATE INDEX edits_by_change ON edits (change);
"""

_INDEX = """
CREATE TABLE shelves (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    place TEXT NOT NULL,
    kind TEXT NOT NULL,
    readers TEXT NOT NULL,
    size INTEGER NOT NULL DEFAULT 0,
    UNIQUE (source, place, kind, readers)
);
CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    shelf INTEGER NOT NULL,
    parent INTEGER NOT NULL,
    position INTEGER NOT NULL,
    ref TEXT NOT NULL,
    about TEXT NOT NULL,
    text TEXT NOT NULL,
    date TEXT,
    author TEXT,
    detail TEXT,
    context TEXT NOT NULL,
    flagged INTEGER NOT NULL
);
CREATE INDEX items_flagged ON items (shelf) WHERE flagged;
CREATE INDEX items_in_order ON items (shelf, parent, position);
CREATE INDEX items_by_ref ON items (ref);
CREATE INDEX items_shelf ON items (id, shelf);
CREATE VIRTUAL TABLE stems USING fts5 (
    terms, content='', detail=none, columnsize=0, tokenize='ascii'
);
CREATE VIRTUAL TABLE trigrams USING fts5 (
    terms, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1'
);
"""

_GRAPH = """
CREATE TABLE graphs (
    id INTEGER PRIMARY KEY,
    place TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL
);
CREATE TABLE relations (
    graph INTEGER NOT NULL,
    position INTEGER NOT NULL,
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    type TEXT NOT NULL,
    extra TEXT
);
CREATE INDEX relations_in_order ON relations (graph, position);
CREATE INDEX relations_by_source ON relations (graph, source, target);
CREATE INDEX relations_by_target ON relations (graph, target);
"""

_NOTES = """
CREATE TABLE vaults (
    id INTEGER PRIMARY KEY,
    place TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    root TEXT NOT NULL,
    boundary TEXT NOT NULL,
    files INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE notes (
    key INTEGER PRIMARY KEY,
    vault INTEGER NOT NULL,
    path BLOB NOT NULL,
    stamp INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    fault TEXT,
    id TEXT,
    kind TEXT,
    status TEXT,
    readers TEXT,
    updated TEXT,
    likeness TEXT,
    summary TEXT,
    body TEXT
);
CREATE INDEX notes_by_path ON notes (vault, path, stamp);
CREATE INDEX notes_by_id ON notes (id);
CREATE INDEX notes_by_likeness ON notes (likeness);
CREATE INDEX notes_by_time ON notes (updated DESC, id, vault, status, kind, readers);
CREATE INDEX notes_faulty ON notes (vault, path) WHERE fault IS NOT NULL;
CREATE TABLE links (
    target TEXT NOT NULL,
    note INTEGER NOT NULL,
    PRIMARY KEY (target, note)
) WITHOUT ROWID;
"""

_PROFILE = """
CREATE TABLE profiles (
    source TEXT PRIMARY KEY,
    digest TEXT NOT NULL
);
CREATE TABLE snapshots (
    id INTEGER PRIMARY KEY,
    text TEXT NOT NULL UNIQUE
);
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    at TEXT NOT NULL,
    snapshot INTEGER
);
"""

_VECTORS = """
CREATE TABLE model (
    identity TEXT NOT NULL,
    generation TEXT NOT NULL,
    chosen TEXT NOT NULL
);
CREATE TABLE vectors (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    item INTEGER NOT NULL UNIQUE,
    shelf INTEGER NOT NULL,
    vector BLOB NOT NULL
);
CREATE TABLE backlog (
    item INTEGER PRIMARY KEY
);
CREATE TRIGGER item_removed AFTER DELETE ON items BEGIN
    DELETE FROM vectors WHERE item = old.id;
    DELETE FROM backlog WHERE item = old.id;
END;
"""

_TOKENS = """
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    toolsets TEXT NOT NULL,
    read_only INTEGER NOT NULL,
    audience TEXT NOT NULL,
    expires TEXT,
    client TEXT,
    created TEXT NOT NULL,
    last_used TEXT
);
"""

_OAUTH = """
CREATE TABLE oauth_clients (
    serial INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    secret TEXT,
    metadata TEXT NOT NULL
);
CREATE TABLE oauth_grants (
    name TEXT PRIMARY KEY,
    client TEXT NOT NULL,
    request TEXT NOT NULL,
    ends REAL NOT NULL,
    code TEXT NOT NULL UNIQUE,
    family TEXT UNIQUE,
    refresh TEXT,
    previous TEXT,
    issued REAL
);
CREATE TRIGGER token_revoked AFTER DELETE ON tokens BEGIN
    DELETE FROM oauth_grants WHERE name = old.name;
END;
"""

_REVIEW = """
CREATE TABLE review_marks (
    ref TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (ref, version)
);
CREATE TABLE review_horizons (
    shelf INTEGER PRIMARY KEY,
    item INTEGER NOT NULL
);
CREATE INDEX changes_by_author ON changes (author, at);
"""

_ANALYSIS = """
CREATE TABLE analysis (
    version TEXT NOT NULL
);
"""

MIGRATIONS = [
    _HISTORY,
    _INDEX,
    _GRAPH,
    _NOTES,
    _PROFILE,
    _VECTORS,
    _TOKENS,
    _OAUTH,
    _REVIEW,
    _ANALYSIS,
]
