"""Follow: take the cuts of one range of ranks past the cuts that their targets lie in.

A task *asks* for the cuts over its targets. Each range of the crawl, and each share of the earlier
crawls, has one task that answers for it. That task sends the cuts, and passes the question on to
where they lead. Its own cuts have moved on meanwhile, so each round goes twice as far as the last.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow.parquet as pq

from crawlsift.lake.workspace import Workspace
from crawlsift.native.machine import Array
from crawlsift.pipeline.trim.cut_files import earlier_cuts, read_cuts, write_cuts
from crawlsift.pipeline.trim.following import (
    NO_CUTS,
    START,
    TARGET,
    followed,
    in_order,
    merged,
    over,
    targets_of,
)
from crawlsift.pipeline.trim.job import ROUNDS, TrimJob
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import RecordShuffle, in_order_of

_ASKER = 2
"""A question is an interval, and then the task that asks."""
_ROW = np.dtype("V24")
CUTS_BY_RANK = RecordShuffle("cuts", _ROW)
_QUESTIONS, _ANSWERS = RecordShuffle("questions", _ROW), RecordShuffle("answers", _ROW)


def follow_cuts(ctx: Context, work: Workspace, partition: int, turn: int) -> None:
    """In the first of the `ROUNDS`, nobody has asked anything yet."""
    job = work.job(TrimJob)
    own = _own_cuts(work, job, partition, turn)
    with work.writing(f"followed-{turn}-{partition}") as staged:
        write_cuts(job, own, staged)
    if turn == 1:
        questions = _asked_by(partition, _open_targets(job, own))
    else:
        questions = _answer(ctx, work, job, partition, turn, own)
    # What the last round leaves open goes back to those who asked.
    to = questions[:, _ASKER] if turn == ROUNDS else _answerers(job, questions[:, START])
    send_rows(work, job, _QUESTIONS.of(turn), partition, questions, to)


def followed_to_the_end(ctx: Context, work: Workspace, job: TrimJob, partition: int) -> Array:
    """The cuts of one range of ranks. Few are left open by the rounds, and it looks those up."""
    if job.has_rounds:
        own = _own_cuts(work, job, partition, ROUNDS + 1)
        intervals = merged(_received(work, job, _QUESTIONS.of(ROUNDS), partition))
    else:
        own = _own_cuts(work, job, partition, 1)
        intervals = _open_targets(job, own) if job.tokens else NO_CUTS
    while len(intervals):
        found = [*earlier_cuts(ctx, job, intervals), *_others_cuts(ctx, work, job, intervals)]
        answers, overlaps = over(np.concatenate([NO_CUTS, *found]), intervals)
        own, intervals = followed(own, answers), _open_targets(job, overlaps)
    return own


def _own_cuts(work: Workspace, job: TrimJob, partition: int, turn: int) -> Array:
    if turn == 1:
        cuts = in_order(_received(work, job, CUTS_BY_RANK, partition))
        return followed(cuts) if job.tokens else cuts  # a line's first copy is never a repeat
    with work.arrow_file(f"followed-{turn - 1}-{partition}") as file:
        cuts = np.concatenate([NO_CUTS, *read_cuts(job, pq.ParquetFile(file), job.first_rank)])
    if turn == 2:
        return cuts
    return followed(cuts, in_order(_received(work, job, _ANSWERS.of(turn - 1), partition)))


def _answer(
    ctx: Context, work: Workspace, job: TrimJob, partition: int, turn: int, own: Array
) -> Array:
    """Gives the questions that the answers raise."""
    questions = _received(work, job, _QUESTIONS.of(turn - 1), partition)
    known = np.concatenate([*earlier_cuts(ctx, job, merged(questions)), own])
    known = np.asfortranarray(known)  # or each search would copy a column
    order, bounds = in_order_of(questions[:, _ASKER], job.partitions)
    onward = [NO_CUTS]

    def answers() -> Iterator[tuple[int, Array]]:
        for asker, asked in enumerate(np.split(questions[order], bounds[1:-1])):
            if len(asked):
                cuts, overlaps = over(known, merged(asked))
                onward.append(_asked_by(asker, _open_targets(job, overlaps)))
                yield asker, np.ascontiguousarray(cuts)

    _ANSWERS.of(turn).write_pieces(work, partition, job.partitions, ctx.until_stopped(answers()))
    return np.concatenate(onward)


def _others_cuts(ctx: Context, work: Workspace, job: TrimJob, intervals: Array) -> Iterator[Array]:
    ranges = ranges_of(job, intervals[:, START])
    for other in ctx.until_stopped(np.unique(ranges[ranges >= 0]).tolist()):
        with work.arrow_file(f"followed-{ROUNDS}-{other}") as file:
            yield from read_cuts(job, pq.ParquetFile(file), job.first_rank, intervals)


def _open_targets(job: TrimJob, cuts: Array) -> Array:
    """A cut has been followed within its own range, and one of an earlier crawl to its end."""
    return targets_of(cuts[ranges_of(job, cuts[:, START]) != ranges_of(job, cuts[:, TARGET])])


def _asked_by(asker: int, intervals: Array) -> Array:
    return np.column_stack([intervals, np.full(len(intervals), asker)])


def ranges_of(job: TrimJob, places: Array) -> Array:
    """The range of ranks that each place lies in, or -1 for the earlier crawls."""
    firsts = [job.first_rank + job.rows_of(n).start for n in range(job.partitions)]
    return np.searchsorted(firsts, places >> job.offset_bits, "right") - 1


def _answerers(job: TrimJob, places: Array) -> Array:
    ranges = ranges_of(job, places)
    of_earlier = (places >> job.offset_bits) * job.partitions // max(job.first_rank, 1)
    return np.where(ranges < 0, of_earlier, ranges)


def send_rows(
    work: Workspace, job: TrimJob, shuffle: RecordShuffle, sender: int, rows: Array, to: Array
) -> None:
    """Of three numbers each."""
    records = np.ascontiguousarray(rows, np.int64).reshape(-1).view(_ROW)
    shuffle.write(work, sender, records, to, job.partitions)


def _received(work: Workspace, job: TrimJob, shuffle: RecordShuffle, receiver: int) -> Array:
    rows = shuffle.read(work, receiver, range(job.partitions))
    return rows.view(np.int64).reshape(-1, 3)
