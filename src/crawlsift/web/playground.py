"""Two texts' shingles, signatures and bands, cut down to what a page can show."""

from collections.abc import Sequence
from contextlib import suppress

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.lake.boilerplate import in_pair, templates_in
from crawlsift.text import reference
from crawlsift.text.boilerplate import NOTHING, Template, compared, parts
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


def walk_through(
    shown: Snapshot, texts: Sequence[str], templates: Sequence[Template] | None = None
) -> Row:
    """The result of `compare`, with each text's first shingles and the first bands.

    Of texts that come with no `templates`, the boilerplate of any crawl is ignored.
    """
    from crawlsift.tools.explain.compare import compare_under

    settings = shown.settings
    if max(map(len, texts)) > MOST_CHARACTERS:
        raise UsageError(
            f"The playground takes texts of up to {MOST_CHARACTERS:,} characters. "
            "`crawlsift compare` takes longer ones."
        )
    if templates is None:
        crawls = [entry.crawl for entry in shown.published.crawls if settings.ignores_boilerplate]
        templates = templates_in(shown.lake, crawls, texts) if crawls else [NOTHING] * 2
    result = compare_under(settings, texts[0], texts[1], templates)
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
