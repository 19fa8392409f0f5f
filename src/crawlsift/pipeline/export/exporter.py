"""What the stages of an export do for one output folder."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from crawlsift.errors import AccessError
from crawlsift.formats.registry import writer
from crawlsift.lake.records import blobs
from crawlsift.pipeline.export.annotations import Annotations
from crawlsift.pipeline.export.manifest import ExportedFile, ExportFolder, Written
from crawlsift.pipeline.export.placing import Placing
from crawlsift.pipeline.export.plan import ExportPlan, Partition, Sized, in_partitions
from crawlsift.pipeline.export.sources import Sources
from crawlsift.pipeline.export.targets import Target, targets_of
from crawlsift.pipeline.export.writing import Output, ShardWriter
from crawlsift.runner.context import Context
from crawlsift.storage.opening import open_folder

_BYTES_FOR_A_LOOK = 10_000
"""Looking whether a file is there takes about as long as exporting so much."""
_LEFT_ALONE = "{} is stale, but was changed since its export and is left alone."


class Finding(NamedTuple):
    shard: Sized
    files: dict[str, ExportedFile]
    counts: dict[str, int]
    is_due: bool


class Export:
    def __init__(self, ctx: Context, job: ExportPlan) -> None:
        self._ctx, self._job, self._crawls = ctx, job, job.crawls
        self._folder = open_folder(job.out)
        self._targets: dict[tuple[str, int], Target] = {}
        self._output, self._has_claimed = self._read_folder(), False

    def _read_folder(self) -> ExportFolder:
        job = self._job
        return ExportFolder(self._folder, job.ours, job.others, job.options.mirrors)

    def is_small(self, most_bytes: int) -> bool:
        """Whether the whole export would read no more than that."""
        if self._bytes_to_survey() > most_bytes:
            return False
        partitions = in_partitions(self.shards(), 1, 1)
        due = [target for partition in partitions for target in self._due(self.targets(partition))]
        copies = set(blobs([target.shard.documents.file for target in due]))
        return sum(copy.size for copy in copies) <= most_bytes

    def _bytes_to_survey(self) -> int:
        """A byte for each decision is more than its status takes."""
        return sum(
            entry.crawl.documents
            + entry.crawl.files * _BYTES_FOR_A_LOOK
            + sum(file.size for file in blobs(entry.trim and entry.trim.spans))
            for entry in self._crawls.values()
        )

    def shards(self) -> list[Sized]:
        return [
            Sized(name, number, shard.documents.rows)
            for name, entry in self._crawls.items()
            for number, shard in enumerate(self._ctx.lake.shards(entry.crawl))
        ]

    def targets(self, partition: Partition) -> list[Target]:
        """Those that this process has surveyed are not worked out again."""
        ctx, job = self._ctx, self._job
        wanted = [(name, number) for name, numbers in partition.items() for number in numbers]
        if not self._targets.keys() >= set(wanted):
            annotations = Annotations(ctx, job.published, partition) if job.added else None
            for name, numbers in partition.items():
                found = targets_of(ctx, job, self._crawls[name], numbers, annotations)
                self._targets |= {(name, target.number): target for target in found}
        return [self._targets[key] for key in wanted if key in self._targets]

    def survey(self, partition: Partition) -> list[Finding]:
        targets = self.targets(partition)
        due = self._due(targets)
        self._ctx.in_parallel(lambda target: self._output.require_ours(target.files), due)
        places = {(target.crawl, target.number) for target in due}
        return [
            Finding(
                Sized(target.crawl, target.number, target.shard.documents.rows),
                target.files,
                dict(target.counts),
                (target.crawl, target.number) in places,
            )
            for target in targets
        ]

    def _due(self, targets: list[Target]) -> list[Target]:
        return [t for t in targets if not all(map(self._output.has, t.files, t.files.values()))]

    def claim(self, findings: Sequence[Finding]) -> list[Sized]:
        """Gives the shards that are to be written."""
        due, self._has_claimed = [finding for finding in findings if finding.is_due], True
        self._output.begin(_files_of(findings), _files_of(due), self._job.notes.saved)
        return [finding.shard for finding in due]

    @staticmethod
    def write(due: "Mapping[Export, Sequence[Target]]") -> list[dict[str, Written]]:
        """For several folders, in one pass over the rows."""
        ctx, placings = next(iter(due))._ctx, []
        shards: dict[tuple[str, int, str], list[Output]] = {}
        with ExitStack() as stack:
            for export, targets in due.items():
                if not export._has_claimed:  # another process has, since this one looked
                    export._output = export._read_folder()
                export._output.require_claimed(_files_of(targets))
                placings.append(Placing(export._folder, stack, bool(export._job.options.mirrors)))
                for target in targets:
                    key = target.crawl, target.number, target.style.format
                    shards.setdefault(key, []).append(Output(target, placings[-1]))
            _write_shards(ctx, list(shards.values()))
            for placing in placings:
                placing.release()
        return [placing.written for placing in placings]

    def finish(self, findings: Sequence[Finding], written: dict[str, Written]) -> dict[str, Any]:
        job, wanted, counts = self._job, _files_of(findings), self._counts(findings)
        deleted, left, of_card = self._output.finish(wanted, written, counts, job.notes)
        warnings = job.warnings + of_card + [_LEFT_ALONE.format(path) for path in left]
        try:
            if job.follows_takedown:
                self._output.delete_old_versions(wanted)
        except AccessError as error:
            warnings.append(f"Forgotten text may remain. {error} Or delete them yourself.")
        return {
            "out": self._folder.url,
            "crawls": list(counts.values()),
            "written": len(written),
            "unchanged": len(wanted) - len(written),
            "deleted": deleted,
            "left_alone": left,
            "size": self._output.size_of(wanted),
            "warnings": warnings,
        }

    def _counts(self, findings: Iterable[Finding]) -> dict[str, dict[str, Any]]:
        counts = {name: Counter(excluded=0, exported=0) for name in self._crawls}
        for finding in findings:
            counts[finding.shard.crawl].update(finding.counts)
        return {
            name: {
                "crawl": name,
                "documents": entry.crawl.documents,
                **entry.decision.counts,
                **entry.decision.sizes,
                **counts[name],
            }
            for name, entry in self._crawls.items()
        }


def _files_of(shards: Iterable[Finding | Target]) -> dict[str, ExportedFile]:
    return {path: file for shard in shards for path, file in shard.files.items()}


def _write_shards(ctx: Context, shards: list[list[Output]]) -> None:
    total = sum(output.target.counts["exported"] for outputs in shards for output in outputs)
    targets = (output.target for outputs in shards for output in outputs)
    for format in {target.style.format for target in targets} - {"text"}:
        writer(format)  # which imports it, as two threads must not do at once
    sources, counting, done = Sources(ctx), threading.Lock(), 0

    def advance(rows: int) -> None:
        nonlocal done
        with counting:
            done += rows
            ctx.progress("Exporting", done, total)

    def write(outputs: list[Output]) -> None:
        with sources.unchanged(outputs[0].target) as source:
            ShardWriter(ctx, outputs, source, advance).write()

    # The largest go first. Small ones stay in order, since they share their decisions' row groups.
    ctx.in_parallel(write, sorted(shards, key=lambda each: -(each[0].target.shard.size >> 20)))
