"""Learning a record model, for the user's own file or for one `dedupe`."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from crawlsift import record_models
from crawlsift.errors import UsageError
from crawlsift.formats.columns import folded
from crawlsift.formats.records import fields_in
from crawlsift.lake.results import Recipes
from crawlsift.measures.record_frequencies import with_frequencies
from crawlsift.measures.record_sql import require_splink
from crawlsift.operations.frames import frame_of
from crawlsift.runner.context import Progress
from crawlsift.settings import Settings, with_preset
from crawlsift.storage.folder import Location
from crawlsift.storage.opening import open_folder
from crawlsift.tools.learn.sample import Sample, batches_in, sample_across, sample_of
from crawlsift.tools.learn.training import Learned, train


def learn(
    source: Any,
    *,
    fields: str | Sequence[str] = (),
    output: Location,
    model: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Learn, without labels, how to tell that two records are the same, and write a Splink model.

    `source` is a folder or a file, a list of them, or a table as for `dedupe`. Of `settings`,
    `seed` and `scope` count, and those on how to read. Give `output` to the setting `record_model`.
    With a `model` from Splink in place of `fields`, it only counts that one's term frequencies.
    """
    place = open_folder(output)
    if place.exists() or not place.name.lower().endswith(".json"):
        raise UsageError(f"The model is one file. Give a name like model.json, not {place.url}.")
    if place.as_file():
        try:
            record_models.name_for(place.url)
        except ValueError:
            raise UsageError(f"{place.url} exists, and is no model. Give another name.") from None
    changes = with_preset(None, settings)
    source = list(source) if isinstance(source, Iterator) else source
    if model and fields:
        raise UsageError("--field learns a model, and --model gives one. Leave one out.")
    if model:
        made = _counted(source, Settings().changed(changes | {"record_model": model}))
        summary = {"counted": record_models.adjusted_columns(made), "warnings": []}
    else:
        made, summary = _learned(source, fields, Settings().changed(changes), progress)
    place.parent.write(place.name, record_models.as_file(made))
    return {"model": place.url, **summary}


def with_record_model(
    source: Any,
    fields: str | Sequence[str] | None,
    changes: dict[str, Any],
    progress: Progress | None,
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The settings of a `dedupe` with `fields` or a `record_model`, and what was learned, if any.

    It has all its rows at once, and so counts a given model's frequencies as Splink would.
    """
    if fields and changes.get("record_model"):
        raise UsageError("--field learns a model, and record_model gives one. Leave one out.")
    settings = Settings().changed(changes)
    if fields:
        model, summary = _learned(source, fields, settings, progress)
        # The threshold leaves the verdict to the model.
        return {"threshold": 1.0} | changes | {"record_model": record_models.named(model)}, summary
    if record_models.lacks_frequencies(_model_of(settings)):
        return changes | {"record_model": record_models.named(_counted(source, settings))}, None
    return changes, None


def _model_of(settings: Settings) -> dict[str, Any]:
    return dict(json.loads(record_models.contents(settings.record_model)))


def _counted(source: Any, settings: Settings) -> dict[str, Any]:
    model = _model_of(settings)
    columns = record_models.adjusted_columns(model)
    batches = _batches(source, (*record_models.fields_in(model), *columns), settings)
    return with_frequencies(model, (fields_in(batch, columns) for batch in batches))


def _batches(source: Any, names: tuple[str, ...], settings: Settings) -> Iterable[pa.RecordBatch]:
    sources = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(each, str | os.PathLike) for each in sources):
        return batches_in(list(map(open_folder, sources)), names, Recipes(settings).options)
    frame = frame_of(source)
    wanted = {folded(each) for name in names for each in (name, name.partition(".")[0])}
    columns = [
        frame.column(at) if folded(name) in wanted else pa.nulls(len(frame))
        for at, name in enumerate(frame.names)
    ]
    return list(pa.table(columns, names=frame.names).to_batches(65_536))


def _learned(
    source: Any, fields: str | Sequence[str], settings: Settings, progress: Progress | None
) -> Learned:
    require_splink()
    given = [fields] if isinstance(fields, str) else fields
    names = tuple({folded(name): name.strip() for name in given}.values())
    if len(names) < 2:
        raise UsageError(
            "Name two fields or more, each with a --field of its own. For one column, use "
            "--preset records with --text-column."
        )

    def sampled(source: Any) -> Sample:
        return sample_of(_batches(source, names, settings), names, settings.seed)

    if settings.scope != "across":
        return train(sampled(source), settings.seed, progress)
    if not isinstance(source, list | tuple) or len(source) < 2:
        raise UsageError("scope = across links sources with each other. Give two or more.")
    return train(sample_across(list(map(sampled, source))), settings.seed, progress)
