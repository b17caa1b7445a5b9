"""The real model, and a tiny made-up one in a folder for everything that breaks files."""

import gc
import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from sentencepiece import SentencePieceTrainer

from merkwerk import Memory
from merkwerk.model import DEFAULT_MODEL, ModelUnavailable, fetch, is_prepared, load

# Made by sentence-transformers in float32 with max_seq_length=256, and rounded.
REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_bytes())
FETCH = "import sys, pathlib, merkwerk.model as m; m.fetch(sys.argv[1], pathlib.Path(sys.argv[2]))"
WIDTH = 32


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    fetch(DEFAULT_MODEL, home)
    return load(DEFAULT_MODEL, home)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty Hugging Face cache, and a hub that refuses connections."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "cache"


@pytest.fixture
def folder(tmp_path, cache):
    folder = tmp_path / "tiny"
    folder.mkdir()
    pieces = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(["the quick brown fox jumps over the lazy dog"]),
        model_writer=pieces,
        model_type="char",
        vocab_size=30,
        minloglevel=2,
    )
    (folder / "sentencepiece.bpe.model").write_bytes(pieces.getvalue())
    config = {"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2}
    config |= {"model_type": "xlm-roberta", "vocab_size": 32}
    (folder / "config.json").write_text(json.dumps(config))
    write_weights(folder, seed=1)
    return folder


def write_weights(folder, seed):
    layer = "encoder.layer.0"
    shapes = {f"embeddings.{k}_embeddings.weight": (32, WIDTH) for k in ("word", "token_type")}
    shapes["embeddings.position_embeddings.weight"] = (66, WIDTH)
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        shapes[f"{name}.LayerNorm.weight"] = shapes[f"{name}.LayerNorm.bias"] = (WIDTH,)
    linear = [f"attention.self.{part}" for part in ("query", "key", "value")]
    for name in (*linear, "attention.output.dense", "intermediate.dense", "output.dense"):
        shapes[f"{layer}.{name}.weight"], shapes[f"{layer}.{name}.bias"] = (WIDTH, WIDTH), (WIDTH,)
    random, header, data = np.random.default_rng(seed), {}, b""
    for name, shape in shapes.items():
        start = len(data)
        data += random.normal(size=shape).astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    head = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)


def test_agrees_with_sentence_transformers(real):
    vectors = real.embed([case["text"] for case in REFERENCE])
    expected = np.array([case["vector"] for case in REFERENCE])
    assert (vectors * expected).sum(axis=1).min() > 0.995


def test_takes_any_text(real):
    vectors = real.embed(["", " \n", "\0\ud800", "Wort " * 2_000_000, "語" * 1_000_000])
    assert (vectors.shape, vectors.dtype) == ((5, real.dimensions), np.float32)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert real.embed([]).shape == (0, real.dimensions)


def test_a_vector_depends_on_neither_batch_nor_thread(real):
    texts = [case["text"] for case in REFERENCE] * 4
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: real.embed([text])[0], texts))
    assert np.allclose(alone, real.embed(texts), atol=1e-6)


