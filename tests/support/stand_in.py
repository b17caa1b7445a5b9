"""A scripted model on loopback, in the wire formats of four vendors.

It makes the script's tool calls in order, then says DONE. As a program it serves for as long as
one command runs, so that both fit into the same network namespace:

    python stand_in.py SCRIPT_JSON LOG_FILE COMMAND...

`ADDRESS` in the command and in the environment is replaced with the stand-in's own.
"""

import json
import os
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ADDRESS = "<stand-in>"
DONE = "The script is over."
TOKENS = "STAND_IN_TOKENS"
"""The variable with the size that the first reply reports, which can make a client compact."""


def objects(value):
    """Every JSON object within a value."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from objects(inner)


def tool_results(request):
    """What tools have answered so far, in any of the four formats."""
    return [
        part
        for part in objects({key: value for key, value in request.items() if key != "tools"})
        if part.get("type") in ("tool_result", "function_call_output")
        or part.get("role") == "tool"
        or "functionResponse" in part
    ]


def next_call(request, script):
    """A tool is called only if the client offers it. Side requests, as for a title, offer none."""
    step = len(tool_results(request))
    if step >= len(script):
        return None
    call = script[step]
    for group in request.get("tools", []):
        if any(tool.get("name") == call["name"] for tool in objects(group)):
            namespace = {"namespace": group["name"]} if group.get("type") == "namespace" else {}
            return call | namespace
    return None


def anthropic(call, tokens):
    key = uuid.uuid4().hex
    if call:
        block = {"type": "tool_use", "id": f"toolu_{key}", "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["arguments"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    usage = {"input_tokens": tokens, "output_tokens": 1}
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant"}
    message |= {"model": "scripted", "content": [], "usage": usage}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(call, tokens):
    if call:
        item = call | {"type": "function_call", "call_id": "call_1"}
        item["arguments"] = json.dumps(call["arguments"])
    else:
        content = [{"type": "output_text", "text": DONE}]
        item = {"type": "message", "role": "assistant", "content": content}
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}},
    ]


def gemini(call, tokens):
    part = {"text": DONE}
    if call:
        part = {"functionCall": {"name": call["name"], "args": call["arguments"]}}
    return [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    ]


def chat(call, tokens):
    delta = {"content": DONE}
    if call:
        function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        calls = [{"index": 0, "id": "call_1", "type": "function", "function": function}]
        delta = {"tool_calls": calls}
    reason = "tool_calls" if call else "stop"
    choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
    usage = {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}
    return [{"id": "chat_1", "choices": choices, "usage": usage}]


FORMATS = {
    "/messages": anthropic,
    "/responses": responses,
    ":streamGenerateContent": gemini,
    ":generateContent": gemini,
    "/chat/completions": chat,
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        reply = next((reply for end, reply in FORMATS.items() if path.endswith(end)), None)
        if not reply:
            self.send_error(404)
            return
        request = json.loads(body)
        self.server.requests.append(request)
        tokens = int(os.environ.pop(TOKENS, 1)) if request.get("tools") else 1
        events = reply(next_call(request, self.server.script), tokens)
        is_whole = path.endswith(":generateContent")
        self.send_response(200)
        self.send_header("Content-Type", "application/json" if is_whole else "text/event-stream")
        self.end_headers()
        if is_whole:
            self.wfile.write(json.dumps(events[0]).encode())
            return
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        """The output belongs to the command."""


def main(script, log, *command):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.requests = json.loads(script), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        done = subprocess.run(
            [word.replace(ADDRESS, url) for word in command],
            env={name: value.replace(ADDRESS, url) for name, value in os.environ.items()},
        )
        server.shutdown()
        Path(log).write_text(json.dumps(server.requests), encoding="utf-8")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
