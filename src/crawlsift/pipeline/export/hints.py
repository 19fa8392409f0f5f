"""What `datasets` cannot tell from the first of an export's files, and so reads in its card."""

from typing import Any

import pyarrow as pa

from crawlsift.formats.copying import UNPARSED, chosen
from crawlsift.formats.data_types import (
    is_list,
)
from crawlsift.formats.json_types import holds_json
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.rows import SourceFile
from crawlsift.formats.shard import naming_errors
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl, Published, Shard
from crawlsift.lake.results import Recipes
from crawlsift.pipeline.export.annotations import ANNOTATIONS
from crawlsift.pipeline.export.files import columns_of
from crawlsift.pipeline.export.naming import style_of, type_of
from crawlsift.pipeline.export.options import ExportOptions
from crawlsift.storage.opening import open_folder


def hints_of(
    lake: Lake, published: Published, options: ExportOptions, added: list[str]
) -> dict[str, dict[str, Any]]:
    """By format, the arguments of its loader, and perhaps its `features`."""
    hints: dict[str, dict[str, Any]] = {}
    shards: dict[str, list[Shard]] = {}
    for crawl in (entry.crawl for entry in published.crawls):
        reading = Recipes(published.settings, crawl.overrides).options
        for shard in (shard for shard in lake.shards(crawl) if shard.documents.rows):
            format = style_of(shard.path, reading, options).format
            shards.setdefault(format, []).append(shard)
            if format == "text" and reading.encoding:
                hints[format] = {"encoding": reading.encoding}
            if format in ("csv", "tsv") and format not in hints:
                hints[format] = _dialect(crawl, shard, reading) if options.mirrors else {}
                if reading.no_header:
                    names = _written(columns_of(lake, shard).source, options, added).names
                    hints[format]["column_names"] = names
    # The first file may name no witness, and the types of those columns would be taken from it.
    if added and options.rows != "kept":
        for format in shards.keys() & {"jsonl", "csv", "tsv"}:
            schemas = {columns_of(lake, shard).source.remove_metadata() for shard in shards[format]}
            is_unparsed = options.mirrors and any(s.documents.rejected for s in shards[format])
            more = [pa.field(UNPARSED, pa.string())] if is_unparsed and format == "jsonl" else []
            try:
                source = pa.unify_schemas(sorted(schemas, key=str), promote_options="permissive")
                features = list(map(_feature, [*_written(source, options, added), *more]))
            except (pa.ArrowException, TypeError):
                continue  # `datasets` has to guess
            hints.setdefault(format, {})["features"] = features
    return hints


def _dialect(crawl: Crawl, shard: Shard, reading: ReadOptions) -> dict[str, Any]:
    from crawlsift.formats.csv.writing import pandas_options

    source = open_folder(crawl.source)
    root = source if source.exists() else source.parent
    with naming_errors(root, shard.path):
        return pandas_options(SourceFile(root, shard.path, *type_of(shard.path, reading), reading))


def _written(source: pa.Schema, options: ExportOptions, added: list[str]) -> pa.Schema:
    places = chosen(source.names, options.columns) if options.columns else range(len(source))
    return pa.schema([*map(source.field, places), *map(pa.field, added, ANNOTATIONS.types)])


def _feature(field: pa.Field) -> dict[str, Any]:
    return {"name": field.name, **_type(field)}


def _type(field: pa.Field) -> dict[str, Any]:
    kind = field.type
    if pa.types.is_struct(kind):
        return {"struct": list(map(_feature, kind))}
    if is_list(kind):
        item = _type(kind.value_field)
        return {"list": item.get("dtype") or item.get("struct") or item}
    is_plain = pa.types.is_integer(kind) or kind in (pa.null(), pa.bool_(), pa.float64())
    if holds_json(field) or not (is_plain or kind in (pa.string(), pa.large_string())):
        raise TypeError(f"JSON spells {kind} in another way")
    return {"dtype": "float64" if kind == pa.float64() else str(kind)}
