"""Note which files hold the crawl's cuts. It reads none of them."""

from collections import Counter

from crawlsift.lake.records import Trim
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.trim.job import Matched, Stored, TrimJob, results_of
from crawlsift.runner.context import Context


def record_cuts(ctx: Context, work: Workspace, task: int) -> Trim:
    """Ends the job. The cuts wait in the lake until all crawls can be published."""
    job = work.job(TrimJob)
    matched = results_of(work, job, "matched", Matched) if job.finds_repeats else []
    cuts, spans = (results_of(work, job, name, Stored) for name in ("stored", "cut"))
    counts: Counter[str] = Counter()
    for stored in (*cuts, *spans):
        counts.update(stored.counts)
    trim = Trim(
        fingerprint=job.fingerprint,
        cuts=[stored.part for stored in cuts],
        spans=[stored.part for stored in spans],
        units=[part.units for part in matched if part.units],
        counts=counts,
        seconds=work.seconds(),
    )
    ctx.lake.remember(job.fingerprint, trim)
    work.discard()
    return trim