def test_import_and_is_prepared_need_no_heavy_package():
    code = (
        "import sys, pathlib, merkwerk.model as m; m.is_prepared('a/b', pathlib.Path());"
        "assert not {'numpy', 'onnxruntime', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_folder_is_converted_on_load_and_again_when_it_changes(folder, home):
    assert not is_prepared(str(folder), home)
    before = load(str(folder), home)
    assert before.embed(["the fox " * 99]).shape == (1, WIDTH)
    assert is_prepared(str(folder), home / "another")
    write_weights(folder, seed=2)
    assert not is_prepared(str(folder), home)
    assert load(str(folder), home).identity != before.identity


def test_a_damaged_conversion_is_reported_and_repaired(folder, home, cache):
    identity = load(str(folder), home).identity
    (words,) = cache.rglob("words.bin")
    words.write_bytes(bytes(words.stat().st_size))
    with pytest.raises(ModelUnavailable, match=r"damaged.*merkwerk index"):
        load(str(folder), home)
    fetch(str(folder), home)
    assert load(str(folder), home).identity == identity


@pytest.mark.parametrize("file", ["model.safetensors", "sentencepiece.bpe.model", "config.json"])
def test_a_broken_file_is_reported(folder, home, file):
    os.truncate(folder / file, (folder / file).stat().st_size - 20)
    with pytest.raises(ModelUnavailable, match="could not be converted"):
        load(str(folder), home)
    assert not is_prepared(str(folder), home)


def test_the_home_stands_in_for_a_cache_that_cannot_be_written(folder, home, cache):
    cache.write_text("a file in the way")
    fetch(str(folder), home)
    assert is_prepared(str(folder), home)
    assert list((home / "models").rglob("words.bin"))


def test_several_processes_fetch_at_once(folder, home):
    processes = [subprocess.Popen([sys.executable, "-c", FETCH, folder, home]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert is_prepared(str(folder), home)


def test_a_complete_download_needs_no_network(folder, home, cache):
    repository = cache / "hub/models--someone--tiny"
    shutil.copytree(folder, repository / "snapshots/abc")
    for file in ("refs/main", ".no_exist/abc/modules.json", ".no_exist/abc/1_Pooling/config.json"):
        (repository / file).parent.mkdir(parents=True, exist_ok=True)
        (repository / file).write_text("abc")
    assert load("someone/tiny", home).dimensions == WIDTH


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
@pytest.mark.parametrize("links", [1, 2, 3])
@pytest.mark.parametrize("sound", [True, False])
def test_a_blob_is_judged_by_its_own_name_behind_any_links(folder, home, cache, links, sound):
    repository = cache / "hub/models--someone--tiny"
    shutil.copytree(folder, repository / "snapshots/abc")
    for file in ("refs/main", ".no_exist/abc/modules.json", ".no_exist/abc/1_Pooling/config.json"):
        (repository / file).parent.mkdir(parents=True, exist_ok=True)
        (repository / file).write_text("abc")
    file = repository / "snapshots/abc/model.safetensors"
    content = file.read_bytes()
    blob = repository / "blobs" / hashlib.sha256(content).hexdigest()
    for target in [blob, cache / "hub/blobs/aa" / ("a" * 64), cache / ("b" * 64)][:links]:
        target.parent.mkdir(parents=True, exist_ok=True)
        file.rename(target)
        file.symlink_to(os.path.relpath(target, file.parent))
        file = target
    if sound:
        assert load("someone/tiny", home).dimensions == WIDTH
    else:
        file.write_bytes(content[:-4] + bytes(4))
        with pytest.raises(ModelUnavailable, match="download is damaged"):
            load("someone/tiny", home)


class HubBehindSocks(BaseHTTPRequestHandler):
    """Answers a SOCKS 5 handshake, and then plays the hub itself."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        self.rfile.read(10)  # a request to connect to an IPv4 address
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        super().handle()

    def do_HEAD(self):
        file = self.server.folder / self.path.split("/", 5)[-1]
        content = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if content else 404)
        if not content:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_downloads_through_a_socks_proxy(folder, home, scheme):
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    with ThreadingHTTPServer(("127.0.0.1", 0), HubBehindSocks) as proxy:
        proxy.folder = folder
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        env["ALL_PROXY"] = f"{scheme}://127.0.0.1:{proxy.server_port}"
        try:
            command = [sys.executable, "-c", FETCH, "someone/tiny", home]
            subprocess.run(command, env=env, check=True, timeout=60)
        finally:
            proxy.shutdown()
    assert is_prepared("someone/tiny", home)


@pytest.mark.parametrize("package", ["numpy", "onnx", "onnxruntime", "sentencepiece"])
def test_without_a_package_it_works_by_words_and_says_why(folder, home, package):
    fetch(str(folder), home)  # as another Python may have done in the shared cache

    def run(*arguments):
        code = f"import sys; sys.modules[{package!r}] = None; from merkwerk.cli import main; main()"
        env = os.environ | {"MERKWERK_MODEL": str(folder)}
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True)

    run("remember", "The boat is blue.")
    said = run("index").stderr
    assert f"({package})" in said
    assert "Fetching" not in said
    found = run("recall", "boat", "--json").stdout
    assert "The boat is blue." in found
    assert json.loads(found)["mode"] != "hybrid"


def test_without_a_network_it_fails_quickly(cache, home):
    with pytest.raises(ModelUnavailable, match=r"not been downloaded.*merkwerk index"):
        load(DEFAULT_MODEL, home)
    # A new process, since huggingface_hub reads its endpoint on import.
    command = [sys.executable, "-c", FETCH, DEFAULT_MODEL, home]
    result = subprocess.run(command, capture_output=True, text=True, timeout=15)
    assert "ModelUnavailable" in result.stderr
    assert "could not be downloaded" in result.stderr


def test_homes_share_one_model_and_the_last_one_frees_it(folder, home, monkeypatch):
    fetch(str(folder), home)
    monkeypatch.setenv("MERKWERK_MODEL", str(folder))
    monkeypatch.setattr(subprocess, "Popen", None)
    memories = [Memory(home) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        models = set(pool.map(lambda memory: memory.home.index.vectors.model(), memories))
    assert len(models) == 1
    loaded = weakref.ref(models.pop())
    memories[0].remember("The fox jumps.")
    assert memories[1].recall("Where does the fox sleep?").mode == "hybrid"
    memories[2].hints("Where does the fox sleep?")
    while memories:
        assert loaded()
        memories.pop().close()
    gc.collect()
    assert not loaded()
