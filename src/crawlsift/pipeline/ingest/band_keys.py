"""A segment's stored LSH keys, by which `carry` finds the documents that a change can affect."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.lake.contexts import contexts_of, has_content
from crawlsift.lake.groups import groups_in
from crawlsift.lake.records import Keys
from crawlsift.lake.rows import array_of
from crawlsift.minhash.matrix import as_matrix
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.pipeline.ingest.segment import Segment, SegmentRows
from crawlsift.runner.context import Context

_KEYS = pa.schema([pa.field("key", pa.int64(), False), pa.field("row", pa.int64(), False)])


def store_keys(
    ctx: Context, job: IngestJob, segment: Segment, fingerprints: list[str]
) -> list[Keys]:
    written = SegmentRows(segment, _KEYS)
    with ctx.lake.folder.staging() as path:
        with pq.ParquetWriter(
            path,
            written.schema,
            compression=dict.fromkeys(written.schema.names, "zstd") | {"key": "none"},
            use_dictionary=False,
            column_encoding={"row": "DELTA_BINARY_PACKED"},
            write_statistics=False,
        ) as writer:
            # Only a later run reads them.
            for keys, rows in () if ctx.lake.is_scratch else _keys(ctx, job, segment):
                own = rows
                if segment.is_shared:  # each shard's lie together, and number its own rows
                    order = np.argsort(rows, kind="stable")
                    keys, rows = keys[order], rows[order]
                    own = rows - segment.starts[segment.shard_of(rows)]
                batch = pa.record_batch([keys, own], schema=_KEYS)
                writer.write_batch(written.labelled(batch, rows), row_group_size=65_536)
        files = written.blobs(ctx.lake.store(path, "keys"))
    return [Keys(fingerprint=f, file=file) for f, file in zip(fingerprints, files, strict=True)]


def _keys(ctx: Context, job: IngestJob, segment: Segment) -> Iterator[tuple[Numbers, Numbers]]:
    """Of some rows at a time: their keys, and whose each is."""
    from crawlsift.measures.measures import Measures

    measures, lake, shards = Measures(job.settings), ctx.lake, segment.shards.values()
    signatures = segment.reader(lake, [s.signatures.file for s in shards if s.signatures])
    noted = [shard.features.file for shard in shards if shard.features]
    features = segment.reader(lake, noted) if noted else None
    copies = [(shard.path, copy) for shard, copy in zip(shards, segment.copies, strict=True)]
    for piece in signatures.pieces(np.arange(segment.starts[-1]), ["signature", "shingles"]):
        table, rows = piece.read(), np.arange(piece.start, piece.stop)
        contexts = contexts_of(lake, segment.copies, rows)
        groups = groups_in(lake, copies, job.settings.group_by, rows)
        signed = np.flatnonzero(has_content(table["shingles"].to_numpy(), contexts))
        bands = measures.band_keys(as_matrix(array_of(table, "signature")), contexts ^ groups)[
            :, signed
        ]
        rows, contexts, groups = rows[signed], contexts[signed], groups[signed]
        keys, owners = [bands.ravel()], [np.tile(rows, len(bands))]
        for start, stop, read in features.pieces(rows, list(measures.further)) if features else ():
            further, of_rows, _ = measures.further_keys(
                read(), contexts[start:stop], groups[start:stop]
            )
            keys.append(further)
            owners.append(rows[start + of_rows])
        yield np.concatenate(keys).view(np.int64), np.concatenate(owners)
