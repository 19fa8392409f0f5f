"""Choosing or judging a banding, before any text is signed with it."""

from typing import Any

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.lake.lake import Lake
from crawlsift.measures.registry import JACCARD, MAIN_TEXT
from crawlsift.measures.registry import thresholds as measures_in
from crawlsift.minhash import banding
from crawlsift.settings import Settings, with_preset
from crawlsift.storage.folder import Location
from crawlsift.text.options import MAX_HASHES

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
LARGEST_SAMPLE = 20_000
MOST_PAIRS = 50
_CURVE_STEPS = 20


def tune(
    lake: Location | None = None,
    *,
    threshold: float | None = None,
    num_hashes: int | None = None,
    bands: int | None = None,
    rows: int | None = None,
    preset: str | None = None,
    sample: int = 1000,
    pairs: int = 3,
) -> dict[str, Any]:
    """Choose `bands` and `rows` for a threshold, or judge the ones given. Changes nothing.

    What is not given comes from the preset, the lake or the defaults. `probability` is the
    chance that a pair at the threshold is found, and `curve` the same for other similarities.
    With a lake, `forecast` says what each threshold would drop, by `sample` of its documents and as
    many of its bytes, and gives the closest `pairs` on each side.
    """
    if not 1 <= sample <= LARGEST_SAMPLE:
        raise UsageError(
            f"The sample is {sample:,} documents, but must be 1 to {LARGEST_SAMPLE:,}."
        )
    if not 0 <= pairs <= MOST_PAIRS:
        raise UsageError(f"pairs is {pairs:,}, but must be 0 to {MOST_PAIRS}.")
    if lake is not None and preset is not None:
        raise UsageError(
            "A lake is sampled with its own shingles, which a preset would change. "
            "Give one or the other, or ingest a few shards with the preset into a new lake."
        )
    given = {"threshold": threshold, "num_hashes": num_hashes, "bands": bands, "rows": rows}
    changes = with_preset(preset, {name: n for name, n in given.items() if n is not None})
    if lake is None:
        return _judge(_settings(Settings(), changes, num_hashes)) | {"forecast": None}

    from crawlsift.tools.tune.forecast import forecast

    opened = Lake.open(lake)
    published = opened.state().published
    settings = _settings(published.settings, changes, num_hashes)
    if not any(entry.crawl.documents for entry in published.crawls):
        raise CrawlsiftError(
            f"The lake at {opened.folder.url} has no published documents to sample. "
            "Ingest a crawl first: a new threshold signs nothing again."
        )
    thresholds = sorted({*THRESHOLDS, settings.threshold, published.settings.threshold})
    result = _judge(settings)
    if others := [
        name for name in measures_in(published.settings) if name not in (JACCARD, MAIN_TEXT)
    ]:
        result["warnings"].append(
            f"The drops by {' and '.join(others)} are counted as they are now. Another threshold "
            "would change some of those too, which the intervals do not cover."
        )
    return result | {"forecast": forecast(opened, published, thresholds, sample, pairs)}


def _settings(base: Settings, changes: dict[str, Any], num_hashes: int | None) -> Settings:
    """Unless the user named `num_hashes`, it grows to hold the bands that they named."""
    wanted = base.model_dump() | changes
    bands, rows = (n if type(n) is int else 1 for n in (wanted["bands"], wanted["rows"]))
    if num_hashes is None and wanted["num_hashes"] < bands * rows <= MAX_HASHES:
        changes = changes | {"num_hashes": bands * rows}
    return base.changed(changes)


def _judge(settings: Settings) -> dict[str, Any]:
    bands, rows = settings.banding
    similarities = (step / _CURVE_STEPS for step in range(_CURVE_STEPS + 1))
    return {
        "threshold": settings.threshold,
        "num_hashes": settings.num_hashes,
        "bands": bands,
        "rows": rows,
        "probability": banding.probability(settings.threshold, bands, rows),
        "halfway": (1 - 0.5 ** (1 / bands)) ** (1 / rows),
        "curve": [
            {"jaccard": similarity, "probability": banding.probability(similarity, bands, rows)}
            for similarity in similarities
        ],
        "warnings": settings.warnings(),
    }
