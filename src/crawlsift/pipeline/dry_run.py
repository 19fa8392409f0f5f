"""A dry run: what an ingest would sign and decide. It hashes changed sources and writes nothing."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Crawl, Documents, Signatures, State
from crawlsift.lake.results import RESULTS, of_columns, of_content, of_evaluation
from crawlsift.pipeline.backlog import backlog_of, publishable
from crawlsift.pipeline.ingest.batching import Batching
from crawlsift.pipeline.ingest.job import IngestJob, PlannedShard
from crawlsift.pipeline.ingest.plan import Request, plan
from crawlsift.settings import Settings
from crawlsift.storage.opening import open_folder


def plan_dry_run(
    lake: Lake, state: State, requests: Sequence[Request], settings: Settings
) -> dict[str, Any]:
    """It cannot foresee that a file is unreadable, or that a changed one has the same rows."""
    planned = plan(lake, requests, settings, Batching(), state)
    crawls = {c.name: c for c in publishable(state, settings) if c.name not in planned.lost}
    to_sign = {}
    for job in {job.name: job for job in reversed(planned.jobs)}.values():
        copies = [_copy_to_be(lake, job, shard) for shard in job.shards]
        content = of_content(copies)
        to_sign[job.name] = [
            shard.path
            for shard, copy in zip(job.shards, copies, strict=True)
            if not _is_signed(lake, job, shard, copy, content)
        ]
        # All that a decision depends on.
        crawls[job.name] = Crawl.model_construct(
            name=job.name,
            content=content,
            columns=of_columns(copies),
            evaluation=of_evaluation(job.dataset),
            made=job.made,
            overrides={},
        )
    to_be = backlog_of(lake, state.model_copy(update={"crawls": crawls, "failures": {}}), settings)
    return {
        "lake": lake.folder.url,
        "would_sign": {name: paths for name, paths in sorted(to_sign.items()) if paths},
        "would_decide": list(to_be.undecided),
        "would_trim": list(to_be.untrimmed),
        "failed": planned.errors,
        "warnings": planned.warnings,
    }


_UNWRITTEN = Blob(path="", size=0)


def _copy_to_be(lake: Lake, job: IngestJob, shard: PlannedShard) -> Documents:
    if shard.must_erase:
        return Documents.model_construct(fingerprint=shard.path, content="erased", file=_UNWRITTEN)
    if shard.documents and not shard.must_read:
        return shard.documents
    digest = ""
    with suppress(OSError):
        digest = open_folder(job.root).digest(shard.path)
    recipe = job.recipes.of_documents(shard.path, digest)
    if shard.documents and shard.documents.fingerprint == recipe:
        return shard.documents
    unread = Documents.model_construct(fingerprint=recipe, content=recipe, file=_UNWRITTEN)
    return lake.recall(recipe, Documents) or unread


def _is_signed(
    lake: Lake, job: IngestJob, shard: PlannedShard, copy: Documents, content: str
) -> bool:
    wanted = job.recipes.of_shard(RESULTS["signatures"], copy, content)
    has = shard.signatures is not None and shard.signatures.fingerprint == wanted
    return copy.file != _UNWRITTEN and (has or lake.recall(wanted, Signatures) is not None)
