"""Where a published state keeps its sketches, and the tables that are worked out from them."""

from typing import TYPE_CHECKING

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Published

if TYPE_CHECKING:
    import pyarrow as pa

    from crawlsift.sketches.sketch import Sketch

KEYS = ("text", "url", "host", "cluster")


def sketch_files(published: Published, key: str) -> dict[str, Blob]:
    """By name, whatever the ranking, for the crawls that have this key."""
    clusters = published.summaries.cluster_sketches
    files = {
        crawl.name: clusters.get(crawl.name) if key == "cluster" else crawl.sketches.get(key)
        for crawl in (entry.crawl for entry in published.crawls)
    }
    return {name: file for name in sorted(files) if (file := files[name])}


def read_sketch(lake: Lake, file: Blob) -> "Sketch":
    from crawlsift.sketches.sketch import Sketch

    return Sketch.from_arrow(read_table(lake, file))


def read_table(lake: Lake, file: Blob) -> "pa.Table":
    """For small files, which it takes in one request."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(lake.read(file)), pre_buffer=False).read(
        use_threads=False
    )


def store_table(lake: Lake, table: "pa.Table", kind: str) -> Blob:
    import pyarrow.parquet as pq

    with lake.folder.staging() as staged:
        pq.write_table(
            table, staged, use_dictionary=False, write_statistics=False, write_page_checksum=True
        )
        return lake.store(staged, kind)
