"""Normalize the tiny shards of a crawl that has many: a batch copies them together, into packs.

They get no receipts, since doing them again takes little longer than writing those. Whatever is
unusual about a shard, a fault included, leaves it to be copied alone as any other is.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from crawlsift.engine.run import Run
from crawlsift.errors import CrawlError
from crawlsift.formats.allowance import Allowance
from crawlsift.formats.bundles import is_bundle
from crawlsift.formats.listing import reader_of
from crawlsift.formats.makeup import digest_of, stamp_now
from crawlsift.formats.rows import Chunk
from crawlsift.formats.shard import Batch, Shard, open_shard
from crawlsift.lake.columns import StoredColumns, encode_schema
from crawlsift.lake.coverage import coverage_of
from crawlsift.lake.packs import store_pack
from crawlsift.lake.records import Compared, Documents, fingerprint
from crawlsift.stages.ingest.erase import erase_packs, without_forgotten
from crawlsift.stages.ingest.index import digests_of_each, index_of
from crawlsift.stages.ingest.job import IngestJob, PlannedShard
from crawlsift.stages.ingest.unused_keys import is_json
from crawlsift.storage.opening import open_folder

MANY_SHARDS = 64
PACK_ROWS = 8_192
_PACK_BYTES = 8_000_000
_TINY_SOURCE_BYTES = 100_000
_TINY_ROWS, _TINY_BYTES = 256, 400_000


class _Read(NamedTuple):
    number: int
    planned: PlannedShard
    recipe: str
    chunk: Chunk


class _Pack:
    """Shards that have the same columns."""

    def __init__(self, shard: Shard) -> None:
        self.first = shard
        self.members: list[_Read] = []
        # The shards of one file would have to share one dictionary, and exports would show it.
        self.is_possible = not any("dictionary" in str(field.type) for field in shard.schema)


def copy_tiny_shards(run: Run, job: IngestJob, numbers: list[int]) -> dict[int, PlannedShard]:
    """Those of the shards that it has copied: from their sources, or to erase rows of a pack."""
    return erase_packs(run, job, numbers) | _read_into_packs(run, job, numbers)


def _read_into_packs(run: Run, job: IngestJob, numbers: list[int]) -> dict[int, PlannedShard]:
    tiny = [number for number in numbers if _is_to_be_packed(job.shards[number])]
    # By the whole crawl, so that the size of a batch makes no difference.
    if not tiny or sum(shard.size <= _TINY_SOURCE_BYTES for shard in job.shards) < MANY_SHARDS:
        return {}
    packer = _Packer(run, job)
    for number in run.until_stopped(tiny):
        with suppress(CrawlError, OSError):
            packer.read(number)
        if packer.is_full:
            packer.store()
    packer.store()
    return packer.copied


def _is_to_be_packed(shard: PlannedShard) -> bool:
    has_own_file = shard.documents is not None and shard.documents.file.member is None
    is_tiny = shard.size <= _TINY_SOURCE_BYTES and not is_bundle(shard.path)
    return shard.must_read and is_tiny and not has_own_file


class _Packer:
    def __init__(self, run: Run, job: IngestJob) -> None:
        self.copied: dict[int, PlannedShard] = {}
        self._run, self._job, self._root = run, job, open_folder(job.root)
        self._packs: dict[object, _Pack] = {}
        self._rows = self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._rows >= PACK_ROWS or self._bytes >= _PACK_BYTES

    def read(self, number: int) -> None:
        job, root, planned = self._job, self._root, self._job.shards[number]
        path, makeup = planned.path, planned.makeup
        recipe = job.recipes.of_documents(path, digest_of(root, path, makeup))
        if planned.documents and planned.documents.fingerprint == recipe:
            return
        allowance = Allowance(self._run.memory, self._run.checkpoint)
        with open_shard(root, path, job.options, allowance, makeup) as shard:
            chunk = shard.only_chunk(_TINY_ROWS, _TINY_BYTES)
        if chunk and job.takedown and is_json(path, job.options):
            index = index_of(shard.batch_of([chunk]))
            if coverage_of(self._run.lake, job.takedown).covers(index).any():
                return  # its schema may lose keys
        key = shard.schema.serialize().to_pybytes(), shard.columns
        pack = self._packs.get(key) or self._packs.setdefault(key, _Pack(shard))
        if chunk and pack.is_possible and stamp_now(root, path, makeup) in (None, planned.stamp):
            pack.members.append(_Read(number, planned, recipe, chunk))
            self._rows += len(chunk.source)
            self._bytes += chunk.source.get_total_buffer_size()

    def store(self) -> None:
        for pack in filter(lambda pack: pack.members, self._packs.values()):
            try:
                batch = pack.first.batch_of([member.chunk for member in pack.members])
            except CrawlError:
                continue
            self._store(pack, batch)
        self._packs, self._rows, self._bytes = {}, 0, 0

    def _store(self, pack: _Pack, batch: Batch) -> None:
        lake, members = self._run.lake, pack.members
        columns = StoredColumns.choose(pack.first.schema, pack.first.read_from)
        schema, others = columns.schema, encode_schema(columns.others)
        sizes = [len(member.chunk.source) for member in members]
        arrays = columns.to_stored(batch.source, [batch.id, batch.url, batch.text])
        stored = pa.RecordBatch.from_arrays(arrays, schema=schema)
        stored, index, gone = without_forgotten(self._run, self._job, stored, index_of(batch))
        paths = [member.planned.path for member in members]
        digests = digests_of_each(index, sizes)
        contents = [fingerprint("rows", *each) for each in zip(paths, digests, strict=True)]
        kind = encode_schema(schema)
        checksums = [
            xxhash.xxh3_128_hexdigest(f"{kind}{own}".encode() + member.chunk.source.serialize())
            for member, own in zip(members, contents, strict=True)
        ]
        files = store_pack(lake, "documents", pa.table(stored), sizes, checksums)
        indexes = store_pack(lake, "index", pa.table(index), sizes)
        is_rejected = index["reason"].is_valid().to_numpy(zero_copy_only=False)
        rejected, forgotten, contexts = (
            np.add.reduceat(flags, np.cumsum(sizes) - sizes, dtype=int).tolist()
            for flags in (is_rejected, gone, np.asarray(index["context"].is_valid()))
        )
        for at, member in enumerate(members):
            documents = Documents(
                fingerprint=member.recipe,
                content=contents[at],
                reader=reader_of(paths[at], self._job.options) or "",
                file=files[at],
                index=indexes[at],
                rows=sizes[at],
                rejected=rejected[at],
                forgotten=forgotten[at],
                columns=others,
                compared=Compared.of(pack.first.columns),
                contexts=contexts[at] > 0,
            )
            self.copied[member.number] = member.planned.with_copy(documents)
