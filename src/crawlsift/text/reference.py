"""Similarity in plain Python: the definition that the kernels are tested against, bit for bit.

It is also how a single text is shown step by step. Nothing here loads the compiler.
"""

import hashlib
import re
import struct
import unicodedata
from collections import Counter
from functools import cache

import numpy as np
from xxhash import xxh3_64_intdigest

from crawlsift.text import unicode
from crawlsift.text.options import TextOptions, plugin_tokenizer

DEFAULT = TextOptions()
_LARGEST = 2**32 - 1


def normalize(text: str | None, text_options: TextOptions = DEFAULT) -> str:
    def fold(run: str) -> str:
        if text_options.analyzer == "whitespace":
            return run.lower()
        visible = "".join(_cut(run, "[^f]+"))
        if text_options.analyzer == "code":
            return visible
        return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).casefold())

    # What Unicode 14 left unassigned stays as it is, and nothing composes across it.
    runs = _cut(text or "", "n+|[^n]+")
    return " ".join(
        "".join(run if _kinds()[ord(run[0])] == "n" else fold(run) for run in runs).split()
    )


def tokens(normalized: str, text_options: TextOptions = DEFAULT) -> list[str]:
    if text_options.token_level == "char":
        return list(normalized)
    if text_options.analyzer == "whitespace":
        return normalized.split()
    if text_options.analyzer == "code":
        kinds = normalized.replace("_", "w").translate(_kinds())
        cut = (normalized[m.start() : m.end()] for m in re.finditer("w+|.", kinds))
        return [token for token in cut if token != " "]
    if text_options.uses_plugin:
        return plugin_tokenizer(text_options.analyzer)(normalized) if normalized else []
    return _cut(normalized, "w+|u")


def shingles(normalized: str, text_options: TextOptions = DEFAULT) -> list[str]:
    """Every window, in order and with repeats."""
    cut, size = tokens(normalized, text_options), text_options.shingle_size
    if len(cut) < size:
        return [normalized] if normalized else []
    joint = "" if text_options.token_level == "char" else " "
    return [joint.join(cut[i : i + size]) for i in range(len(cut) - size + 1)]


def shingle_hash(shingle: str, text_options: TextOptions = DEFAULT) -> int:
    if text_options.hash_function == "sha1":
        digest = hashlib.sha1(shingle.encode(), usedforsecurity=False).digest()
        return int.from_bytes(digest[:8], "little")
    return xxh3_64_intdigest(shingle.encode())


def shingle_set(text: str | None, text_options: TextOptions = DEFAULT) -> set[int]:
    """The hashes of a text's shingles. With weights = count, each repeat has one of its own."""
    counts = Counter(
        shingle_hash(s, text_options) for s in shingles(normalize(text, text_options), text_options)
    )
    if text_options.weights == "set":
        return set(counts)
    repeats = ((value, k) for value, count in counts.items() for k in range(1, count))
    return set(counts) | {xxh3_64_intdigest(struct.pack("<QQ", *repeat)) for repeat in repeats}


def permutations(seed: int, count: int) -> list[tuple[int, int]]:
    """The odd multiplier and the addend of each permutation of the 32-bit numbers."""
    words = (xxh3_64_intdigest(f"{seed} {i}".encode()) for i in range(count))
    return [(word & _LARGEST | 1, word >> 32) for word in words]


def signature(text: str | None, text_options: TextOptions = DEFAULT) -> list[int]:
    """The minima. Even places permute the low half of each hash, and odd places the high half."""
    values = shingle_set(text, text_options)
    halves = [value & _LARGEST for value in values], [value >> 32 for value in values]
    return [
        min(((a * x + b) & _LARGEST for x in halves[i % 2]), default=_LARGEST)
        for i, (a, b) in enumerate(permutations(text_options.seed, text_options.num_hashes))
    ]


def jaccard(a: str | None, b: str | None, text_options: TextOptions = DEFAULT) -> float:
    """The exact similarity; 0 if either text is blank."""
    x, y = shingle_set(a, text_options), shingle_set(b, text_options)
    return len(x & y) / max(len(x | y), 1)


def spaced_words(text: str) -> list[str]:
    """Those of the scripts that put spaces between words."""
    return _cut(text, "w+")


def kind_of(character: str) -> str:
    """`w` in a word, `u` in a script without spaces, and another letter for any other."""
    return _kinds()[ord(character)]


def _cut(text: str, pattern: str) -> list[str]:
    """The parts of a text whose kinds of character match a pattern."""
    return [text[m.start() : m.end()] for m in re.finditer(pattern, text.translate(_kinds()))]


@cache
def _kinds() -> str:
    """A letter for each code point: not assigned, format, word, unspaced, or other."""
    properties = unicode.tables().properties
    kinds = np.full(len(properties), ord("n"), np.uint8)
    for property, kind in (
        (unicode.ASSIGNED, "o"),
        (unicode.FORMAT, "f"),
        (unicode.WORD, "w"),
        (unicode.UNSPACED, "u"),
    ):
        kinds[properties & property != 0] = ord(kind)
    return kinds.tobytes().decode()
