"""What the tasks that ingest one crawl are told, and what they tell each other."""

from functools import cached_property
from typing import Any

from crawlsift.formats.composition import Composition
from crawlsift.formats.dataset import Dataset
from crawlsift.formats.listing import file_type
from crawlsift.formats.options import ReadOptions
from crawlsift.lake.records import (
    Blob,
    Crawl,
    Documents,
    Features,
    Keys,
    Made,
    Record,
    Signatures,
    StoredSettings,
    Takedown,
    Templates,
)
from crawlsift.lake.results import Recipes, Result
from crawlsift.lake.workspace import CrawlJob


class PlannedShard(Record):
    """A shard, with those of its results that the lake already has."""

    path: str
    size: int
    stamp: str
    must_read: bool
    """Whether the source may differ from `documents`."""
    must_erase: bool = False
    """Whether the files of `documents` hold rows that are to be forgotten."""
    must_move: bool = False
    """Whether it shares those files with a shard that has changed or gone."""
    segment: int = 0
    """The number of the first shard that it is to share its files with, which may be its own."""
    recipe: str = ""
    """The fingerprint that a new copy is to have, once a task has hashed the source."""
    composition: Composition | None = None
    documents: Documents | None = None
    templates: Templates | None = None
    signatures: Signatures | None = None
    features: Features | None = None
    keys: Keys | None = None

    is_finished: bool = False
    """Whether it has every result that the settings call for, so that no task need see it."""

    @property
    def is_copied(self) -> bool:
        return not (self.must_read or self.must_erase or self.must_move)

    def with_copy(self, documents: Documents) -> "PlannedShard":
        done = {"must_read": False, "must_erase": False, "must_move": False, "composition": None}
        return self.model_copy(update={"documents": documents} | done)

    def lacks(self, result: Result, recipes: Recipes, content: str | None) -> bool:
        held = getattr(self, result.name)
        if not (self.is_copied and self.documents and held):
            return True
        return bool(held.fingerprint != recipes.of_shard(result, self.documents, content))


class Skipped(Record):
    """A file that is passed over."""

    reason: str
    stamp: str | None = None
    """Set if its contents are to blame, so that it is not tried again until it changes."""
    reader: str | None = None


def skipped_in(crawl: Crawl) -> dict[str, Skipped]:
    return {
        path: Skipped(
            reason=reason, stamp=crawl.skipped_stamps.get(path), reader=crawl.skipped_by.get(path)
        )
        for path, reason in crawl.skipped.items()
    }


class IngestJob(CrawlJob):
    source: str
    root: str
    """The folder that the shards' paths start from."""
    overrides: dict[str, Any]
    settings: StoredSettings
    made: Made
    shards: list[PlannedShard]
    dataset: Dataset = Dataset()
    batches: list[list[int]]
    """The shards that need work, one list for each task."""
    line_ranges: int = 0
    """The ranges of hashes that lines are counted in: none unless boilerplate is to be found."""
    skipped: dict[str, Skipped]
    refreshes: str | None = None
    """The version that is signed again from the lake's copy; None if the source is read."""
    replace: bool = False
    keep_missing: bool = False
    revive: bool = True
    redo: bool = False
    takedown: Takedown | None = None
    unrestored: list[str] = []
    most_shares: dict[str, float] = {}
    """For `rejected` and `empty`, the share of such rows beyond which the crawl is refused."""

    @cached_property
    def recipes(self) -> Recipes:
        return Recipes(self.settings, self.overrides)

    @property
    def options(self) -> ReadOptions:
        return self.recipes.options

    @cached_property
    def formats(self) -> set[str]:
        """Of the files that may be read."""
        kinds = (file_type(s.path, self.options.format) for s in self.shards if s.must_read)
        return {kind.format for kind in kinds if kind}

    @property
    def unfinished_bytes(self) -> int:
        return sum(self.shards[number].size for batch in self.batches for number in batch)

    def label(self, batch: int) -> str:
        first, *more = self.batches[batch]
        return f"{self.name}/{self.shards[first].path}" + (f" +{len(more)}" if more else "")


class BatchResult(Record):
    shards: dict[int, PlannedShard]
    skipped: dict[int, Skipped]

    @classmethod
    def before(cls, job: IngestJob, batch: int) -> "BatchResult":
        return cls(shards={number: job.shards[number] for number in job.batches[batch]}, skipped={})

    @property
    def counts(self) -> dict[str, int]:
        copies = [shard.documents for shard in self.shards.values() if shard.documents]
        return {
            "shards": len(copies),
            "documents": sum(copy.rows for copy in copies),
            "rejected": sum(copy.rejected for copy in copies),
        }


class SketchPlan(Record):
    content: str
    """Of the rows. A batch that is signed again may read a file that it skipped before."""
    crawl: str
    tasks: int
    size: int
    schemes: list[str]
    has_rows: bool
    known: dict[str, Blob] | None
    """The lake's sketches of the same rows, with which there are no tasks."""


class Counted(Record):
    content: str
    """Of the whole crawl, which is known once every batch is normalized."""
