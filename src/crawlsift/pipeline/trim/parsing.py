"""A text that is JSON or XML is left whole if its cuts would break it."""

import json
from collections.abc import Callable
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.spans import between, staying
from crawlsift.pipeline.trim.covering import Cuts


def _parse_xml(data: bytes) -> None:
    expat.ParserCreate("utf-8").Parse(data, True)


_PARSERS: dict[str, Callable[[bytes], object]] = {r"[\[{]": json.loads, "<": _parse_xml}
"""By how a text opens."""


def still_parsing(texts: pa.Array, cuts: Cuts) -> Cuts:
    stands = np.ones(len(cuts.texts), np.bool_)
    for opening, parse in _PARSERS.items():
        opens_so = np.asarray(pc.match_substring_regex(texts, rf"^\x{{feff}}?\s*{opening}"))
        if not len(own := np.flatnonzero(opens_so[cuts.texts])):
            continue
        numbers, which = np.unique(cuts.texts[own], return_inverse=True)
        whole = texts.take(numbers)
        stays = between(pc.binary_length(whole).to_numpy(), which, cuts.starts[own], cuts.ends[own])
        sides = (each.cast(pa.binary()).to_pylist() for each in (whole, staying(whole, stays)))
        breaks = [
            bool(left.strip()) and _parses(parse, text) and not _parses(parse, left)
            for text, left in zip(*sides, strict=True)
        ]
        stands[own] = ~np.array(breaks)[which]
    return Cuts(*(column[stands] for column in cuts))


def _parses(parse: Callable[[bytes], object], data: bytes) -> bool:
    try:
        parse(data)
    except (ValueError, RecursionError, expat.ExpatError):
        return False
    return True
