"""Two texts' shingles, signatures and bands, cut down to what a page can show."""

import re
from collections.abc import Sequence
from contextlib import suppress

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.lake.boilerplate import in_pair, templates_in
from crawlsift.text import reference
from crawlsift.text.boilerplate import NOTHING, compared, parts
from crawlsift.web.formats import similarity
from crawlsift.web.lookups import Pair
from crawlsift.web.snapshot import Row, Snapshot

MOST_CHARACTERS = 200_000
_SHINGLES, _BANDS, _ROWS = 300, 130, 16

_TIDES = (
    "High water comes twice a day, about fifty minutes later "
    "than on the day before. The channel past the old pier is deep enough for small boats from "
    "two hours before high water until two hours after it. Outside those hours, wait at the "
    "yellow buoy and call the harbour office, which will find you a mooring for the night."
)
EXAMPLE = _TIDES, f"Tides for the north harbour. {_TIDES} Safe sailing!"


def walk_through(shown: Snapshot, texts: Sequence[str], pair: Pair | None = None) -> Row:
    """The result of `compare`, with each text's first shingles and the first bands.

    A text that is still that of the lake's `pair` is taken as the lake took it. Of any other, the
    boilerplate of every crawl is ignored.
    """
    from crawlsift.tools.explain.compare import compare_under

    settings = shown.settings
    if max(map(len, texts)) > MOST_CHARACTERS:
        raise UsageError(
            f"The playground takes texts of up to {MOST_CHARACTERS:,} characters. "
            "`crawlsift compare` takes longer ones."
        )
    unchanged = [
        at for at in range(2) if pair and _as_posted(pair.texts[at]) == _as_posted(texts[at])
    ]
    crawls = [entry.crawl for entry in shown.published.crawls if settings.ignores_boilerplate]
    texts, templates = list(texts), [NOTHING] * 2
    if crawls and len(unchanged) < 2:
        templates = templates_in(shown.lake, crawls, texts)
    if pair:
        for at in unchanged:
            texts[at], templates[at] = pair.texts[at], pair.templates[at]
    result = compare_under(settings, texts[0], texts[1], templates)
    if pair and len(unchanged) == 2:
        result |= _verdict(pair.found)
    given = list(zip(texts, in_pair(settings, texts, templates), strict=True))
    for side, each in zip(result["texts"], given, strict=True):
        side["parts"] = parts(*each)
    text_options = settings.text_options
    shingles = [
        dict.fromkeys(
            reference.shingles(reference.normalize(compared(*each), text_options), text_options)
        )
        for each in given
    ]
    for side, own, other in zip(result["texts"], shingles, shingles[::-1], strict=True):
        side["listed"] = [(shingle, shingle in other) for shingle in list(own)[:_SHINGLES]]
        side["unlisted"] = max(len(own) - _SHINGLES, 0)
    minima = list(zip(*(side["signature"] for side in result["texts"]), strict=False))
    rows = result["rows"]
    bands = [minima[n * rows : (n + 1) * rows] for n in range(min(result["bands"], _BANDS))]
    return result | {
        "listed_bands": [
            {"minima": band[:_ROWS], "matches": all(ours == theirs for ours, theirs in band)}
            for band in bands
            if band
        ]
    }


def prepare(shown: Snapshot) -> None:
    """Loads the kernels while the visitor is still typing."""
    with suppress(CrawlsiftError):  # comparing will say what is wrong
        walk_through(shown, EXAMPLE)


def _as_posted(text: str) -> str:
    """What comes back of a text that a browser has had in a form."""
    return re.sub(r"\r\n?", "\n", text).replace("\0", "\N{REPLACEMENT CHARACTER}")


def _verdict(found: Row) -> Row:
    """The lake's own, which may rest on hosts and columns that two texts do not show."""
    if close := found["close"]:
        reached = f"its {close['measure']} score reaches {close['threshold']:g}"
        return {"status": "kept", "reason": f"{reached}, but {close['reason']}"}
    if found["status"] == "near":
        score = f"its {found['measure']} score is {similarity(found['score'])}"
        return {"status": "near", "reason": f"{score}, and the threshold {found['threshold']:g}"}
    return {}
