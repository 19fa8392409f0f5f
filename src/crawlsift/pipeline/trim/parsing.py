"""A text that is JSON or XML is left whole if its cuts would break it."""

import json
from collections.abc import Callable
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.pipeline.trim.covering import Cuts


def _parse_xml(data: bytes) -> None:
    expat.ParserCreate("utf-8").Parse(data, True)


_PARSERS: dict[str, Callable[[bytes], object]] = {r"[\[{]": json.loads, "<": _parse_xml}
"""By how a text opens."""


def still_parsing(texts: pa.Array, cuts: Cuts) -> Cuts:
    stands = np.ones(len(cuts.texts), np.bool_)
    for opening, parse in _PARSERS.items():
        opens_so = np.asarray(pc.match_substring_regex(texts, rf"^\x{{feff}}?\s*{opening}"))
        for number in np.unique(cuts.texts[opens_so[cuts.texts]]).tolist():
            own = slice(*cuts.texts.searchsorted([number, number + 1]))
            text = texts[number].as_py().encode()
            stays = zip([0, *cuts.ends[own]], [*cuts.starts[own], len(text)], strict=True)
            left = b"".join(text[start:end] for start, end in stays)
            if left.strip() and _parses(parse, text) and not _parses(parse, left):
                stands[own] = False
    return Cuts(*(column[stands] for column in cuts))


def _parses(parse: Callable[[bytes], object], data: bytes) -> bool:
    try:
        parse(data)
    except (ValueError, RecursionError, expat.ExpatError):
        return False
    return True
