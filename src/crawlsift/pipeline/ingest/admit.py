"""Admit: commit a signed crawl to the lake, where it waits to be decided. Also the reverse."""

from contextlib import suppress

from crawlsift.errors import CrawlError, DamageError, changed_error
from crawlsift.formats.crawl import list_crawl
from crawlsift.formats.listing import is_shard
from crawlsift.lake import refusals
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Compared, Crawl, Failure, State, blobs
from crawlsift.lake.refusals import refuse
from crawlsift.lake.results import Recipes, of_columns, of_evaluation, of_version
from crawlsift.lake.takedown import require_rules
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.backlog import is_read_as_set, leave_out
from crawlsift.pipeline.ingest.failures import IngestFailedError, of_all_batches, unless_failed
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.pipeline.ingest.page_copies import page_copies
from crawlsift.pipeline.ingest.plan import Plan, has_moved
from crawlsift.pipeline.ingest.signed import signed_crawl
from crawlsift.pipeline.ingest.sketching import merged_sketches
from crawlsift.runner.context import Context
from crawlsift.settings import Settings
from crawlsift.storage.opening import open_folder

_FILES_WORTH_A_LISTING = 50


def admit(ctx: Context, work: Workspace, task: int) -> Crawl:
    """Ends the job. Its crawl is committed, unless a task has failed."""
    try:
        with unless_failed(work):
            crawl = assemble(ctx, work)
            _require_few_unread(ctx.lake, work.job(IngestJob), crawl)
            commit(ctx, work, crawl)
    except IngestFailedError as error:
        failure = of_all_batches(work, error.failure)
        if failure.is_damage:
            work.discard()
        else:
            _abandon(ctx, work, failure.message)
        raise IngestFailedError(failure, is_new=error.is_new) from error
    return crawl


def _require_few_unread(lake: Lake, job: IngestJob, crawl: Crawl) -> None:
    """It is for what arrives: documents that are in the lake are only signed again."""
    known = lake.state().crawls.get(crawl.name) if job.most_shares else None
    if known and (known.content == crawl.content or job.refreshes):
        return
    counts = {"rejected": crawl.rejected - crawl.forgotten, "empty": crawl.empty}
    for kind, limit in job.most_shares.items():
        if (count := counts[kind]) and count / crawl.documents > limit:
            raise CrawlError(
                f"{count:,} of the {crawl.documents:,} rows of {crawl.name} are {kind} "
                f"({count / crawl.documents:.1%}), and max_{kind}_share is {limit:g}. "
                "Fix the crawl, or raise the limit."
            )


def assemble(ctx: Context, work: Workspace) -> Crawl:
    """The version of the crawl that the job's tasks made, with its counts."""
    job = work.job(IngestJob)
    signed = signed_crawl(work, job)
    sketches = merged_sketches(ctx, work, signed.content)
    if not _are_sound(ctx.lake, set(blobs([sketches, signed.shards]))):
        raise DamageError(f"Files of {job.name} went missing from the lake meanwhile. Run again.")
    if job.refreshes is None:
        _require_same_listing(job)
    return Crawl(
        name=job.name,
        source=job.source,
        overrides=job.overrides,
        content=signed.content,
        columns=of_columns([shard.documents for shard in signed.shards]),
        evaluation=of_evaluation(job.dataset),
        compared=Compared.joined([shard.documents.compared for shard in signed.shards]),
        made=job.made,
        shard_list=ctx.lake.store_shards(signed.shards, job.dataset),
        files=len(signed.shards),
        documents=sum(shard.documents.rows for shard in signed.shards),
        empty=sum(shard.signatures.empty for shard in signed.shards),
        rejected=sum(shard.documents.rejected for shard in signed.shards),
        skipped={path: why.reason for path, why in signed.skipped.items()},
        skipped_stamps={path: why.stamp for path, why in signed.skipped.items() if why.stamp},
        skipped_by={p: why.reader for p, why in signed.skipped.items() if why.reader is not None},
        sketches=sketches,
        seconds=work.seconds(),
        rules=job.takedown.stamp if job.takedown else "",
        forgotten=sum(shard.documents.forgotten for shard in signed.shards),
        unrestored=job.unrestored,
        page_copies=page_copies(ctx.lake, job.takedown, signed.shards) if job.takedown else {},
    )


