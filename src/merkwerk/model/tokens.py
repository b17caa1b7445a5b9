"""Text to token ids."""

from collections.abc import Callable
from pathlib import Path

from merkwerk.model import layout

Tokenizer = Callable[[str], list[int]]

# XLM-R puts its own special tokens first, and shifts the ids of sentencepiece by one.
_START, _END, _UNKNOWN = 0, 2, 3


def open_tokenizer(file: Path, max_tokens: int) -> Tokenizer:
    if file.name == layout.SENTENCEPIECE:
        return _sentencepiece(file, max_tokens)
    return _tokenizers(file, max_tokens)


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
        raise ImportError(
            "it has only a tokenizer.json, which needs `pip install 'tokenizers<1'`"
        ) from None

    tokenizer = tokenizers.Tokenizer.from_file(str(file))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    return lambda text: list(tokenizer.encode(text).ids)
