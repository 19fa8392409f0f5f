"""How each field is to be compared, going by what it holds."""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.sql import literals
from crawlsift.measures.record_sql import CLEANED, SHORT, WORDS, quoted, selected

_WORDS_OF_A_TEXT = 3.5
_ROWS_LOOKED_AT, _LEAST_ROWS_WITH_BOTH = 2_000, 20
_LIES_IN = 0.8
# A value is common if it is so many times as frequent as the median row's.
_COMMON = {"very common": 25, "common": 8, "fairly common": 2.5}
_MOST_COMMON, _LEAST_COMMON_ROWS, _LONGEST_LISTED = 300, 5, 200


class Level(NamedTuple):
    label: str
    condition: str
    """With {l} and {r} for the two values."""
    guess: float
    """Of how likely a match is to be at it, to start from."""
    u: float | None = None
    """The share of all pairs that are at it, where that can be counted."""


class Field(NamedTuple):
    name: str
    is_text: bool
    levels: list[Level]
    different: int
    """The number of that level. Those before it are for the same value."""

    def conditions(self) -> list[str]:
        """The null level's, and then the others'."""
        recipe = WORDS if self.is_text else SHORT
        sides = {side: recipe.format(quoted(f"{self.name}_{side}")) for side in "lr"}
        every = ["{l} IS NULL OR {r} IS NULL", *(level.condition for level in self.levels)]
        return [sql.format(**sides) for sql in every]


def fields_of(records: pa.Table) -> tuple[list[Field], dict[str, str]]:
    """Those worth comparing, and why each other is not."""
    names, left_out = records.column_names, {}
    cleaned = selected(records, [CLEANED.format(quoted(name)) for name in names])
    texts = dict(zip(names, cleaned.combine_chunks().columns, strict=True))
    for name in names:
        if pc.count_distinct(texts[name]).as_py() < 2:
            left_out[name] = "it tells no two records apart"
            del texts[name]
    left_out |= _redundant(texts)
    return [_field(name, records, texts[name]) for name in names if name not in left_out], left_out


def _redundant(texts: dict[str, pa.ChunkedArray]) -> dict[str, str]:
    """Fields count as independent evidence, so a name beside its parts would count twice."""
    words = {
        name: [set(text.split()) if text else None for text in column[:_ROWS_LOOKED_AT].to_pylist()]
        for name, column in texts.items()
    }

    def lies_in(part: str, whole: str) -> bool:
        found = [a <= b for a, b in zip(words[part], words[whole], strict=True) if a and b]
        return len(found) >= _LEAST_ROWS_WITH_BOTH and bool(np.mean(found) >= _LIES_IN)

    within = {pair for pair in permutations(texts, 2) if lies_in(*pair)}
    smallest = [a for a in texts if all((a, b) in within for b in texts if (b, a) in within)]
    left_out: dict[str, str] = {}
    for whole in texts:
        parts = [part for part in smallest if (part, whole) in within]
        apart = [pair for pair in permutations(parts, 2) if pair not in within]
        if apart:
            left_out[whole] = f"it repeats {' and '.join(apart[0])}"
    for part, whole in reversed(list(permutations(texts, 2))):
        if (part, whole) in within and not left_out.keys() & {part, whole}:
            left_out[part] = f"it lies in {whole}"
    return left_out


def _field(name: str, records: pa.Table, texts: pa.ChunkedArray) -> Field:
    is_text = pc.mean(pc.count_substring(texts, " ")).as_py() + 1 >= _WORDS_OF_A_TEXT
    recipe = WORDS if is_text else SHORT
    values = selected(records, [recipe.format(quoted(name))]).column(0).combine_chunks()
    coded = (pc.binary_join(values, " ") if is_text else values).dictionary_encode()
    whole = "array_to_string({l}, ' ')" if is_text else "{l}"
    same = _same(coded.dictionary, np.bincount(coded.indices.drop_null()), whole)
    return Field(name, is_text, [*same, *(_BY_WORDS if is_text else _BY_SPELLING)], len(same))


def _same(values: pa.Array, counts: Any, whole: str) -> list[Level]:
    """Sharing a common value says less. The model lists these, which freezes their frequencies."""
    usual, rows, levels = np.median(np.repeat(counts, counts)), counts.sum(), []

    def add(label: str, condition: str, own: Any) -> None:
        u = ((own * (own - 1)).sum() + 1) / (rows * (rows - 1))
        levels.append(Level(label, condition, 0.7 * own.sum() / rows, float(u)))

    left = np.argsort(-counts, kind="stable")
    is_short = pc.binary_length(values).to_numpy() <= _LONGEST_LISTED
    for label, times in _COMMON.items():
        is_common = counts[left] >= max(times * usual, _LEAST_COMMON_ROWS)
        is_common &= is_short[left]
        is_common[max(_MOST_COMMON - len(counts) + len(left), 0) :] = False
        if is_common.any():
            # They are cleaned, so they hold no braces.
            listed = literals(sorted(values.take(left[is_common]).to_pylist()))[1:-1]
            condition = f"{{l}} = {{r}} AND {whole} IN ({listed})"
            add(f"The same, and {label}", condition, counts[left[is_common]])
        left = left[~is_common]
    add("The same", "{l} = {r}", counts[left])
    return levels


# Most pairs are different, and so are spared the more expensive conditions.
_SPELLING = "jaro_winkler_similarity({l}, {r})"
_BY_SPELLING = [
    Level("Different", f"{_SPELLING} < 0.7", 0.1),
    Level("One character apart", "levenshtein({l}, {r}) <= 1", 0.08),
    Level("Spelt much alike", f"{_SPELLING} >= 0.9", 0.05),
    Level("Spelt alike", f"{_SPELLING} >= 0.8", 0.04),
    Level("Spelt a little alike", "ELSE", 0.03),
]
_SHARED = "2 * len(list_intersect({l}, {r})) / (len({l}) + len({r}))"
_BY_WORDS = [
    Level("Different", f"{_SHARED} < 0.3", 0.03),
    Level("Some words shared", f"{_SHARED} < 0.5", 0.04),
    Level("Half the words shared", f"{_SHARED} < 0.7", 0.06),
    Level("Most words shared", f"{_SHARED} < 0.85", 0.08),
    Level("Nearly all words shared", "ELSE", 0.09),
]
