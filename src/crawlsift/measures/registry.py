"""Which measures the settings ask for. A measure's own file is imported only once it is used."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlsift.record_models import fields_of
from crawlsift.settings import Settings
from crawlsift.text.reasons import Strictness

if TYPE_CHECKING:
    from crawlsift.measures.jaccard import Jaccard

_MODEL_RUNTIME = "crawlsift.measures.semantic.runtime"
JACCARD, COPY, KEY, RECORD = "jaccard", "copy", "key", "record"
WHOLE, MAIN_TEXT = "whole", "main_text"
USUAL_STATUS = ("http_status", "http_status_code", "status_code", "fetch_status", "status")
SHOWN_AS = {COPY: JACCARD, WHOLE: JACCARD}
"""Measures that only find more pairs for another."""


class Entry(NamedTuple):
    name: str
    """As `decisions` gives it."""
    where: str
    """Its file in this folder, and its class."""
    settings: tuple[str, ...]
    """What its features and scores depend on, besides the features of text."""
    threshold: Callable[[Settings], float | None]
    """None where it is off."""
    usual_keys: Callable[[Settings], int]
    """For each document, to size tasks by."""
    columns: Callable[[Settings], tuple[str, ...]] = lambda settings: ()
    """The source's columns that it compares. With none, it compares the text."""
    hints: Callable[[Settings], tuple[str, ...]] = lambda settings: ()
    """Further columns that it reads where a shard has them."""
    strictness: Strictness | None = Strictness.WORDS
    """Of the second check, if that applies."""
    estimates: bool = False
    """Whether its kernel only proposes pairs, which `judging.py` then scores."""
    imports: Callable[[Settings], tuple[str, ...]] = lambda settings: ()
    """The optional packages that its file imports only as it needs them."""
    version: int = 1
    """Raise it when a release makes other features, keys or scores."""

    def reads(self, settings: Settings) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.columns(settings) + self.hints(settings)))

    def load(self, settings: Settings) -> Any:
        module, name = self.where.split(".")
        return getattr(import_module(f"{__package__}.{module}"), name)(settings)


def _unless_off(threshold: str | float) -> float | None:
    return None if isinstance(threshold, str) else threshold


def _when_copies_may_differ(settings: Settings) -> float | None:
    return 1.0 if columns_compared(settings) or settings.scope == "across" else None


def _finds_reposts(settings: Settings) -> bool:
    return settings.reposts and settings.verify == "exact" and not settings.record_fields


def _keys_of_a_vector(settings: Settings) -> int:
    from crawlsift.measures.semantic.schemes import scheme_for

    return scheme_for(settings.least_cosine).keys


# In the order in which they are tried.
MEASURES = (
    Entry(COPY, "key.Key", (), _when_copies_may_differ, lambda settings: 1, strictness=None),
    Entry(
        KEY,
        "key.Key",
        ("duplicate_key",),
        lambda settings: 1.0 if settings.duplicate_key else None,
        usual_keys=lambda settings: 1,
        columns=lambda settings: (settings.duplicate_key,),
        hints=lambda settings: USUAL_STATUS if settings.supersedes else (),
        strictness=None,
    ),
    Entry(
        RECORD,
        "record.Record",
        ("record_model", "match_probability"),
        lambda settings: settings.match_probability if settings.record_model else None,
        usual_keys=lambda settings: 20,
        columns=lambda settings: fields_of(settings.record_model),
        strictness=Strictness.NAMES,
        imports=lambda settings: ("splink",),
        version=2,
    ),
    Entry(
        JACCARD, "", (), lambda settings: settings.threshold, lambda settings: settings.banding[0]
    ),
    Entry(
        WHOLE,
        "whole.Whole",
        (),
        lambda settings: settings.threshold if settings.shares_boilerplate else None,
        usual_keys=lambda settings: 8,
        estimates=True,
    ),
    Entry(
        "containment",
        "containment.Containment",
        ("containment",),
        lambda settings: _unless_off(settings.containment),
        usual_keys=lambda settings: 90,
        version=2,
    ),
    Entry(
        "fuzzy",
        "fuzzy.Fuzzy",
        ("fuzzy",),
        lambda settings: _unless_off(settings.fuzzy),
        usual_keys=lambda settings: 32,
        strictness=Strictness.NOISY,
        version=2,
    ),
    Entry(
        "cosine",
        "embedding.measure_for",
        ("embedding",),  # `cosine` shows only in its keys, so that a new one embeds nothing
        lambda settings: settings.least_cosine if settings.embedding else None,
        usual_keys=_keys_of_a_vector,
        columns=lambda settings: tuple(filter(None, [settings.embedding_column])),
        imports=lambda settings: () if settings.embedding_column else (_MODEL_RUNTIME,),
        strictness=Strictness.FIGURES,
        version=3,
    ),
    Entry(
        MAIN_TEXT,
        "main_text.MainText",
        ("reposts",),
        lambda settings: settings.threshold if _finds_reposts(settings) else None,
        usual_keys=lambda settings: 2,
        estimates=True,
    ),
)


def with_model_pinned(changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """A model that these changes name is fetched, and noted with its checksum."""
    if isinstance(given := changes.get("embedding"), str):
        asked = Settings().changed({"embedding": given})
        if asked.embedding and not asked.embedding_column:
            from crawlsift.measures.semantic.models import pinned

            return {**changes, "embedding": pinned(asked.embedding)}
    return changes


def measures_on(settings: Settings) -> list[Entry]:
    return [entry for entry in MEASURES if entry.threshold(settings) is not None]


def further_measures(settings: Settings) -> list[Entry]:
    """Those that are on, other than Jaccard."""
    return [entry for entry in measures_on(settings) if entry.name != JACCARD]


def columns_compared(settings: Settings) -> list[str]:
    """With any, two rows of the same text can have different decisions."""
    entries = (e for e in MEASURES if e.name != COPY and e.threshold(settings) is not None)
    return [column for entry in entries for column in entry.columns(settings)]


def usual_keys(settings: Settings) -> int:
    return sum(entry.usual_keys(settings) for entry in measures_on(settings))


def thresholds(settings: Settings) -> dict[str, float]:
    """For each measure that `decisions` can name."""
    shown = (entry for entry in measures_on(settings) if entry.name not in SHOWN_AS)
    return {entry.name: entry.threshold(settings) or 0 for entry in shown}


def measure_of(settings: Settings) -> "Jaccard":
    from crawlsift.measures.jaccard import EstimatedJaccard, Jaccard

    return Jaccard(settings) if settings.verify == "exact" else EstimatedJaccard(settings)
