"""The steps of an export. The command takes them in one process, and the DAG as tasks.

    survey[]   what each shard's file is to hold, and whether the folder has that already
    claim      notes in the folder which files are about to be written
    write[]    writes them
    finish     deletes stale files, and writes the manifest

No file is touched until every survey has found nothing of the user's in its way.
"""

import math
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from crawlsift.engine.run import Run
from crawlsift.errors import AccessError
from crawlsift.formats.registry import writer
from crawlsift.lake.records import blobs
from crawlsift.storage.opening import open_folder
from crawlsift.tools.export.annotations import Annotations
from crawlsift.tools.export.job import ExportJob, Share, Sized, in_shares
from crawlsift.tools.export.manifest import ExportedFile, ExportFolder, Written
from crawlsift.tools.export.placing import Placing
from crawlsift.tools.export.sources import Sources
from crawlsift.tools.export.targets import Target, targets_of
from crawlsift.tools.export.writing import Output, ShardWriter

_BYTES_FOR_A_LOOK = 10_000
"""Looking whether a file is there takes about as long as exporting so much."""
_LEFT_ALONE = "{} is stale, but was changed since its export and is left alone."


class Finding(NamedTuple):
    shard: Sized
    files: dict[str, ExportedFile]
    counts: dict[str, int]
    is_due: bool


class Export:
    def __init__(self, run: Run, job: ExportJob) -> None:
        self._run, self._job, self._crawls = run, job, job.crawls
        self._folder = open_folder(job.out)
        self._output = ExportFolder(self._folder, job.ours, job.others, job.options.mirrors)

    def in_one_go(self, most_bytes: float = math.inf) -> dict[str, Any] | None:
        """All the steps; or none, and None, if they would read more than `most_bytes`."""
        if self._bytes_to_survey() > most_bytes:
            return None
        targets = self._all_targets()
        due = self._due(targets)
        copies = set(blobs([target.shard.documents.file for target in due]))
        if sum(copy.size for copy in copies) > most_bytes:
            return None
        findings = self._findings(targets, due)
        self.claim(findings)
        return self.finish(findings, self.write(due))

    @staticmethod
    def together(exports: Sequence["Export"]) -> list[dict[str, Any]]:
        """All the steps of several exports of one state, in one pass over the rows."""
        targets = [export._all_targets() for export in exports]
        due = {export: export._due(own) for export, own in zip(exports, targets, strict=True)}
        findings = [e._findings(own, due[e]) for e, own in zip(exports, targets, strict=True)]
        for export, found in zip(exports, findings, strict=True):
            export.claim(found)
        return list(map(Export.finish, exports, findings, Export._write(due)))

    def _all_targets(self) -> list[Target]:
        # One share, since each that has part of a crawl works out the paths of all its files.
        return [t for share in in_shares(self._shards(), 1 << 62) for t in self.targets(share)]

    def _bytes_to_survey(self) -> int:
        """A byte for each decision is more than its status takes."""
        return sum(
            entry.crawl.documents
            + entry.crawl.files * _BYTES_FOR_A_LOOK
            + sum(file.size for file in blobs(entry.trim and entry.trim.spans))
            for entry in self._crawls.values()
        )

    def _shards(self) -> list[Sized]:
        return [
            Sized(name, number, shard.documents.rows)
            for name, entry in self._crawls.items()
            for number, shard in enumerate(self._run.lake.shards(entry.crawl))
        ]

    def shares(self) -> list[Share]:
        """To be surveyed."""
        return in_shares(self._shards(), self._run.partition_documents)

    def targets(self, share: Share) -> list[Target]:
        run, job = self._run, self._job
        annotations = Annotations(run, job.published, share) if job.added else None
        return [
            target
            for name, numbers in share.items()
            for target in targets_of(run, job, self._crawls[name], numbers, annotations)
        ]

    def survey(self, share: Share) -> list[Finding]:
        targets = self.targets(share)
        return self._findings(targets, self._due(targets))

    def _due(self, targets: list[Target]) -> list[Target]:
        return [t for t in targets if not all(map(self._output.has, t.files, t.files.values()))]

    def _findings(self, targets: list[Target], due: list[Target]) -> list[Finding]:
        self._run.side_by_side(lambda target: self._output.require_ours(target.files), due)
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

    def claim(self, findings: Sequence[Finding]) -> list[Share]:
        """Gives the shares that are to be written."""
        due = [finding for finding in findings if finding.is_due]
        self._output.begin(_files_of(findings), _files_of(due), self._job.notes.saved)
        return in_shares([finding.shard for finding in due], self._run.partition_documents)

    def write(self, targets: Sequence[Target]) -> dict[str, Written]:
        return self._write({self: targets})[0]

    @staticmethod
    def _write(due: "Mapping[Export, Sequence[Target]]") -> list[dict[str, Written]]:
        run, placings = next(iter(due))._run, []
        shards: dict[tuple[str, int, str], list[Output]] = {}
        with ExitStack() as stack:
            for export, targets in due.items():
                export._output.require_claimed(_files_of(targets))
                placings.append(Placing(export._folder, stack, bool(export._job.options.mirrors)))
                for target in targets:
                    key = target.crawl, target.number, target.style.format
                    shards.setdefault(key, []).append(Output(target, placings[-1]))
            _write_shards(run, list(shards.values()))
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


def _write_shards(run: Run, shards: list[list[Output]]) -> None:
    total = sum(output.target.counts["exported"] for outputs in shards for output in outputs)
    targets = (output.target for outputs in shards for output in outputs)
    for format in {target.style.format for target in targets} - {"text"}:
        writer(format)  # which imports it, as two threads must not do at once
    sources, counting, done = Sources(run), threading.Lock(), 0

    def advance(rows: int) -> None:
        nonlocal done
        with counting:
            done += rows
            run.progress("Exporting", done, total)

    def write(outputs: list[Output]) -> None:
        with sources.unchanged(outputs[0].target) as source:
            ShardWriter(run, outputs, source, advance).write()

    # The largest go first. Small ones stay in order, since they share their decisions' row groups.
    run.side_by_side(write, sorted(shards, key=lambda each: -(each[0].target.shard.size >> 20)))
