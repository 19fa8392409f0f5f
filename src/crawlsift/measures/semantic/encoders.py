"""Running a model on ONNX Runtime.

Each text runs by itself on one thread, so that no batch, padding or thread count shows in it.
"""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from crawlsift.errors import CrawlsiftError
from crawlsift.measures.semantic.models import POOLED_TOKENS, TOKENIZER, WINDOW, Files, files_of
from crawlsift.measures.semantic.schemes import MOST_DIMENSIONS
from crawlsift.measures.semantic.vectors import quantized
from crawlsift.text.reference import spaced_words

MOST_CHARACTERS = 32_768
_REMEMBERED = 100_000
_CHUNK, _BITS = 512, 24
_USUAL_WINDOW = 256
_MOST_UNKNOWN = 0.1
_LEAST_BYTES_FOR_A_BREAK = 8
_loading = threading.Lock()


class Encoder:
    def __init__(self, files: Files) -> None:
        from crawlsift.measures.semantic.runtime import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # its errors are raised too
        self._session = onnxruntime.InferenceSession(
            files.weights, options, providers=["CPUExecutionProvider"]
        )
        self._weights = files.weights
        self._known: dict[bytes, bytes | None] = {}

    def vectors(self, texts: pa.Array) -> pa.Array:
        return pa.array(map(self._vector, texts.to_pylist()), pa.large_binary(), size=len(texts))

    def _vector(self, text: str | None) -> bytes | None:
        if not text or text.isspace():
            return None
        if (digest := xxh3_128_digest(text.encode())) in self._known:
            return self._known[digest]
        try:
            numbers = self._embed(text)
        except Exception as error:  # ONNX Runtime's have no class in common
            raise _unusable(self._weights, error) from error
        vector: bytes | None = None if numbers is None else quantized(numbers[None])[0].as_py()
        if len(self._known) < _REMEMBERED:
            self._known[digest] = vector
        return vector

    def _embed(self, text: str) -> NDArray[Any] | None:
        raise NotImplementedError


class Retsim(Encoder):
    """The mean over chunks of characters, each given as the bits of its code point."""

    def _embed(self, text: str) -> NDArray[Any]:
        points = np.frombuffer(text[:MOST_CHARACTERS].encode("utf-32-le"), np.uint32)
        # As its makers do, a last chunk that is at most half full is left out.
        chunks = max((len(points) + _CHUNK // 2 - 1) // _CHUNK, 1)
        points = np.append(points, np.zeros(_CHUNK, np.uint32))[: chunks * _CHUNK]
        bits = points[:, None] >> np.arange(_BITS - 1, -1, -1, dtype=np.uint32) & 1
        name = self._session.get_inputs()[0].name
        inputs = bits.astype(np.float32).reshape(chunks, 1, _CHUNK, _BITS)
        return np.asarray(sum(self._session.run(None, {name: each})[0][0] for each in inputs))


class SentenceModel(Encoder):
    """The mean over windows of tokens, or texts that only begin alike would be the same."""

    def __init__(self, files: Files) -> None:
        from crawlsift.measures.semantic.runtime import Tokenizer

        super().__init__(files)
        assert files.folder
        tokenizer = Tokenizer.from_file(str(files.folder / TOKENIZER))
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        model = files.read(TOKENIZER)["model"]
        self._unknown = model.get(
            "unk_id", self._tokenizer.token_to_id(model.get("unk_token") or "")
        )
        self._window = files.read(WINDOW).get("max_seq_length") or _USUAL_WINDOW
        self._pooled = POOLED_TOKENS[files.pooling()]
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        marked, (bare, *_) = self._ids("a", True), self._ids("a", False)
        self._opening = marked[: marked.index(bare)]
        self._closing = marked[len(self._opening) + len(self._ids("a", False)) :]

    def _ids(self, text: str, marked: bool) -> list[int]:
        encoding = self._tokenizer.encode(
            text, add_special_tokens=marked, encode_special_tokens=True
        )
        return encoding.ids

    def _embed(self, text: str) -> NDArray[Any] | None:
        ids = self._ids(text, False) if len(text) <= MOST_CHARACTERS else []
        if not ids or not self._can_read(text, ids):
            return None
        room = self._window - len(self._opening) - len(self._closing)
        total = np.zeros(1)
        for window in (ids[at : at + room] for at in range(0, len(ids), room)):
            vector = self._of_window([*self._opening, *window, *self._closing]).astype(np.float64)
            total = total + vector * (len(window) / (np.linalg.norm(vector) or 1))
        return total

    def _can_read(self, text: str, ids: list[int]) -> bool:
        """All texts of a language that a model lacks are alike to it. Its tokenizer shows that: it
        does not know their characters, or breaks their words into scraps."""
        words = [word for word in spaced_words(text) if word[0].isalpha()]
        breaks = len(self._ids(" ".join(words), False)) - len(words)
        is_known = ids.count(self._unknown) <= _MOST_UNKNOWN * len(ids)
        return is_known and breaks * _LEAST_BYTES_FOR_A_BREAK <= len("".join(words).encode())

    def _of_window(self, ids: list[int]) -> NDArray[Any]:
        given = {
            "input_ids": ids,
            "attention_mask": [1] * len(ids),
            "token_type_ids": [0] * len(ids),
            "position_ids": range(len(ids)),
        }
        inputs = {
            each.name: np.array([given[each.name]], np.int32 if "32" in each.type else np.int64)
            for each in self._session.get_inputs()
            if each.name in given
        }
        (output,) = self._session.run([self._output], inputs)[0]
        if self._output == "logits" or output.shape[-1] > MOST_DIMENSIONS:
            raise ValueError(f"it gives {output.shape[-1]:,} numbers as {self._output}")
        return np.asarray(output[self._pooled].mean(axis=0) if output.ndim == 2 else output)


def encoder_of(embedding: str) -> Encoder:
    with _loading:
        return _loaded(embedding)


@lru_cache(2)
def _loaded(embedding: str) -> Encoder:
    files = files_of(embedding)
    try:
        return SentenceModel(files) if files.folder else Retsim(files)
    except Exception as error:
        raise _unusable(files.weights, error) from error


def _unusable(weights: Path, error: Exception) -> CrawlsiftError:
    cause = " ".join(str(error).split()).rstrip(".")
    return CrawlsiftError(
        f"Cannot embed with {weights}: {cause:.300}. Set embedding to a sentence model "
        "that was exported to ONNX with its tokenizer."
    )
