"""Check an export against its sources: each file is its shard less the rows not kept."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench.product import query

KEPT_ROWS = """
    SELECT crawl, file, list("row" ORDER BY "row") AS kept
    FROM decisions WHERE status = 'kept' GROUP BY ALL
"""


def export_errors(crawls: Path, lake: Path, out: Path) -> list[str]:
    kept = {Path(row["crawl"], row["file"]): row["kept"] for row in query(lake, KEPT_ROWS)}
    shards = {shard.relative_to(crawls) for shard in crawls.glob("*/*.parquet")}
    exported = {file.relative_to(out) for file in out.glob("*/**/*.parquet")}
    errors = [f"{name} is missing from the export" for name in shards - exported]
    errors += [f"{name} was exported but has no source" for name in exported - shards]
    for name in shards & exported:
        source, written = pq.read_table(crawls / name), pq.read_table(out / name)
        if not written.schema.equals(source.schema, check_metadata=True):
            errors.append(f"{name} was exported with another schema")
        elif not written.equals(source.take(pa.array(kept.get(name, []), pa.int64()))):
            errors.append(f"{name} was exported with other rows than those kept")
    return sorted(errors)
