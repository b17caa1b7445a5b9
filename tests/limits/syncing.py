"""The rows of sync under "HTTP"."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from limits import KIB, MIB, inputs, refused_if, row
from limits.serving import server, status_of
from merkwerk.access.tokens import SYNC, Token
from support.graphs import entity, write_graph
from support.sync import World


def _joined(url="https://memory.example", patch=None):
    """A server and a device. Their requests use no socket until the patch is undone."""
    world = World(Path.cwd(), url, patch or pytest.MonkeyPatch())
    return world, world.join("laptop")


@row("An item that syncs", usual=60_000, beyond=[3_000_001])
def synced_characters(size, measured):
    world, laptop = _joined()
    write_graph(laptop.graph, entity("Ada", "Small.", text := inputs.prose(size)))
    with measured():
        assert laptop.sync().agrees
    stays = size > 3_000_000
    assert world.server.texts() == (["Small."] if stays else ["Small.", text])
    assert ("stays on this machine" in " ".join(laptop.do("notices"))) == stays


@row("A request of sync", usual=MIB, beyond=[16 * MIB + 1, 1024 * MIB])
def sync_request_bytes(size, measured):
    with server() as http:
        token = http.home.tokens.add(Token("laptop", SYNC, projects=None))
        with measured():
            status = status_of(http, "/sync/states", size, b'{"protocol": 1}', token)
    assert status == (413 if size > 16 * MIB else 200)


@row("A request of sync", usual=120_000, beyond=[1_200_000])
def characters_to_push(size, measured):
    world, laptop = _joined()
    write_graph(laptop.graph, *(entity(w, inputs.prose(4000)) for w in inputs.words(size // 4000)))
    with measured():
        assert laptop.sync().agrees
    assert max(length for _, length in world.requests) < 1_000_000


@row("A request of sync", beyond=[60_000])
def characters_through_a_proxy(size, measured):
    world, laptop = _joined()
    direct = world.network
    world.network = lambda _, send: (413, b"") if world.requests[-1][1] > 50_000 else send()
    texts = ["Before.", inputs.prose(size), "Later."]
    for text in texts:
        laptop.do("remember", text)
    with measured(), refused_if(True, "413.*all after it wait"):
        laptop.sync()
    assert world.server.texts() == ["Before."]
    world.network = direct
    laptop.sync()
    assert world.server.texts() == sorted(texts)


@row("A reply of sync", usual=600 * KIB, beyond=[64 * MIB + 1, 1024 * MIB])
def sync_reply_bytes(size, measured):
    class Padding(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers["Content-Length"]))
            status, body = world.answer(laptop.token, self.path.rpartition("/")[2], sent)
            self.send_response(status)
            self.end_headers()
            with contextlib.suppress(OSError):
                self.wfile.write(body.encode())
                self.wfile.writelines(inputs.spaces(size - len(body)))

    listener, patch = HTTPServer(("127.0.0.1", 0), Padding), pytest.MonkeyPatch()
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    world, laptop = _joined(f"http://127.0.0.1:{listener.server_port}", patch)
    patch.undo()
    with measured(), refused_if(size > 64 * MIB, "larger than 64 MiB"):
        assert laptop.sync().agrees
