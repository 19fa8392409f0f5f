"""Normalize: copy a shard of any format into the lake, and index its rows by content hash."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from typing import TYPE_CHECKING

import pyarrow as pa

from crawlsift.engine.run import Run
from crawlsift.engine.writing import GroupedWriter
from crawlsift.errors import BadFileError, CrawlError, changed_error
from crawlsift.formats.allowance import Allowance
from crawlsift.formats.listing import reader_of
from crawlsift.formats.makeup import digest_of, stamp_now
from crawlsift.formats.rows import WrongGuess
from crawlsift.formats.shard import Batch, Shard, open_shard
from crawlsift.lake.columns import StoredColumns, encode_schema
from crawlsift.lake.records import Compared, Documents, fingerprint
from crawlsift.lake.rows import batches_of
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measure import whole
from crawlsift.stages.ingest.copy_files import copying, index_writer
from crawlsift.stages.ingest.erase import erase_copy, honours_rules, without_forgotten
from crawlsift.stages.ingest.index import Contents, have_same_contents, index_of
from crawlsift.stages.ingest.job import BatchResult, IngestJob, PlannedShard, Skipped
from crawlsift.stages.ingest.large_documents import within_memory
from crawlsift.stages.ingest.packed_copies import copy_tiny_shards
from crawlsift.stages.ingest.unused_keys import is_json, without_unused_keys
from crawlsift.stages.libraries import import_libraries
from crawlsift.storage.folder import Folder
from crawlsift.storage.opening import open_folder

if TYPE_CHECKING:
    from crawlsift.stages.ingest.templates.tally import Tally

Consumer = Callable[[Iterator[pa.Array]], None]


def _drain(texts: Iterator[pa.Array]) -> None:
    for _ in texts:
        pass


def normalize(run: Run, work: Workspace, batch: int) -> BatchResult:
    job = work.job(IngestJob)
    import_libraries(job.settings, job.formats)
    result = BatchResult(shards={}, skipped={})
    with run.timed("normalize", work, batch), ExitStack() as stack:
        tally = None
        if job.line_ranges:
            from crawlsift.stages.ingest.templates.tally import open_tally

            tally = stack.enter_context(open_tally(run, work, job, batch))
        shards = {number: job.shards[number] for number in job.batches[batch]}
        shards |= copy_tiny_shards(run, job, job.batches[batch])
        if tally:
            tally.add_packed(run, shards)
        for number, planned in shards.items():
            try:
                result.shards[number] = (
                    _tallied(run, job, number, planned, tally)
                    if tally and not planned.packed_copy
                    else normalize_shard(run, job, planned)
                )
            except BadFileError as error:
                result.skipped[number] = skip(run, job, job.shards[number], error)
    work.save(f"normalized-{batch}", result)
    return result


def _tallied(
    run: Run, job: IngestJob, number: int, planned: PlannedShard, tally: "Tally"
) -> PlannedShard:
    """Lines are tallied as the shard is copied, or else from the copy that the lake has."""

    def add(texts: Iterator[pa.Array]) -> None:
        tally.add(number, (within_memory(run, job, planned.path, p).text for p in whole(texts)))

    shard = normalize_shard(run, job, planned, add, may_start_over=False)
    if number not in tally.rows:
        assert shard.documents is not None
        add(stored_texts(run, shard.documents))
    return shard


def stored_texts(run: Run, documents: Documents) -> Iterator[pa.Array]:
    batches = run.until_stopped(batches_of(run.lake, documents.file, ["text"]))
    return (batch["text"] for batch in batches)


def skip(run: Run, job: IngestJob, planned: PlannedShard, error: BadFileError) -> Skipped:
    """Only a fault of the file's contents is remembered. One of the machine may pass."""
    if job.options.on_bad_file == "fail":
        raise error
    reason = str(error).partition(" Mend the file")[0]
    if getattr(error.__cause__, "errno", None) or not _recurs(run, job, planned, error):
        return Skipped(reason=reason)
    return Skipped(reason=reason, stamp=planned.stamp, reader=reader_of(planned.path, job.options))


def _opened(
    run: Run, job: IngestJob, root: Folder, planned: PlannedShard, may_guess: bool = False
) -> AbstractContextManager[Shard]:
    allowance = Allowance(run.memory, run.checkpoint, may_guess, run.memory_limit)
    return open_shard(root, planned.path, job.options, allowance, planned.makeup)


def _recurs(run: Run, job: IngestJob, planned: PlannedShard, error: BadFileError) -> bool:
    """Libraries report some failed reads as a corrupt file, so a second reading has to agree."""
    root = open_folder(job.root)
    try:
        with _opened(run, job, root, planned) as shard:
            _drain(run.until_stopped(shard.batches()))
    except BadFileError as again:
        return str(again) == str(error)
    return False


