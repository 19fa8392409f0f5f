"""The three stages that find out which of a crawl's lines are boilerplate."""

import numpy as np
import pyarrow as pa

from crawlsift.lake.results import of_content
from crawlsift.lake.rows import RowReader, read_whole
from crawlsift.lake.sql import HOST
from crawlsift.lake.workspace import Workspace
from crawlsift.minhash.signing import hash_strings
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.ingest.job import BatchResult, Counted, IngestJob
from crawlsift.pipeline.ingest.segment import Segment, by_copy
from crawlsift.pipeline.ingest.signed import shards_after
from crawlsift.pipeline.ingest.templates.chunks import (
    CHUNKS_A_SHARD,
    COMMON,
    COPIES,
    ELECTED,
    LINES,
    TEXTS,
    VOTES,
    Chunk,
    answer_batches,
    answers,
    chunks_of,
    load_answers,
    range_of,
    tallied_in,
)
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, records_of
from crawlsift.runner.steps import Steps, steps
from crawlsift.text.boilerplate import LEAST_PAGES, LEAST_VOTER_BYTES, LEAST_VOTERS_A_HOST


def count_lines(ctx: Context, work: Workspace, task: int) -> None:
    """For one range of hashes: which lines are common, and which pages repeat an earlier text."""
    job = work.job(IngestJob)
    shards, skipped = shards_after("normalized", work, job)
    # A file may have been given up halfway.
    given_up = [number for number, shard in enumerate(job.shards) if shard.path in skipped]
    with steps(ctx) as sql:
        for shuffle in (LINES, TEXTS):
            pieces = shuffle.stream(work, range(task, task + 1), range(len(job.batches)))
            sql.load(f"all_{shuffle.name}", pieces)
            own = f"chunk // {CHUNKS_A_SHARD} NOT IN {[-1, *given_up]}"
            sql.view(shuffle.name, f"FROM all_{shuffle.name} WHERE {own}")
        # Some chunk has its share of a common line's pages, so most lines need no grouping.
        ((chunks,),) = sql.run("SELECT count(DISTINCT chunk) FROM lines").fetchall()
        least = -(-LEAST_PAGES // max(chunks, 1))
        sifted = f"SEMI JOIN (FROM lines WHERE pages >= {least}) USING (key)" if least > 1 else ""
        sql.table(
            "totals",
            f"""SELECT key, sum(pages)::BIGINT AS total, min(chunk) AS first FROM lines {sifted}
                GROUP BY key HAVING total >= {LEAST_PAGES}""",
        )
        common = """SELECT chunk, code, key, total AS pages, chunk = first AS is_first
                    FROM lines JOIN totals USING (key) ORDER BY chunk"""
        answer_batches(sql, work, job, COMMON, task, common)
        copies = """FROM texts QUALIFY row_number() OVER (PARTITION BY key ORDER BY chunk, row) > 1
                    ORDER BY chunk"""
        answer_batches(sql, work, job, COPIES, task, copies)
    if task == 0:
        content = of_content([shard.documents for shard in shards if shard.documents])
        work.save("counted", Counted(content=content))


def vote(ctx: Context, work: Workspace, batch: int) -> None:
    """Each page of the batch that has content of its own votes for its common lines."""
    job = work.job(IngestJob)
    with steps(ctx) as sql, VOTES.writing(work, batch, job.line_ranges) as write:
        for shuffle in (COMMON, COPIES):
            load_answers(sql, work, job, shuffle, batch)
        tallied = tallied_in(work, batch)
        for shards in by_copy(work.require(f"normalized-{batch}", BatchResult).shards):
            segment = Segment(shards)
            index = segment.reader(ctx.lake, [copy.index for copy in segment.copies])
            for chunk in ctx.until_stopped(chunks_of(work, tallied, min(shards))):
                if len((common := answers(sql, "common", chunk))["code"]):
                    votes = _votes(sql, chunk, common, _hosts(sql, index, chunk))
                    write(votes, range_of(job, votes["key"]))


def _hosts(sql: Steps, index: RowReader, chunk: Chunk) -> pa.DictionaryArray:
    urls = sql.connection.from_arrow(read_whole(index.pieces(chunk.rows, ["url"])))
    hosts = urls.select(f"coalesce({HOST}, '')").to_arrow_table()
    return hosts.column(0).combine_chunks().dictionary_encode()


def _votes(
    sql: Steps, chunk: Chunk, common: dict[str, Numbers], hosts: pa.DictionaryArray
) -> Records:
    place = np.full(len(chunk.sizes), -1, np.int32)
    place[common["code"]] = np.arange(len(common["code"]))
    is_new = chunk.codes >= 0
    rows = np.repeat(np.arange(len(chunk.rows), dtype=np.int32), np.diff(chunk.offsets))[is_new]
    codes = chunk.codes[is_new]
    places = place[codes]
    is_own = places < 0
    own_bytes = np.bincount(rows[is_own], chunk.sizes[codes[is_own]], len(chunk.rows))
    is_voter = own_bytes >= LEAST_VOTER_BYTES
    is_voter[answers(sql, "copies", chunk)["row"]] = False
    cast, host_count = is_voter[rows] & ~is_own, len(hosts.dictionary)
    ballots = places[cast].astype(np.int64) * host_count + hosts.indices.to_numpy()[rows[cast]]
    distinct, votes = np.unique(ballots, return_counts=True)
    line, host = np.divmod(distinct, host_count)
    fields = {"key": common["key"][line], "host": hash_strings(hosts.dictionary)[host]}
    return records_of(VOTES.dtype, len(votes), **fields, votes=votes)


def elect(ctx: Context, work: Workspace, task: int) -> None:
    """For one range of hashes: which of the common lines have the votes."""
    job = work.job(IngestJob)
    batches = range(len(job.batches))
    with steps(ctx) as sql:
        sql.load("votes", VOTES.stream(work, range(task, task + 1), batches))
        sql.load("common", COMMON.stream(work, batches, [task]))
        sql.view("by_host", "SELECT key, sum(votes) AS votes FROM votes GROUP BY key, host")
        sql.view(
            "winners",
            f"""SELECT key FROM by_host GROUP BY key
                HAVING sum(votes) >= greatest({LEAST_PAGES}, {LEAST_VOTERS_A_HOST} * count(*))""",
        )
        elected = "FROM common SEMI JOIN winners USING (key) ORDER BY chunk"
        answer_batches(sql, work, job, ELECTED, task, elected)
