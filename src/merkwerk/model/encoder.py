"""Running a converted model: from text to tokens to a vector."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from merkwerk.model import layout

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# More than any token holds, so that a huge text can be cut before it is tokenised.
_CHARACTERS_PER_TOKEN = 32
Tokenizer = Callable[[str], list[int]]

# XLM-R puts its own special tokens first, and shifts the ids of sentencepiece by one.
_START, _END, _UNKNOWN = 0, 2, 3


class Model:
    """Turns texts into vectors. Safe to share between threads."""

    def __init__(self, folder: Path, manifest: layout.Manifest) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.identity: str = manifest.identity
        self.dimensions: int = manifest.dimensions
        self._max_characters = manifest.max_tokens * _CHARACTERS_PER_TOKEN
        # The tokenizer takes longest and releases the interpreter, so the rest loads beside it.
        with ThreadPoolExecutor(1) as pool:
            load = _sentencepiece if manifest.tokenizer == layout.SENTENCEPIECE else _tokenizers
            tokenizer = pool.submit(load, folder / manifest.tokenizer, manifest.max_tokens)
            self._session = _open_session(folder / layout.GRAPH)
            self._tokenize = tokenizer.result()
        # The word table is nine tenths of the model. Reading rows keeps it out of our memory.
        self._words = (folder / layout.WORDS).open("rb", buffering=0)
        weakref.finalize(self, self._words.close)
        self._row = word_row(self.dimensions)
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> "NDArray[np.float32]":
        """One vector of length 1 for each text. Only the first 256 tokens of a text count."""
        import numpy as np

        vectors = np.empty((len(texts), self.dimensions), np.float32)
        # Text by text: no padding, no quantisation scale shared with others, and flat memory.
        for index, text in enumerate(texts):
            vectors[index] = self.prepared(text)()
        return vectors

    def prepared(self, text: str) -> "Callable[[], NDArray[np.float32]]":
        """What is left of embedding the text. It hardly needs the interpreter."""
        import numpy as np

        def run() -> "NDArray[np.float32]":
            vector: NDArray[np.float32] = self._session.run(None, {"words": words})[0].ravel()
            # Not `norm`, which lets go of the interpreter and must then wait to get it back.
            return vector / max(float(np.sqrt(vector @ vector)), 1e-12)

        clean = text.strip()[: self._max_characters].encode(errors="replace").decode()
        tokens = self._tokenize(clean)
        with self._lock:
            rows = np.frombuffer(b"".join(map(self._read_word, tokens)), self._row)
        words = (rows["values"] * rows["scale"][:, None])[None]
        return run

    def _read_word(self, token: int) -> bytes:
        self._words.seek(token * self._row.itemsize)
        return self._words.read(self._row.itemsize)


def word_row(dimensions: int) -> "np.dtype[np.void]":
    """One token's record in the word table."""
    import numpy as np

    return np.dtype([("scale", "<f4"), ("values", "i1", (dimensions,))])


def _open_session(graph: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    # The graph is saved with its operators fused already.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])


def _sentencepiece(file: Path, max_tokens: int) -> Tokenizer:
    from sentencepiece import SentencePieceProcessor

    processor = SentencePieceProcessor(model_proto=file.read_bytes())

    def tokenize(text: str) -> list[int]:
        pieces = processor.encode(text)[: max_tokens - 2]
        return [_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces), _END]

    return tokenize


def _tokenizers(file: Path, max_tokens: int) -> Tokenizer:
    try:
        import tokenizers
    except ImportError:
        problem = "it has only a tokenizer.json, which needs `pip install 'tokenizers<1'`"
        raise ImportError(problem) from None

    tokenizer = tokenizers.Tokenizer.from_file(str(file))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    return lambda text: list(tokenizer.encode(text).ids)
