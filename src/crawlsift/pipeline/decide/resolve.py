"""Resolve: give every row of the crawl its status, and every drop its witness by name."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.errors import DataError
from crawlsift.lake.groups import groups_of
from crawlsift.lake.records import STATUSES, Decision, KeyFile, Part
from crawlsift.lake.rows import read_whole
from crawlsift.lake.sql import HOST
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.registry import COPY, JACCARD, SHOWN_AS
from crawlsift.measures.semantic.schemes import MOST_DIMENSIONS
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.decide.buckets import RANKED_ROWS
from crawlsift.pipeline.decide.close_pairs import close_pairs
from crawlsift.pipeline.decide.deciding import NOBODY, Deciding
from crawlsift.pipeline.decide.outcomes import Resolved, Stored, Visits
from crawlsift.pipeline.decide.witnesses import ORIGINALS_DROPS, WITNESS_NAMES
from crawlsift.pipeline.ingest.index import CONTENTS, INDEX
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records
from crawlsift.runner.sorting import find, stable_order
from crawlsift.runner.steps import steps

_DECISIONS = f"""
    SELECT crawl, file, row, coalesce(id, file || '#' || row) AS id, url, {HOST} AS host,
        CASE WHEN is_near THEN 'near' WHEN kept_row IS NOT NULL THEN 'exact'
             WHEN rank IS NOT NULL THEN 'kept' WHEN reason IS NULL THEN 'empty'
             ELSE 'rejected' END AS status,
        kept_crawl, kept_file, kept_row,
        coalesce(kept_id, kept_file || '#' || kept_row) AS kept_id, kept_url, jaccard,
        CASE WHEN is_near AND measure = '{JACCARD}' THEN $verified
             WHEN kept_row IS NOT NULL THEN true END AS verified, measure, score,
        bytes, reason, doc, rank, hash_high, hash_low {{more}}
    FROM resolved"""


def write_decisions(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    doc_ids, settings = deciding.doc_ids(task), deciding.job.settings
    if task and not len(doc_ids):
        work.save(f"resolved-{task}", Resolved(part=None, counts={}, bytes={}))
        return
    ranked = RANKED_ROWS.read(work, task, deciding.tasks)
    rows = ranked["doc_id"] - deciding.first - task * deciding.rows_per_task
    ranks, originals = np.full((2, len(doc_ids)), NOBODY)
    ranks[rows], originals[rows] = ranked["rank"] - deciding.first, ranked["original"]

    drops = ORIGINALS_DROPS.read(work, task, deciding.tasks)
    drops = drops.take(stable_order(drops["doc_id"]))
    dropped, which = find(drops["doc_id"], originals)
    witnesses = np.where(originals == doc_ids, NOBODY, originals)
    witnesses[dropped], is_near = drops["witness"][which], np.zeros(len(doc_ids), np.bool_)
    is_near[dropped] = (np.array(deciding.measures.names) != COPY)[drops["measure"][which]]

    index, sizes = deciding.corpus.index(doc_ids, CONTENTS), deciding.corpus.sizes(doc_ids)
    own = read_whole(index) if index else INDEX.empty_table().select(CONTENTS)
    reasons = pc.coalesce(own["reason"], deciding.corpus.late_reasons(doc_ids))
    columns = {
        **deciding.corpus.places(doc_ids),
        **dict(zip(own.column_names, own.columns, strict=True)),
        "reason": reasons,
        **deciding.corpus.places(witnesses, "kept_"),
        **_names(deciding, task, witnesses),
        "is_near": is_near,
        "bytes": sizes,
        **_scores(deciding, witnesses, dropped, drops.take(which)),
        "doc": doc_ids - deciding.first,
        "rank": pa.array(ranks, mask=ranks == NOBODY),
    }
    # A copy is compared as its original is, whose crawl may have other boilerplate.
    more = deciding.corpus.places(originals, "original_") if settings.ignores_boilerplate else {}
    if settings.keep_distinct:
        more |= close_pairs(deciding, task)
    if settings.edition > 1:
        contexts = deciding.corpus.contexts(doc_ids)
        more["context"] = pa.array(contexts, mask=contexts == 0)
    if settings.group_by:
        more["group_hash"] = pa.array(groups_of(deciding.corpus, doc_ids))
    with steps(ctx, threads=1) as sql, deciding.lake.folder.staging() as staged:
        sql.connection.register("resolved", pa.table(columns | more))
        select = _DECISIONS.format(more="".join(f", {name}" for name in more))
        # DuckDB would go far in building a dictionary of ids and hashes before it gave up.
        codec = "uncompressed" if deciding.lake.is_scratch else "zstd, COMPRESSION_LEVEL 1"
        how = f"{codec}, DICTIONARY_SIZE_LIMIT 1024, WRITE_BLOOM_FILTER false"
        sql.write(select, staged, how, verified=settings.verify == "exact")
        part = Part(file=deciding.lake.store(staged, "decisions"), rows=len(doc_ids))
    is_drop, is_signed = witnesses != NOBODY, ranks != NOBODY
    by_status = {"kept": is_signed & ~is_drop, "exact": is_drop & ~is_near, "near": is_near}
    is_rejected = np.asarray(reasons.is_valid(), np.bool_)
    by_status |= {"empty": ~is_signed & ~is_rejected, "rejected": is_rejected}
    counts = {status: int(np.count_nonzero(which)) for status, which in by_status.items()}
    totals = {status: int(sizes[which].sum()) for status, which in by_status.items()}
    work.save(f"resolved-{task}", Resolved(part=part, counts=counts, bytes=totals))


def _scores(
    deciding: Deciding, witnesses: Numbers, rows: Numbers, drops: Records
) -> dict[str, pa.Array]:
    """`drops` are those of `rows`. Any other row that has a witness is a copy of it."""
    names, is_null = deciding.measures.names, witnesses == NOBODY
    scores, jaccards = np.ones((2, len(witnesses)))
    numbers = np.full(len(witnesses), names.index(JACCARD))
    scores[rows], jaccards[rows] = drops["score"], drops["jaccard"]
    numbers[rows] = drops["measure"]
    shown = pa.array([SHOWN_AS.get(name, name) for name in names])
    return {
        "jaccard": pa.array(jaccards, mask=is_null),
        "measure": shown.take(pa.array(numbers, mask=is_null)),
        "score": pa.array(scores, mask=is_null),
    }


def _names(deciding: Deciding, task: int, witnesses: Numbers) -> dict[str, pa.Array]:
    names = WITNESS_NAMES.read(deciding.work, task, deciding.tasks)
    doc_ids = names["doc_id"].to_numpy()
    order, rows = stable_order(doc_ids), np.zeros(len(witnesses), np.int64)
    named, which = find(doc_ids[order], witnesses)
    rows[named] = order[which]
    names = names.take(pa.array(rows, mask=witnesses == NOBODY))
    return {"kept_id": names["id"], "kept_url": names["url"]}


def record_decisions(ctx: Context, work: Workspace, task: int) -> Decision:
    """Ends the job. The decisions wait in the lake until all stale crawls can be published."""
    deciding = Deciding.of(ctx, work)
    job = deciding.job

    def indexes(name: str) -> list[KeyFile]:
        stored = work.each(lambda task: work.require(f"{name}-{task}", Stored), deciding.tasks)
        return [each.index for each in stored if each.index]

    resolved = work.each(lambda task: work.require(f"resolved-{task}", Resolved), deciding.tasks)
    counts = Counter[str]()
    for each in resolved:
        counts.update(each.counts)
    if 2 * (counts["rejected"] - job.crawl.rejected) > job.crawl.documents:
        raise DataError(
            f"The column {job.settings.embedding_column} must hold vectors, each a list of up to "
            f"{MOST_DIMENSIONS:,} numbers such as [0.1, -0.4], and in most rows it does not."
        )
    decision = Decision(
        fingerprint=job.fingerprint,
        parts=[each.part for each in resolved if each.part],
        hashes=indexes("hashes"),
        kept=indexes("kept"),
        counts={status: counts[status] for status in STATUSES},
        bytes={status: sum(each.bytes.get(status, 0) for each in resolved) for status in STATUSES},
        comparisons=work.require("visits", Visits).comparisons,
        seconds=work.seconds(),
    )
    deciding.lake.remember(job.fingerprint, decision)
    work.discard()
    return decision
