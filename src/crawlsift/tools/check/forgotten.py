"""Whether any copy in the lake, named by a manifest or not, holds a row that a rule covers."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.engine.run import Run
from crawlsift.formats.shard import Batch
from crawlsift.lake.coverage import Coverage
from crawlsift.lake.rules import Rule
from crawlsift.lake.sweeping import COPIES
from crawlsift.stages.ingest.erase import blanked
from crawlsift.stages.ingest.index import index_of


def unforgotten(run: Run, rules: list[Rule]) -> Iterator[tuple[str, str]]:
    """The path of each such file, and its problem. It goes by the rows, and trusts no index."""
    coverage, files = Coverage(rules), sorted(run.lake.folder.walk(COPIES.rstrip("/")))
    for done, file in enumerate(run.until_stopped(files)):
        run.progress("Checking takedowns", done, len(files))
        # A file that cannot be read is gone by now, or is a fault of another audit.
        with suppress(OSError, pa.ArrowException), run.lake.folder.arrow_file(file.path) as opened:
            stored = pq.ParquetFile(opened, pre_buffer=False)
            columns = [name for name in stored.schema_arrow.names if name != "file"]
            groups = (stored.read_row_group(n, columns) for n in range(stored.num_row_groups))
            if any(_holds_one(coverage, rows) for group in groups for rows in group.to_batches()):
                yield file.path, "It holds a row that a rule of `forget` covers."


def _holds_one(coverage: Coverage, rows: pa.RecordBatch) -> bool:
    reasons = pa.nulls(len(rows), pa.string())
    covered = coverage.covers(index_of(Batch(rows, rows["text"], rows["id"], rows["url"], reasons)))
    own = rows.filter(covered)
    return not own.equals(blanked(own, covered[covered]))
