"""The three stages that find out which of a crawl's lines are boilerplate."""

import numpy as np
import pyarrow as pa

from crawlsift.engine.run import Run
from crawlsift.engine.steps import Steps, steps
from crawlsift.lake.results import of_content
from crawlsift.lake.rows import RowReader, read_whole
from crawlsift.lake.sql import HOST
from crawlsift.lake.workspace import Workspace
from crawlsift.stages.ingest.job import BatchResult, Counted, IngestJob
from crawlsift.stages.ingest.signed import shards_after
from crawlsift.stages.ingest.templates.chunks import (
    CHUNKS_A_SHARD,
    Chunk,
    answers,
    chunks_of,
    from_all,
    gather_answers,
    in_range,
    tallied_in,
    writing_by_key,
)
from crawlsift.text.boilerplate import LEAST_PAGES, LEAST_VOTER_BYTES, LEAST_VOTERS_A_HOST

_VOTES = pa.schema([("key", pa.int64()), ("host", pa.string()), ("votes", pa.int64())])


def count_lines(run: Run, work: Workspace, partition: int) -> None:
    """For one range of hashes: which lines are common, and which pages repeat an earlier text."""
    job = work.job(IngestJob)
    shards, skipped = shards_after("normalized", work, job)
    # A file may have been given up halfway.
    given_up = [number for number, shard in enumerate(job.shards) if shard.path in skipped]
    own = f"{in_range(job, partition)} AND chunk // {CHUNKS_A_SHARD} NOT IN {[-1, *given_up]}"
    with run.timed("boilerplate", work, f"count{partition}"), steps(run) as sql:
        for name in ("lines", "texts"):
            sql.view(name, f"FROM {from_all(sql, work, name, len(job.batches))} WHERE {own}")
        # Some chunk has its share of a common line's pages, so most lines need no grouping.
        ((chunks,),) = sql.run("SELECT count(DISTINCT chunk) FROM lines").fetchall()
        least = -(-LEAST_PAGES // max(chunks, 1))
        sifted = f"SEMI JOIN (FROM lines WHERE pages >= {least}) USING (key)" if least > 1 else ""
        sql.table(
            "totals",
            f"""SELECT key, sum(pages)::BIGINT AS total, min(chunk) AS first FROM lines {sifted}
                GROUP BY key HAVING total >= {LEAST_PAGES}""",
        )
        with work.writing(f"common-{partition}") as staged:
            sql.write(
                """SELECT chunk, code, key, total AS pages, chunk = first AS is_first
                   FROM lines JOIN totals USING (key) ORDER BY chunk""",
                staged,
            )
        with work.writing(f"copies-{partition}") as staged:
            sql.write(
                """SELECT chunk, row FROM texts
                   QUALIFY row_number() OVER (PARTITION BY key ORDER BY chunk, row) > 1
                   ORDER BY chunk""",
                staged,
            )
    if partition == 0:
        copies = [shard.documents for shard in shards if shard.documents]
        work.save("counted", Counted(content=of_content(copies)))


def vote(run: Run, work: Workspace, batch: int) -> None:
    """Each page of the batch that has content of its own votes for its common lines."""
    job = work.job(IngestJob)
    with run.timed("boilerplate", work, f"vote{batch}"), steps(run) as sql:
        for name in ("common", "copies"):
            gather_answers(sql, work, job, batch, name)
        normalized = work.load(f"normalized-{batch}", BatchResult)
        assert normalized is not None
        tallied, shards = tallied_in(work, batch), normalized.shards
        with writing_by_key(run, work, job, f"votes-{batch}", _VOTES) as writer:
            for first in sorted(tallied.rows.keys() & shards):
                copies = (shards[n].documents for n in tallied.packed.get(first, [first]))
                index = RowReader(run.lake, [(copy.index, copy.rows) for copy in copies if copy])
                for chunk in run.until_stopped(chunks_of(work, tallied, first)):
                    writer.write(_votes(sql, chunk, _hosts(sql, index, chunk)))


def _hosts(sql: Steps, index: RowReader, chunk: Chunk) -> pa.DictionaryArray:
    urls = sql.connection.from_arrow(read_whole(index.pieces(chunk.rows, ["url"])))
    hosts = urls.select(f"coalesce({HOST}, '')").to_arrow_table()
    return hosts.column(0).combine_chunks().dictionary_encode()


def _votes(sql: Steps, chunk: Chunk, hosts: pa.DictionaryArray) -> pa.RecordBatch:
    common = answers(sql, "common", chunk)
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
    return pa.record_batch([common["key"][line], hosts.dictionary.take(host), votes], schema=_VOTES)


def elect(run: Run, work: Workspace, partition: int) -> None:
    """For one range of hashes: which of the common lines have the votes."""
    job = work.job(IngestJob)
    with (
        run.timed("boilerplate", work, f"elect{partition}"),
        steps(run) as sql,
        work.writing(f"elected-{partition}") as staged,
    ):
        votes = from_all(sql, work, "votes", len(job.batches))
        sql.view(
            "by_host",
            f"""SELECT key, sum(votes) AS votes FROM {votes}
                WHERE {in_range(job, partition)} GROUP BY key, host""",
        )
        sql.view(
            "winners",
            f"""SELECT key FROM by_host GROUP BY key
                HAVING sum(votes) >= greatest({LEAST_PAGES}, {LEAST_VOTERS_A_HOST} * count(*))""",
        )
        common = sql.tables(work, f"common-{partition}")
        sql.write(f"FROM {common} SEMI JOIN winners USING (key) ORDER BY chunk", staged)
