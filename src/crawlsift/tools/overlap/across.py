"""Overlap across several lakes and files of sketches."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from crawlsift.errors import UsageError, first_few
from crawlsift.formats.crawl import name_of
from crawlsift.sketches.estimate import estimate, growth, pair
from crawlsift.sketches.expression import Expression, combine, crawls_in, fold, parse
from crawlsift.sketches.sketch import Sketch
from crawlsift.sketches.tables import novelty_row, overlap_rows
from crawlsift.storage.folder import Folder
from crawlsift.tools.overlap.sketch_files import KEYS, sketches_in


def overlap_across(places: Sequence[Folder], expression: str | None, key: str) -> dict[str, Any]:
    if key not in KEYS:
        raise UsageError(f"Across lakes and files, count by text, url or host, and not by {key}.")
    sketches, spellings = _named(places, key)
    if expression is None:
        return _all_pairs(key, sketches)

    def joined(operator: str, operands: list[Expression]) -> Expression:
        return combine(operator, operands if operator == "-" else list(dict.fromkeys(operands)))

    parsed = fold(parse(expression, list(spellings)), spellings.__getitem__, joined)
    if missing := [name for name in crawls_in(parsed) if not sketches[name]]:
        raise UsageError(f"The key {key} is missing from {first_few(missing)}: no row has one.")
    size = estimate(parsed, _alike({name: sketches[name] for name in crawls_in(parsed)}))
    return {"expression": expression, "key": key, **size._asdict(), "exact": size.exact}


def _named(
    places: Sequence[Folder], key: str
) -> tuple[dict[str, Sketch | None], dict[str, Expression]]:
    """A crawl is PLACE/NAME, and just NAME if no other place has one. Also gives each
    spelling's."""
    labels = list(map(name_of, places))
    if len({*labels}) < len(labels):
        labels = [f"{label}-{number}" for number, label in enumerate(labels, 1)]
    held = [sketches_in(place, (key,)) for place in places]
    times = Counter(crawl for own in held for crawl in own)
    sketches: dict[str, Sketch | None] = {}
    spellings: dict[str, Expression] = {}
    for label, own in zip(labels, held, strict=True):
        for crawl in sorted(own):
            name = crawl if times[crawl] == 1 else f"{label}/{crawl}"
            sketches[name] = own[crawl].get(key)
            spellings |= {name: name, f"{label}/{crawl}": name}
    return sketches, spellings


def _alike(sketches: dict[str, Sketch | None]) -> dict[str, Sketch]:
    """Those that are there, at the smallest size."""
    there = {name: sketch for name, sketch in sketches.items() if sketch}
    if len(schemes := {sketch.scheme: name for name, sketch in there.items()}) > 1:
        how = " and ".join(f"{name} under the {scheme}" for scheme, name in schemes.items())
        raise UsageError(
            f"Their texts were normalized differently: {how}. Sketch one again with the other's "
            "analyzer, or count --by url."
        )
    size = min((sketch.size for sketch in there.values()), default=0)
    return {name: sketch.shrunk(size) for name, sketch in there.items()}


def _all_pairs(key: str, found: dict[str, Sketch | None]) -> dict[str, Any]:
    sketches, rows = _alike(found), []
    sizes = {name: estimate(name, sketches).estimate for name in sketches}
    for a, b in combinations(sketches, 2):
        rows += overlap_rows(key, {a: sizes[a], b: sizes[b]}, pair(sketches[a], sketches[b]))
    added = zip(sketches, growth(sketches), strict=True)
    return {
        "key": key,
        "crawls": list(sketches),
        "missing": [name for name in found if name not in sketches],
        "overlap": sorted(rows, key=lambda row: (row["crawl_a"], row["crawl_b"])),
        "novelty": [novelty_row(key, name, sizes[name], grown) for name, grown in added],
    }
