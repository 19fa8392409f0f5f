"""Two texts through every step that a lake would take them through."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from crawlsift.errors import UsageError
from crawlsift.lake.boilerplate import in_pair, templates_in
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published
from crawlsift.measures.judging import Judge
from crawlsift.measures.measure import Page
from crawlsift.measures.measures import Measures
from crawlsift.measures.registry import (
    JACCARD,
    MAIN_TEXT,
    SHOWN_AS,
    columns_compared,
    further_measures,
    with_model_pinned,
)
from crawlsift.minhash import banding
from crawlsift.minhash.sets import shingle_sets
from crawlsift.minhash.signing import band_keys, sign
from crawlsift.pipeline.decide.pair import is_candidate
from crawlsift.settings import Settings, with_preset
from crawlsift.sketches.shares import share_interval
from crawlsift.storage.folder import Location
from crawlsift.text import reference
from crawlsift.text.boilerplate import NOTHING, Template, compared, described
from crawlsift.text.options import TextOptions
from crawlsift.text.pairing import Pages
from crawlsift.text.reasons import Reason
from crawlsift.text.shingling import windows

_SHOWN_CHARACTERS, _SHOWN_TOKENS, _SHOWN_SHINGLES = 200, 12, 3
_ENOUGH_TO_SHOW = 20_000
_ON_TWO_HOSTS = "https://a.example", "https://b.example"


def compare(
    a: str,
    b: str,
    *,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    lake: Location | None = None,
) -> dict[str, Any]:
    """The exact `jaccard` of two texts, its `estimate` from their signatures, and each step.

    `low` and `high` bound the estimate at 95%. `status` is what a lake of just these two would
    say of the second, and `reason` why, with the `measure` and `score` of a drop.
    `further_measures` has the score of each other measure of text that is on.
    A `lake` gives its settings, and its boilerplate.
    """
    changes, templates = with_preset(preset, settings), [NOTHING, NOTHING]
    opened = None if lake is None else Lake.open(lake)
    published = opened.state().published if opened else Published()
    chosen = published.settings.changed(with_model_pinned(changes))
    _require_texts(a, b, chosen)
    warnings = []
    if chosen.ignores_boilerplate and opened and published.settings.finds_boilerplate:
        templates = templates_in(opened, (entry.crawl for entry in published.crawls), [a, b])
    elif chosen.ignores_boilerplate and opened:
        warnings.append("Nothing was ignored, for this lake has not looked for its boilerplate.")
    if columns := columns_compared(chosen):
        warnings.append(f"A lake would also compare the column {', '.join(columns)}.")
    if chosen.group_by:
        warnings.append(
            f"A lake would compare them only if {', '.join(chosen.group_by)} were equal."
        )
    result = compare_under(chosen, a, b, templates)
    return result | {"warnings": warnings + result["warnings"]}


def compare_under(
    chosen: Settings, a: str, b: str, templates: Sequence[Template]
) -> dict[str, Any]:
    _require_texts(a, b, chosen)
    text_options, (bands, rows) = chosen.text_options, chosen.banding
    given = list(zip((a, b), in_pair(chosen, (a, b), templates), strict=True))
    contents = [compared(*each) for each in given]
    texts = pa.array(contents, pa.large_string())
    values, offsets = shingle_sets(texts, text_options)
    shared = len(np.intersect1d(values[: offsets[1]], values[offsets[1] :], assume_unique=True))
    signed = sign(texts, text_options)
    both_have_text = bool(signed.shingles.all())
    equal = int((signed.signatures[0] == signed.signatures[1]).sum()) * both_have_text
    keys = band_keys(signed.signatures, bands, rows)
    similarity = shared / max(len(values) - shared, 1)
    low, high = share_interval(equal, text_options.num_hashes)
    counts = zip(
        windows(texts, text_options).tokens.tolist(), np.diff(offsets).tolist(), strict=True
    )
    result = {
        "jaccard": similarity,
        "estimate": equal / text_options.num_hashes,
        "low": low,
        "high": high,
        "threshold": chosen.threshold,
        "shared_shingles": shared,
        "all_shingles": len(values) - shared,
        "equal_minima": equal,
        "num_hashes": text_options.num_hashes,
        "shared_bands": int((keys[:, 0] == keys[:, 1]).sum()) * both_have_text,
        "bands": bands,
        "rows": rows,
        "probability": banding.probability(similarity, bands, rows),
    }
    sides: list[dict[str, Any]] = [
        {"characters": len(text), "tokens": tokens, "shingles": shingles}
        | _beginning(content, text_options)
        | {"ignored": described(text, template) if chosen.ignores_boilerplate else None}
        | {"signature": signature.tolist() if shingles else []}
        for (text, template), content, (tokens, shingles), signature in zip(
            given, contents, counts, signed.signatures, strict=True
        )
    ]
    further = []
    if both_have_text:
        objection = _objector(chosen, (a, b), templates)
        further = _further_scores(chosen, texts, objection)
        status, reason, measure, score = _decision(
            result, chosen, further, objection, is_copy=a == b
        )
    else:
        status, measure, score = "kept" if signed.shingles[1] else "empty", None, None
        reason = "a blank text is similar to nothing"
    return result | {
        "measure": measure,
        "score": score,
        "further_measures": further,
        "status": status,
        "reason": reason,
        "texts": sides,
        "warnings": chosen.warnings(),
    }


def _decision(
    result: dict[str, Any],
    settings: Settings,
    further: list[dict[str, Any]],
    objection: Callable[[str], str],
    is_copy: bool,
) -> tuple[str, str, str | None, float | None]:
    """Of the second text: its status and the reason, and for a drop its measure and score."""
    if is_copy:
        return "exact", "the texts are the same, byte for byte", JACCARD, 1.0
    status, reason = _by_jaccard(result, settings)
    if status == "near":
        if not (why := objection(JACCARD)):
            score = result["jaccard" if settings.verify == "exact" else "estimate"]
            return status, reason, JACCARD, score
        status, reason = "kept", f"the similarity reaches {settings.threshold:g}, but {why}"
    for each in further:
        if each["measure"] == MAIN_TEXT:
            if each["score"] >= each["threshold"] and not each["objection"]:
                reason += "; but on another host it would be dropped as a repost"
        elif each["score"] >= each["threshold"]:
            reason = f"its {each['measure']} score reaches {each['threshold']:g}"
            if each["objection"]:
                reason += f", but {each['objection']}"
            elif each["is_candidate"]:
                return "near", reason, each["measure"], each["score"]
            else:
                reason += ", but their samples are too unlike for that to be tried"
    return status, reason, None, None


def _objector(
    settings: Settings, texts: Sequence[str], templates: Sequence[Template]
) -> Callable[[str], str]:
    """What says why a measure's score does not make the second text a match for the first."""
    judge = Judge(settings, Measures(settings))
    kinds = pa.schema({"spans": pa.list_(pa.int32()), "whole": pa.bool_()})
    first, second = (
        Pages(pa.array([text], pa.large_string()), pa.Table.from_pylist([own._asdict()], kinds))
        for text, own in zip(texts, templates, strict=True)
    )

    def objection(name: str) -> str:
        if not judge.has_a_say(name):
            return ""
        reason = Reason(judge.verdicts(name, second, first, None).reasons[0])
        return reason.words if reason > Reason.UNLIKE else ""

    return objection


