"""Learning a record model, for the user's own file or for one `dedupe`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from crawlsift import record_models
from crawlsift.errors import UsageError
from crawlsift.formats.columns import folded
from crawlsift.lake.results import Recipes
from crawlsift.measures.record_sql import require_splink
from crawlsift.operations.frames import frame_of
from crawlsift.settings import Settings, with_preset
from crawlsift.storage.folder import Location
from crawlsift.storage.opening import open_folder
from crawlsift.tools.learn.sample import batches_in, sample_of
from crawlsift.tools.learn.training import Learned, train


def learn(
    source: Any,
    *,
    fields: str | Sequence[str],
    output: Location,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Learn, without labels, how to tell that two records are the same, and write a Splink model.

    `source` is a folder or a file, a list of them, or a table as for `dedupe`. Of `settings`,
    `seed` counts, and those on how to read. Give `output` to the setting `record_model`.
    """
    place = open_folder(output)
    if place.exists() or not place.name.lower().endswith(".json"):
        raise UsageError(f"The model is one file. Give a name like model.json, not {place.url}.")
    if place.as_file():
        try:
            record_models.name_for(place.url)
        except ValueError:
            raise UsageError(f"{place.url} exists, and is no model. Give another name.") from None
    model, summary = _learned(source, fields, Settings().changed(with_preset(None, settings)))
    place.parent.write(place.name, record_models.as_file(model))
    return {"model": place.url, **summary}


def with_learned_model(
    source: Any, fields: str | Sequence[str], changes: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of `dedupe --field`, which leave the verdict to the model; and its summary."""
    if changes.get("record_model"):
        raise UsageError("--field learns a model, and record_model gives one. Leave one out.")
    model, summary = _learned(source, fields, Settings().changed(changes))
    return {"threshold": 1.0} | changes | {"record_model": record_models.named(model)}, summary


def _learned(source: Any, fields: str | Sequence[str], settings: Settings) -> Learned:
    require_splink()
    given = [fields] if isinstance(fields, str) else fields
    names = tuple({folded(name): name.strip() for name in given}.values())
    if len(names) < 2:
        raise UsageError(
            "Name two fields or more, each with a --field of its own. For one column, use "
            "--preset records with --text-column."
        )
    sources = list(source) if isinstance(source, list | tuple | Iterator) else [source]
    if all(isinstance(each, str | os.PathLike) for each in sources):
        batches = batches_in(list(map(open_folder, sources)), names, Recipes(settings).options)
    else:
        frame, wanted = frame_of(source), set(map(folded, names))
        columns = [
            frame.column(at) if folded(name) in wanted else pa.nulls(len(frame))
            for at, name in enumerate(frame.names)
        ]
        batches = pa.table(columns, names=frame.names).to_batches(65_536)
    return train(sample_of(batches, names, settings.seed), settings.seed)
