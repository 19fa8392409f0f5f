"""Writing a file of sketches, from lakes or in one pass over sources."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from crawlsift.errors import BadFileError, CrawlsiftError, UsageError
from crawlsift.formats.allowance import Allowance
from crawlsift.formats.crawl import list_crawl, name_of
from crawlsift.formats.listing import file_type, given_type
from crawlsift.formats.shard import open_shard
from crawlsift.lake.lake import Lake, is_lake
from crawlsift.lake.results import Recipes
from crawlsift.minhash.signing import hashes_of_signed
from crawlsift.pipeline.ingest.sketching import urls_and_hosts
from crawlsift.pipeline.libraries import import_libraries
from crawlsift.runner.context import Context, Progress
from crawlsift.runner.progress import Activity
from crawlsift.settings import Settings, with_preset
from crawlsift.sketches import hashing
from crawlsift.sketches.estimate import estimate
from crawlsift.sketches.sketch import Hashes, Sketch
from crawlsift.storage.folder import FileInfo, Folder, Location, locations_in
from crawlsift.storage.opening import open_folder, with_base
from crawlsift.tools.overlap.sketch_files import (
    KEYS,
    Sketches,
    scheme_of,
    sketches_in,
    write_sketches,
)

_ROWS_AT_ONCE = 200_000


def sketch(
    *sources: Location | Iterable[Location],
    output: Location,
    base: Location | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write the sketches of each source, and of each crawl of each lake, to one Parquet file.

    `preset` and `settings` say how sources are read and normalized. A lake has its own.
    """
    started, out = time.perf_counter(), open_folder(output)
    chosen = Settings().changed(with_preset(preset, settings))
    given_type(chosen.format)
    places = list(map(open_folder, with_base(locations_in(*sources), base)))
    _require_room(out, places)
    ctx = Context(Lake(out), threads=threads, memory=memory, progress=progress)
    found, warnings = Sketches(), list[str]()
    for place in places:
        own = sketches_in(place) if is_lake(place) else None
        if twice := found.keys() & (own or [name_of(place)]):
            raise UsageError(f"Two crawls are called {min(twice)}. Sketch them into two files.")
        found |= {name_of(place): _of_source(ctx, place, chosen, warnings)} if own is None else own
    size = write_sketches(out, found)
    return {
        "out": out.url,
        "size": size,
        "crawls": [
            {"crawl": crawl}
            | {key: estimate(key, own).estimate if key in own else None for key in KEYS}
            for crawl, own in found.items()
        ],
        "warnings": warnings,
        "elapsed": round(time.perf_counter() - started, 3),
    }


def _require_room(out: Folder, places: Sequence[Folder]) -> None:
    if not places:
        raise UsageError("Give a source or a lake to sketch.")
    if out.exists() or any(place.holds(out) for place in places):
        raise UsageError(f"Give a file outside the sources and lakes, and not {out.url}.")
    if out.as_file():
        try:
            sketches_in(out, ())
        except CrawlsiftError:
            raise UsageError(
                f"{out.url} is a file of yours, and not of sketches. Give another."
            ) from None


def _of_source(
    ctx: Context, source: Folder, settings: Settings, warnings: list[str]
) -> dict[str, Sketch]:
    reading, size, none = Recipes(settings).options, settings.sketch_size, np.empty(0, np.uint64)
    root, listing = list_crawl(source, reading)
    schemes = {key: scheme_of(key, settings.text_options) for key in KEYS}
    empty = {key: Sketch.of(none, size, scheme) for key, scheme in schemes.items()}
    whole, adding, done = dict(empty), threading.Lock(), 0
    total = sum(file.size for file in listing.shards)
    label = Activity(f"Sketching {name_of(source)}", total, "bytes")

    def with_rows(
        sketches: dict[str, Sketch], texts: list[Hashes], urls: list[pa.Array]
    ) -> dict[str, Sketch]:
        hashes = {"text": hashing.of_numbers(np.concatenate([none, *texts]))}
        if (column := pa.chunked_array(urls, pa.string())).null_count < len(column):
            keys = urls_and_hosts(ctx, pa.table({"url": column}))
            hashes |= {key: hashing.of_strings(own) for key, own in keys.items()}
        new = {key: Sketch.of(own, size, schemes[key]) for key, own in hashes.items()}
        return sketches | {key: Sketch.merge([sketches[key], own]) for key, own in new.items()}

    def read(file: FileInfo) -> dict[str, Sketch]:
        allowance = Allowance(ctx.memory, ctx.checkpoint, False, ctx.memory_limit)
        sketches, texts, urls = empty, [], []
        with open_shard(
            root, file.path, reading, allowance, listing.compositions.get(file.path)
        ) as shard:
            for batch in ctx.until_stopped(shard.batches()):
                texts.append(hashes_of_signed(batch.text, settings.text_options))
                urls.append(batch.url)
                if sum(map(len, urls)) >= _ROWS_AT_ONCE:
                    sketches, texts, urls = with_rows(sketches, texts, urls), [], []
        return with_rows(sketches, texts, urls)

    def add(file: FileInfo) -> None:
        nonlocal whole, done
        try:
            own = read(file)
        except BadFileError as error:
            if reading.on_bad_file == "fail":
                raise
            own = empty
            warnings.extend(f"Skipped a file. {why}" for why in error.causes.values())
        with adding:
            whole, done = (
                {key: Sketch.merge([whole[key], own[key]]) for key in KEYS},
                done + file.size,
            )
            ctx.progress(label, done, total)

    formats = {
        kind.format for file in listing.shards if (kind := file_type(file.path, reading.format))
    }
    import_libraries(None, formats)
    ctx.in_parallel(add, sorted(listing.shards, key=lambda file: -file.size))
    return {key: own for key, own in whole.items() if key == "text" or len(own.bottom_k)}