def _further_scores(
    settings: Settings, texts: pa.Array, objection: Callable[[str], str]
) -> list[dict[str, Any]]:
    """Of the second text against the first, by each further measure of text."""
    found = []
    for entry in further_measures(settings):
        if entry.name in SHOWN_AS or entry.columns(settings):
            continue
        measure = entry.load(settings)
        score = float(measure.scores(texts[1:], texts[:1])[0])
        if score or entry.name != MAIN_TEXT:  # which only two articles have
            features = measure.features_of(Page(texts, texts, urls=pa.array(_ON_TWO_HOSTS)))
            found.append(
                {
                    "measure": entry.name,
                    "score": score,
                    "threshold": entry.threshold(settings),
                    "objection": measure.objections(texts[1:], texts[:1])[0]
                    or objection(entry.name),
                    "is_candidate": is_candidate(measure, features),
                }
            )
    return found


def _require_texts(a: str, b: str, settings: Settings) -> None:
    _require_text(a, "first", settings)
    _require_text(b, "second", settings)


def _require_text(text: str, which: str, settings: Settings) -> None:
    try:
        data = str.encode(text)
    except (TypeError, UnicodeEncodeError) as error:
        raise UsageError(f"The {which} text must be a str of valid Unicode: {error}.") from None
    if len(data) > settings.max_document_bytes:
        raise UsageError(
            f"The {which} text has over {settings.max_document_bytes:,} bytes, so a lake would "
            "reject it. Raise the setting max_document_bytes."
        )


def _beginning(text: str, text_options: TextOptions) -> dict[str, Any]:
    normalized = reference.normalize(text.lstrip()[:_ENOUGH_TO_SHOW], text_options)
    shingles = reference.shingles(normalized, text_options)[:_SHOWN_SHINGLES]
    return {
        "normalized_start": normalized[:_SHOWN_CHARACTERS],
        "first_tokens": reference.tokens(normalized, text_options)[:_SHOWN_TOKENS],
        "first_shingles": shingles,
    }


def _by_jaccard(result: dict[str, Any], settings: Settings) -> tuple[str, str]:
    threshold = f"the threshold of {settings.threshold:g}"
    measure = {"exact": "jaccard", "signature": "estimate"}.get(settings.verify)
    name = "the estimate" if measure == "estimate" else "the similarity"
    if measure and result[measure] < settings.threshold:
        return "kept", f"{name} is under {threshold}"
    if not result["shared_bands"]:
        return "kept", "the texts share no band, so they would never be compared"
    if not measure:
        return "near", "the texts share a band, and verify = none checks no further"
    cut = banding.least_equal_minima(settings.threshold, settings.num_hashes)
    if measure == "jaccard" and result["equal_minima"] < cut:
        return "kept", f"by chance under {cut} minima are equal, so they would not be verified"
    return "near", f"the texts share a band, and {name} reaches {threshold}"