def _are_sound(lake: Lake, files: set[Blob]) -> bool:
    """A listing has the files of every crawl, but takes one request for a thousand."""
    is_worth_listing = lake.folder.is_remote and len(files) > _FILES_WORTH_A_LISTING
    return all(map(lake.inventory() if is_worth_listing else lake.is_sound, files))


def _require_same_listing(job: IngestJob) -> None:
    source = open_folder(job.source)
    planned = {path: why.stamp for path, why in job.skipped.items()}
    planned |= {shard.path: shard.stamp for shard in job.shards}
    if job.keep_missing and not any(is_shard(f.path, job.options.format) for f in source.walk()):
        return
    now = {file.path: file.stamp for file in list_crawl(source, job.options)[1].shards}
    if not (now.items() <= planned.items() if job.keep_missing else now == planned):
        raise changed_error(job.source)


def commit(ctx: Context, work: Workspace, crawl: Crawl) -> None:
    """Commit what `assemble` gave, and end the job."""
    job = work.job(IngestJob)

    def change(state: State) -> State:
        known = state.crawls.get(job.name)
        version = known and of_version(known)
        if job.refreshes not in (None, version) or (job.name in state.removed and not job.revive):
            return state
        require_rules(state, job.takedown)
        has_moved(known, open_folder(job.source), job.replace)  # another run may have come first
        # Two runs that did the same work differ only in how long they took.
        same = version == of_version(crawl)
        return state.model_copy(
            update={
                "crawls": state.crawls | {job.name: known if same else crawl},
                "removed": [name for name in state.removed if name != job.name],
                "failures": {n: f for n, f in state.failures.items() if n != job.name},
                "outdated": {
                    n: f for n, f in state.outdated.items() if n != job.name or job.refreshes
                },
            }
        )

    is_in = job.name in ctx.lake.commit(change).crawls
    if is_in and job.refreshes is None:
        refusals.lift(ctx.lake, job.name, crawl.skipped)
    work.discard()


def _abandon(ctx: Context, work: Workspace, message: str) -> None:
    """End a job whose crawl is to blame. The crawl keeps its last good version, if it has one."""
    job = work.job(IngestJob)
    known = ctx.lake.state().crawls.get(job.name)
    # What fails under changed settings is in the manifest, where undoing the change clears it.
    if job.refreshes is None and (not known or is_read_as_set(known, job.settings)):
        refuse(ctx.lake, job.name, job.source, message)
    if known:
        if job.refreshes == of_version(known) or not _is_whole(ctx.lake, known):
            is_lost = not _is_whole(ctx.lake, known)
            leave_out(ctx.lake, Recipes(job.settings).made, job.name, message, is_lost=is_lost)
        else:
            _keep_outdated(ctx.lake, job.settings, job.name, message)
    work.discard()


def _is_whole(lake: Lake, crawl: Crawl) -> bool:
    is_sound = lake.inventory()
    with suppress(DamageError):
        return is_sound(crawl.shard_list) and all(is_sound(s.documents) for s in lake.shards(crawl))
    return False


def note_errors(lake: Lake, settings: Settings, planned: Plan) -> None:
    """Commit what a plan found that no job can fix, so that it holds up no other crawl."""
    for name, message in planned.lost.items():
        leave_out(lake, Recipes(settings).made, name, message, is_lost=True)
    for name, message in planned.outdated.items():
        _keep_outdated(lake, settings, name, message)


def _keep_outdated(lake: Lake, settings: Settings, name: str, message: str) -> None:
    def change(state: State) -> State:
        known = state.crawls.get(name)
        if known is None or is_read_as_set(known, settings):
            return state
        failure = Failure(message=message, made=Recipes(settings, known.overrides).made)
        return state.model_copy(update={"outdated": state.outdated | {name: failure}})

    lake.commit(change)
