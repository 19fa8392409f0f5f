"""How the lake's copy of a shard and its index are written."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.engine.run import Run
from crawlsift.engine.writing import GroupedWriter, row_group_bytes
from crawlsift.formats.listing import file_type
from crawlsift.formats.rebatching import has_dictionary
from crawlsift.formats.shard import Shard
from crawlsift.lake.scratch import ScratchLake
from crawlsift.lake.stand_ins import InPlace, Spool, StandIn
from crawlsift.stages.ingest.index import INDEX
from crawlsift.stages.ingest.job import IngestJob, PlannedShard
from crawlsift.storage.opening import open_folder


def copy_writer(path: Path, schema: pa.Schema, codec: str = "zstd") -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path,
        schema,
        compression=codec,
        compression_level=1,
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )


def index_writer(path: Path) -> GroupedWriter:
    return GroupedWriter(path, INDEX, rows=4096)


@contextmanager
def copying(
    run: Run, job: IngestJob, planned: PlannedShard, shard: Shard, schema: pa.Schema, path: Path
) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """Gives what writes the copy's rows. A scratch lake keeps no more of them than it will read."""
    lake, group_bytes = run.lake, row_group_bytes(planned.size)
    if isinstance(lake, ScratchLake) and not lake.needs_copy:
        with lake.standing_in(_stand_in(run, lake, job, planned, shard, schema, path)) as stand_in:
            yield lambda stored: stand_in.write(stored.select(stand_in.schema.names))
        return

    def write(stored: pa.RecordBatch) -> None:
        groups = math.ceil(stored.nbytes / group_bytes) or 1
        writer.write_batch(stored, row_group_size=math.ceil(len(stored) / groups))
        spool(stored)

    is_read_again = job.settings.verify == "exact" or job.settings.ignores_boilerplate
    texts = pa.schema([schema.field("text")])
    with (
        copy_writer(path, schema, "lz4" if lake.is_scratch else "zstd") as writer,
        lake.at_hand.beside(path, texts, planned.size if is_read_again else 0) as spool,
    ):
        yield write


def _stand_in(
    run: Run,
    lake: ScratchLake,
    job: IngestJob,
    planned: PlannedShard,
    shard: Shard,
    schema: pa.Schema,
    path: Path,
) -> StandIn:
    """Decoding Parquet again costs several times what a spool does while that is in the system's
    cache. So the first sources, which later ones meet most, are spooled up to the run's memory."""
    root, column = open_folder(job.root), shard.read_from["text"]
    texts = pa.schema([schema.field("text")], schema.metadata)
    is_plain = file_type(planned.path, job.options.format) == ("parquet", None)
    if not (is_plain and column) or planned.makeup or root.is_remote:
        return Spool(path, texts)
    source = InPlace(path, texts, root, planned.path, planned.stamp, column)
    if lake.spooled_bytes + source.size > run.memory:
        return source if source.is_practical else Spool(path, texts)
    lake.spooled_bytes += source.size
    return Spool(path, texts if any(map(has_dictionary, shard.schema.types)) else schema)
