"""What the tasks of one trim job share, and which crawl is the next to be trimmed."""

import math
from itertools import accumulate

from crawlsift.errors import CrawlsiftError
from crawlsift.lake.records import (
    Crawl,
    Decision,
    KeyFile,
    R,
    Record,
    StoredSettings,
    Trim,
    TrimPart,
)
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.backlog import backlog_of
from crawlsift.pipeline.trim.places import KEY_SPACE, STORED_OFFSET_BITS
from crawlsift.runner.context import Context

ROUNDS = 4
"""Of following. They take a cut through seven other ranges."""
_PLACE_BITS = 63
_MOST_PARTITIONS = 512
_LEAST_BYTES_FOR_A_THREAD = 16_000_000
_MOST_FOOTERS = 200
_MEMORY_PER_UNIT = 60  # in a `Grouper`
_MOST_BATCH_SIZE = 2**29  # which numbers them in 32 bits
# Small batches touch less fresh memory, but the pieces that they send grow as their count squared.
_SMALL_BATCH_SIZE, _MOST_SMALL_BATCHES = 2**20, 64
# How little text a different unit may take. Slices are planned before any unit is counted.
_BYTES_PER_UNIT = {"lines": 16, "passages": 4}


class TrimJob(Record):
    """Find the cuts of one decided crawl."""

    settings: StoredSettings
    fingerprint: str
    crawl: Crawl
    decision: Decision
    earlier: list[Trim]
    """Of the crawls that it is compared with, in rank order."""
    starts: dict[str, int]
    """For those crawls and then this one, the first rank. Only the job ranks through the crawls."""
    offset_bits: int
    """Of a place. Past four billion rows in a lake, ranks take some of them."""
    partitions: int
    """Ranges of documents, and as many ranges of keys."""
    slices_each: int
    """A range of keys is matched in so many slices, each of which fits in memory."""
    batch_size: int

    @property
    def first_rank(self) -> int:
        return self.starts[self.crawl.name]

    @property
    def finds_repeats(self) -> bool:
        return self.settings.trim in _BYTES_PER_UNIT

    @property
    def tokens(self) -> int | None:
        """How many make a unit, unless a line does."""
        return self.settings.trim_min_tokens if self.settings.trim == "passages" else None

    @property
    def has_rounds(self) -> bool:
        """Whether a cut may lead to another task's."""
        return self.tokens is not None and self.partitions > 1

    @property
    def slices(self) -> int:
        return self.partitions * self.slices_each

    def require_room_for(self, offset: int) -> None:
        if offset >> self.offset_bits:
            raise CrawlsiftError(
                f"In a lake of this many rows, trim works on texts of up to "
                f"{2**self.offset_bits - 1:,} bytes. Lower max_document_bytes, or set scope=crawl."
            )

    def slices_of(self, partition: int) -> range:
        return range(partition * self.slices_each, (partition + 1) * self.slices_each)

    def keys_of(self, slice: int) -> range:
        return range(KEY_SPACE * slice // self.slices, KEY_SPACE * (slice + 1) // self.slices)

    def rows_of(self, partition: int) -> range:
        """Numbered through the crawl's shards. It is the partition's range of ranks, too."""
        rows = self.crawl.documents
        return range(rows * partition // self.partitions, rows * (partition + 1) // self.partitions)


class Hashed(Record):
    batches: int


class Matched(Record):
    units: KeyFile | None


class Stored(Record):
    part: TrimPart
    counts: dict[str, int]


def results_of(work: Workspace, job: TrimJob, name: str, kind: type[R]) -> list[R]:
    """What each partition of an earlier stage noted."""
    return work.each(lambda n: work.require(f"{name}-{n}", kind), range(job.partitions))


def batches_of(work: Workspace, job: TrimJob) -> list[str]:
    """The names of all the crawl's batches, in order."""
    hashed = enumerate(results_of(work, job, "hashed", Hashed))
    return [
        batch_name(partition, batch) for partition, own in hashed for batch in range(own.batches)
    ]


def batch_name(partition: int, batch: int) -> str:
    return f"{partition}.{batch}"


def next_untrimmed(ctx: Context) -> TrimJob | None:
    """None when all are trimmed, or when some have to be signed or decided first."""
    if ctx.lake.settings().trim == "none":
        return None
    now = backlog_of(ctx.lake)
    if now.unsigned or now.undecided or not now.untrimmed:
        return None
    settings, (name, fingerprint) = now.settings, next(iter(now.untrimmed.items()))
    at = [entry.crawl.name for entry in now.decided].index(name)
    entry, compared = now.decided[at], now.decided[:at] if settings.compares_crawls else []
    compared = [each for each in compared if each.crawl.name not in ctx.lake.references.sources]
    crawls = [each.crawl for each in (*compared, entry)]
    *starts, total = accumulate((crawl.documents for crawl in crawls), initial=0)
    size = _text_bytes(ctx, entry.crawl)
    for_threads = min(max(ctx.threads, ctx.parallel_tasks), size // _LEAST_BYTES_FOR_A_THREAD)
    share = math.ceil(entry.crawl.documents / ctx.partition_documents)
    partitions = min(max(share, for_threads, 1), _MOST_PARTITIONS, ctx.most_tasks)
    room = min(ctx.memory // (2 * ctx.threads * _MEMORY_PER_UNIT), _MOST_BATCH_SIZE)
    units = size / _BYTES_PER_UNIT.get(settings.trim, math.inf)
    room = min(room, max(_SMALL_BATCH_SIZE, math.ceil(units / _MOST_SMALL_BATCHES)))
    return TrimJob(
        settings=settings,
        fingerprint=fingerprint,
        crawl=entry.crawl,
        decision=entry.decision,
        earlier=[earlier.trim for earlier in compared if earlier.trim],
        starts={crawl.name: start for crawl, start in zip(crawls, starts, strict=True)},
        offset_bits=min(_PLACE_BITS - (total - 1).bit_length(), STORED_OFFSET_BITS),
        partitions=partitions,
        slices_each=math.ceil(units / partitions / room) or 1,
        batch_size=min(room, size + 1),
    )


def _text_bytes(ctx: Context, crawl: Crawl) -> int:
    """About as much as the crawl has, from the footers of its largest files."""
    from crawlsift.lake.columns import OURS

    copies = [shard.documents.file for shard in ctx.lake.shards(crawl)]
    shared = dict.fromkeys(copy.whole for copy in copies if copy.member)
    files = sorted([*shared, *(c for c in copies if not c.member)], key=lambda file: -file.size)
    size, sample = 0, files[:_MOST_FOOTERS]
    for file in ctx.until_stopped(sample):
        with ctx.lake.parquet(file) as stored:
            text, footer = OURS.index("text"), stored.metadata
        groups = map(footer.row_group, range(footer.num_row_groups))
        size += sum(group.column(text).total_uncompressed_size for group in groups)
    return size * sum(file.size for file in files) // max(sum(f.size for f in sample), 1)
