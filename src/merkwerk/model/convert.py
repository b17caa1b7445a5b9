"""Converting a model's files. Runs as a process: `python -m merkwerk.model.convert FROM TO`."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from merkwerk.model import graph, layout
from merkwerk.model.encoder import Model, word_row

MAX_TOKENS = 256
_ROWS_AT_ONCE = 4096
_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


class UnsupportedModel(Exception):
    """The files are sound, but describe a network that is not built here."""


def convert(source: Path, target: Path) -> None:
    source_stamps = layout.source_stamps(source)
    config = json.loads((source / layout.CONFIG).read_bytes())
    _check_architecture(source, config)
    weights = graph.Weights(source / layout.WEIGHTS)
    # XLM-R counts positions from behind its padding token.
    first = 0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1
    positions = weights.get("embeddings.position_embeddings.weight")[first : first + MAX_TOKENS]
    positions += weights.get("embeddings.token_type_embeddings.weight")[0]
    tokenizer = layout.SENTENCEPIECE if layout.SENTENCEPIECE in source_stamps else layout.TOKENIZER

    target.mkdir()
    shutil.copyfile(source / tokenizer, target / tokenizer)
    encoder = graph.build(config, weights, positions, _pooling(source))
    (target / layout.GRAPH).write_bytes(encoder.SerializeToString())
    _write_words(weights, config["vocab_size"], target / layout.WORDS)

    files = (layout.GRAPH, layout.WORDS, tokenizer)
    for file in files:
        with (target / file).open("r+b") as stream:
            os.fsync(stream.fileno())
    manifest = layout.Manifest(
        dimensions=config["hidden_size"],
        max_tokens=len(positions),
        tokenizer=tokenizer,
        source=source_stamps,
        stamps={file: layout.stamp(target / file) for file in files},
        checksums={file: layout.checksum(target / file) for file in files},
    )
    if not np.isfinite(Model(target, manifest).embed(["Does it run?"])).all():
        raise ValueError("the weights are damaged")
    manifest.write(target)


def _check_architecture(source: Path, config: dict[str, Any]) -> None:
    for key, default, known in (
        ("model_type", None, ("bert", "xlm-roberta", "roberta")),
        ("hidden_act", "gelu", ("gelu",)),
        ("position_embedding_type", "absolute", ("absolute",)),
    ):
        if (value := config.get(key, default)) not in known:
            raise UnsupportedModel(f"its {key} is {value}, not {' or '.join(known)}")
    if (source / layout.MODULES).exists():
        for module in json.loads((source / layout.MODULES).read_bytes()):
            kind = module["type"].rpartition(".")[2]
            if kind not in ("Transformer", "Pooling", "Normalize"):
                raise UnsupportedModel(f"its {kind} module is not supported")


def _pooling(source: Path) -> str:
    if not (source / layout.POOLING).exists():
        if (source / layout.MODULES).exists():
            raise FileNotFoundError(f"{layout.POOLING} is missing")
        return "mean"  # as sentence-transformers does for a plain encoder
    config = json.loads((source / layout.POOLING).read_bytes())
    prefix = "pooling_mode_"
    flags = [key.removeprefix(prefix) for key in config if key.startswith(prefix) and config[key]]
    mode = str(config.get("pooling_mode") or "+".join(_POOLINGS.get(flag, flag) for flag in flags))
    if mode not in _POOLINGS.values():
        raise UnsupportedModel(f"its pooling, {mode}, is not supported")
    return mode


def _write_words(weights: graph.Weights, count: int, file: Path) -> None:
    with file.open("wb") as stream:
        for start in range(0, count, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            words = weights.get("embeddings.word_embeddings.weight", part)
            rows = np.empty(len(words), word_row(words.shape[1]))
            rows["values"], rows["scale"] = graph.quantize(words)
            stream.write(rows.tobytes())


if __name__ == "__main__":
    try:
        convert(Path(sys.argv[1]), Path(sys.argv[2]))
    except (UnsupportedModel, ImportError) as error:
        print(error, file=sys.stderr)
        sys.exit(layout.UNSUPPORTED)
