"""An export whose steps run in separate processes, and meet through a job's files in the lake."""

from typing import Any

from crawlsift.engine.run import Run
from crawlsift.lake.records import R, Record
from crawlsift.lake.workspace import Workspace
from crawlsift.tools.export.job import ExportJob, Share
from crawlsift.tools.export.manifest import Written
from crawlsift.tools.export.stages import Export, Finding


class _Shares(Record):
    shares: list[Share]


class _Surveyed(Record):
    findings: list[Finding]


class _Wrote(Record):
    files: dict[str, Written]


class SpreadExport:
    def __init__(self, run: Run, work: Workspace) -> None:
        self._run, self._work, self._job = run, work, work.job(ExportJob)
        self._export = Export(run, self._job)

    @staticmethod
    def start(run: Run, job: ExportJob) -> tuple[Workspace, int]:
        """Gives the number of shares to survey, which is at least one."""
        shares = Export(run, job).shares() or [{}]
        work = Workspace.start(run.lake, job)
        work.save("to-survey", _Shares(shares=shares))
        return work, len(shares)

    def survey(self, partition: int) -> None:
        findings = self._export.survey(self._shares("to-survey")[partition])
        self._work.save(f"surveyed-{partition}", _Surveyed(findings=findings))

    def claim(self) -> int | None:
        """Gives the number of shares to write; or None, and ends the job, if its state is old."""
        if self._run.lake.state().published.fingerprint != self._job.published.fingerprint:
            self._work.discard()
            return None
        shares = self._export.claim(self._findings())
        self._work.save("to-write", _Shares(shares=shares))
        return len(shares)

    def write(self, partition: int) -> int:
        files = self._export.write(self._export.targets(self._shares("to-write")[partition]))
        self._work.save(f"wrote-{partition}", _Wrote(files=files))
        return len(files)

    def finish(self) -> dict[str, Any]:
        """Ends the job."""
        parts = self._results("to-write", "wrote", _Wrote)
        written = {path: contents for part in parts for path, contents in part.files.items()}
        result = self._export.finish(self._findings(), written)
        self._work.discard()
        return result

    def _findings(self) -> list[Finding]:
        parts = self._results("to-survey", "surveyed", _Surveyed)
        return [finding for part in parts for finding in part.findings]

    def _shares(self, name: str) -> list[Share]:
        return self._work.require(name, _Shares).shares

    def _results(self, shares: str, name: str, kind: type[R]) -> list[R]:
        partitions = range(len(self._shares(shares)))
        return self._work.each(lambda n: self._work.require(f"{name}-{n}", kind), partitions)
