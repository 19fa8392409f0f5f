"""Sketches away from their lake: a Parquet file with a row for each crawl and key."""

from dataclasses import replace
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq
from datasketches import hll_sketch

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.lake.lake import Lake, is_lake
from crawlsift.lake.results import RESULTS, Recipes
from crawlsift.lake.sketches import read_sketch
from crawlsift.sketches.sketch import SCHEMA, Sketch
from crawlsift.storage.folder import Folder
from crawlsift.text.options import TextOptions

KEYS = ("text", "url", "host")
"""Clusters mean nothing outside their lake."""
_FILE = pa.schema(
    [("crawl", pa.string()), ("key", pa.string()), *SCHEMA], {"crawlsift_sketches": "1"}
)
_FILE = _FILE.remove(_FILE.get_field_index("origins"))

Sketches: TypeAlias = dict[str, dict[str, Sketch]]
"""By crawl and key."""


def scheme_of(key: str, options: TextOptions) -> str:
    """Equal wherever the same keys get the same hashes. A plug-in only cuts the normalized text."""
    return (
        f"analyzer {'standard' if options.uses_plugin else options.analyzer}"
        if key == "text"
        else key
    )


def sketches_in(place: Folder, keys: tuple[str, ...] = KEYS) -> Sketches:
    return _of_lake(Lake.open(place.url), keys) if is_lake(place) else _of_file(place, keys)


def _of_lake(lake: Lake, keys: tuple[str, ...]) -> Sketches:
    published, step = lake.state().published, RESULTS["signatures"].step
    signed, found = Recipes(published.settings).made[step], Sketches()
    for crawl in (entry.crawl for entry in published.crawls):
        if "text" in keys and crawl.made[step] != signed:
            raise UsageError(
                f"{lake.folder.url} is out of date. Run `crawlsift ingest` on it first."
            )
        found[crawl.name] = {
            key: replace(
                read_sketch(lake, file), scheme=scheme_of(key, published.settings.text_options)
            )
            for key in keys
            if (file := crawl.sketches.get(key))
        }
    return found


def _of_file(place: Folder, keys: tuple[str, ...]) -> Sketches:
    if not place.as_file():
        raise CrawlsiftError(f"There is no lake and no file of sketches at {place.url}.")
    found = Sketches()
    try:
        with place.parent.arrow_file(place.name) as raw:
            file = pq.ParquetFile(raw, page_checksum_verification=True)
            if not set(file.schema_arrow.names) >= set(_FILE.names):
                raise ValueError("it has other columns")
            for row in file.iter_batches(1, columns=_FILE.names, use_threads=False):
                row = row.cast(_FILE)
                own = found.setdefault(row["crawl"][0].as_py() or "", {})
                if (key := row["key"][0].as_py()) in keys:
                    own[key] = _checked(row)
    except (OSError, ValueError, TypeError, RuntimeError, pa.ArrowException) as error:
        raise CrawlsiftError(
            f"{place.url} is not a file of sketches: {str(error).rstrip('.')}. "
            "`crawlsift sketch` makes one."
        ) from None
    return found


def _checked(row: pa.RecordBatch) -> Sketch:
    if any(row[name].null_count for name in ("size", "scheme", "bottom_k", "hll")):
        raise ValueError("a value is null")
    origins = pa.array([[]], SCHEMA.field("origins").type)
    sketch = Sketch.from_arrow(pa.table(row).append_column("origins", origins))
    held = len(sketch.bottom_k)
    is_whole = sketch.complete or (held == sketch.size and (sketch.count or held + 1) > held)
    if not (is_whole and sketch.size > 0 and (sketch.bottom_k[1:] > sketch.bottom_k[:-1]).all()):
        raise ValueError("a list of hashes is cut or out of order")
    hll_sketch.deserialize(sketch.hll)
    return sketch


def write_sketches(place: Folder, sketches: Sketches) -> int:
    """Gives the file's size."""
    with place.parent.staging() as staged:
        options = {"use_dictionary": False, "write_page_checksum": True, "compression": "zstd"}
        with pq.ParquetWriter(staged, _FILE, **options) as writer:
            for crawl, own in sketches.items():
                for key, sketch in own.items():
                    row = sketch.to_arrow().drop_columns("origins").columns
                    writer.write_table(pa.table([[crawl], [key], *row], schema=_FILE))
        size = staged.stat().st_size
        place.parent.put(staged, place.name)
    return size
