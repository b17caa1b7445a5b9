"""Rows as the clients write them, cut down to what the readers look at."""

import itertools
import json

_seconds = itertools.count()


def now():
    minutes, seconds = divmod(next(_seconds), 60)
    return f"2026-03-04T{10 + minutes // 60}:{minutes % 60:02}:{seconds:02}.123Z"


def append(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def claude(text, kind="user", session="s1", **more):
    row = {"type": kind, "sessionId": session, "timestamp": now(), "cwd": "/code/shop"}
    return row | {"message": {"content": text}} | more


def codex(role, text, **more):
    payload = {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
    return {"type": "response_item", "timestamp": now(), "payload": payload} | more


def codex_start(**more):
    return {"type": "session_meta", "payload": {"id": "s1"} | more}


def gemini(kind, *parts):
    content = [part if isinstance(part, dict) else {"text": part} for part in parts]
    return {"id": now(), "timestamp": now(), "type": kind, "content": content}


def gemini_answer(text):
    return gemini("gemini") | {"content": text}


def cursor(role, text):
    return {"role": role, "message": {"content": [{"type": "text", "text": text}]}}


def opencode(role, *parts, **info):
    parts = [{"type": "text"} | (p if isinstance(p, dict) else {"text": p}) for p in parts]
    time = {"created": 1772618400000 + next(_seconds)}
    return {"info": {"role": role, "time": time} | info, "parts": parts}
