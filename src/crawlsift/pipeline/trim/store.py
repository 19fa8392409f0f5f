"""Store: put the cuts of one range of ranks in the lake, each with where its text stays."""

from crawlsift.lake.records import TrimPart
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.trim.cut_files import write_cuts
from crawlsift.pipeline.trim.follow import followed_to_the_end
from crawlsift.pipeline.trim.job import Stored, TrimJob
from crawlsift.runner.context import Context


def store_cuts(ctx: Context, work: Workspace, partition: int) -> None:
    job = work.job(TrimJob)
    with ctx.lake.folder.staging() as staged:
        cuts = followed_to_the_end(ctx, work, job, partition)
        write_cuts(job, cuts, staged)
        part = TrimPart(first=job.rows_of(partition).start, file=ctx.lake.store(staged, "cuts"))
    work.save(f"stored-{partition}", Stored(part=part, counts={"cuts": len(cuts)}))
