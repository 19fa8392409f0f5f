"""How each field is to be compared, going by what it holds."""

import math
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.sql import literals
from crawlsift.measures.record_sql import (
    CLEANED,
    CODES,
    FIGURES,
    SHORT,
    STEMS,
    WORDS,
    quoted,
    selected,
)

_WORDS_OF_A_TEXT, _WORDS_OF_A_TITLE = 3.5, 5.5
_ROWS_LOOKED_AT, _LEAST_ROWS_WITH_BOTH = 2_000, 20
_LIES_IN = _MOSTLY = 0.8
_LEAST_OWN_TITLES = 0.4
AGAINST = -20
"""In bits: more than most other fields can make up for."""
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
    most_weight: float = math.inf
    """In bits. Learning would take look-alikes for matches, and so find that it is harmless."""
    is_for_linking: bool = False
    """Whether it speaks for a match only across sources, and within one for a sibling."""


class Field(NamedTuple):
    name: str
    is_text: bool
    levels: list[Level]
    different: int
    """The number of that level. Those before it are for the same value."""
    is_title: bool = False

    def conditions(self) -> list[str]:
        """The null level's, and then the others'."""
        recipe = WORDS if self.is_text else SHORT
        sides = {side: recipe.format(quoted(f"{self.name}_{side}")) for side in "lr"}
        for name, recipe in {"figures": FIGURES, "codes": CODES, "stems": STEMS}.items():
            sides |= {
                f"{name}_{side}": recipe.format(quoted(f"{self.name}_{side}")) for side in "lr"
            }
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
    fields = [_field(name, records, texts[name]) for name in names if name not in left_out]
    return _as_things(fields, records, texts), left_out


def _as_things(
    fields: list[Field], records: pa.Table, texts: dict[str, pa.ChunkedArray]
) -> list[Field]:
    """Papers and products have a *title*: the first field of several words that few records share.

    Such things come in series, whose members differ in a word or a number. Among people, who have
    no title, a number that differs is as a rule a slip.
    """

    def may_be_the_title(values: pa.ChunkedArray) -> bool:
        is_varied = pc.count_distinct(values).as_py() >= _LEAST_OWN_TITLES * len(values)
        return bool(is_varied and _usual_words(values) >= _WORDS_OF_A_TITLE)

    if not (title := next((f.name for f in fields if may_be_the_title(texts[f.name])), None)):
        return fields

    def changed(field: Field) -> Field:
        same = field.levels[: field.different]
        if field.name == title:
            # A common title, such as "Editorial", names a series.
            common = [level._replace(most_weight=-10) for level in same[:-1]]
            return field._replace(levels=[*common, same[-1], *_BY_TITLE], is_title=True)
        if field.is_text or _share_with(records[field.name], "[0-9][.,][0-9]") > 1 - _MOSTLY:
            return field  # an amount differs from one source to the next
        if _share_with(records[field.name], r"^\pL?[0-9]") >= _MOSTLY:
            return field._replace(levels=[*same, *_BY_NUMBER])
        if _share_with(records[field.name], "[0-9]") >= _MOSTLY:
            return field._replace(levels=[*same, *_BY_CODE])
        return field

    return list(map(changed, fields))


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


def _share_with(values: pa.ChunkedArray, pattern: str) -> float:
    return float(pc.mean(pc.match_substring_regex(values, pattern).cast(pa.int8())).as_py())


def _usual_words(texts: pa.ChunkedArray) -> float:
    return float(pc.mean(pc.count_substring(texts, " ")).as_py() + 1)


def _field(name: str, records: pa.Table, texts: pa.ChunkedArray) -> Field:
    is_text = _usual_words(texts) >= _WORDS_OF_A_TEXT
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
_OWN_FIGURES = (
    "NOT list_has_all({figures_l}, {figures_r}) AND NOT list_has_all({figures_r}, {figures_l})"
)
_CODE = "list_has_any({codes_l}, {codes_r})"
_BY_TITLE = [
    Level("Different", f"{_SHARED} < 0.6 AND NOT {_CODE}", 0.01, most_weight=AGAINST),
    Level(
        "Each has a figure of its own", f"{_OWN_FIGURES} AND NOT {_CODE}", 0.01, most_weight=AGAINST
    ),
    Level("A code shared, and figures that differ", _OWN_FIGURES, 0.02, is_for_linking=True),
    Level("A code shared", f"{_SHARED} < 0.85 AND {_CODE}", 0.08, is_for_linking=True),
    Level(
        "Each has a word of its own", _OWN_FIGURES.replace("figures", "stems"), 0.02, most_weight=-5
    ),
    Level("Most words shared", f"{_SHARED} < 0.85", 0.08, most_weight=0),
    Level("Nearly all words shared", "ELSE", 0.1),
]
_BY_NUMBER = [
    Level(
        "Another number",
        "list_extract({figures_l}, 1) <> list_extract({figures_r}, 1)",
        0.02,
        most_weight=-15,
    ),
    Level("Written in another way", "ELSE", 0.1),
]
_HOLDS = "contains(replace({{{}}}, ' ', ''), replace({{{}}}, ' ', ''))"
_BY_CODE = [
    Level(
        "Another code",
        f"NOT {_HOLDS.format(*'lr')} AND NOT {_HOLDS.format(*'rl')}",
        0.02,
        most_weight=-15,
    ),
    Level("One lies in the other", "ELSE", 0.1),
]