def normalize_shard(
    run: Run,
    job: IngestJob,
    planned: PlannedShard,
    consume: Consumer = _drain,
    may_start_over: bool = True,
) -> PlannedShard:
    """If the shard has to be copied, `consume` is called, and must read its texts to the end.

    If it `may_start_over`, that call may be broken off and made again.
    """
    if planned.must_erase:
        planned = erase_copy(run, job, planned)
    if not planned.must_read:
        return planned
    root = open_folder(job.root)
    is_new_file = planned.documents is None and planned.makeup is None
    if is_new_file and job.keep_missing and not root.info(planned.path):
        raise CrawlError(
            f"{root.url}/{planned.path} is gone, and the lake has no sound copy of it. Restore "
            "it, or ingest the crawl by hand to go on without it."
        )
    try:
        documents = _documents(run, job, root, planned, consume, may_start_over)
    except WrongGuess:
        return normalize_shard(run, job, planned, consume, may_start_over=False)
    except BadFileError:
        _require_unchanged(root, planned)  # a file that is still being written is not a bad one
        raise
    return planned.with_copy(documents)


def _require_unchanged(root: Folder, planned: PlannedShard) -> None:
    if stamp_now(root, planned.path, planned.makeup) not in (None, planned.stamp):
        raise changed_error(f"{root.url}/{planned.path}")


def _documents(
    run: Run,
    job: IngestJob,
    root: Folder,
    planned: PlannedShard,
    consume: Consumer,
    may_guess: bool,
) -> Documents:
    try:
        is_unique = run.lake.is_scratch and root.info(planned.path)
        digest = (
            job.name if is_unique else digest_of(root, planned.path, planned.makeup, run.checkpoint)
        )
    except OSError as error:
        where = error.filename if planned.makeup else None
        raise BadFileError(
            f"Cannot read {where or f'{root.url}/{planned.path}'}: {error.strerror or error}. "
            "Mend the file, or pass over it with on_bad_file=skip."
        ) from error
    recipe, before = job.recipes.of_documents(planned.path, digest), planned.documents
    if before and before.fingerprint == recipe:
        return before
    documents = None if job.redo else run.lake.recall(recipe, Documents)
    if documents is None or not honours_rules(run, job, documents):
        with _opened(run, job, root, planned, may_guess) as shard:
            documents = _copy(run, job, planned, shard, recipe, consume)
        _require_unchanged(root, planned)
        run.lake.remember(recipe, documents)
    # The first release noted no content, so the same rows go on under the name that they had.
    is_renamed = before and before.identity != documents.identity and before.rows == documents.rows
    if before and is_renamed and have_same_contents(run.lake, before.index, documents.index):
        return documents.model_copy(update={"content": before.identity})
    return documents


def _copy(
    run: Run, job: IngestJob, planned: PlannedShard, shard: Shard, recipe: str, consume: Consumer
) -> Documents:
    columns = StoredColumns.choose(shard.schema, shard.read_from)
    schema, path = columns.schema, planned.path
    rows = rejected = forgotten = contexts = 0
    contents = Contents()

    def copied(
        batches: Iterator[Batch], copy: Callable[[pa.RecordBatch], None], index: GroupedWriter
    ) -> Iterator[pa.Array]:
        nonlocal rows, rejected, forgotten, contexts
        for batch in batches:
            run.checkpoint()
            if not len(batch.text):
                continue
            arrays = columns.to_stored(batch.source, [batch.id, batch.url, batch.text])
            stored = pa.RecordBatch.from_arrays(arrays, schema=schema)
            stored, indexed, gone = without_forgotten(run, job, stored, index_of(batch))
            copy(stored)
            index.write(contents.including(indexed))
            rows += len(stored)
            rejected += len(stored) - indexed["reason"].null_count
            forgotten += int(gone.sum())
            contexts += len(stored) - indexed["context"].null_count
            yield stored["text"]

    folder = run.lake.folder
    with folder.staging() as copy_path, folder.staging() as index_path:
        with (
            copying(run, job, planned, shard, schema, copy_path) as copy,
            index_writer(index_path) as index,
            closing(run.ahead(shard.batches(), lambda batch: batch.source.nbytes)) as batches,
            closing(run.ahead(copied(batches, copy, index), lambda texts: texts.nbytes)) as texts,
        ):
            consume(texts)
        if forgotten and is_json(path, job.options):
            columns = without_unused_keys(run.lake, copy_path, columns, job.options)
        return Documents(
            fingerprint=recipe,
            content=fingerprint("rows", path, contents.digests()),
            reader=reader_of(path, job.options) or "",
            file=run.lake.store(copy_path, "documents"),
            index=run.lake.store(index_path, "index"),
            rows=rows,
            rejected=rejected,
            forgotten=forgotten,
            columns=encode_schema(columns.others),
            compared=Compared.of(shard.columns),
            contexts=contexts > 0,
        )
