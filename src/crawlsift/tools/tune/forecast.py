"""What other thresholds would drop from a lake, by a random sample of its documents.

Two copies seldom fall into one sample, so each sampled document is compared with all that rank
before it: by signature, and then exactly with the most alike. A match counts only if it would
itself be kept, so the matches that a drop rests on are examined in turn, for a few rounds. Of a
document not examined, the lake's own decision is believed.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.lake.contexts import are_questions
from crawlsift.lake.corpus import Corpus, place_columns
from crawlsift.lake.groups import groups_of
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Decided, Published
from crawlsift.lake.rows import array_of, batches_of, read_whole
from crawlsift.measures.judging import Judge
from crawlsift.measures.measures import Measures
from crawlsift.measures.registry import JACCARD, further_measures
from crawlsift.minhash.matrix import as_matrix
from crawlsift.native.arrays import Numbers
from crawlsift.text.reasons import Reason
from crawlsift.tools.tune.examples import Match, described, varied
from crawlsift.tools.tune.nearest import Nearest
from crawlsift.tools.tune.sampling import Share, of_bytes, of_documents

_KEPT_CANDIDATES, _DROPPED_CANDIDATES = 24, 8
_ROUNDS = 6
_BYTES_AT_ONCE, _BYTES_HELD = 16_000_000, 128_000_000
_WITNESS = place_columns("kept_")
# An estimate from 128 minima is seldom this far under the true similarity.
_MARGIN = 0.15
_ANY = 1e-9


class Recorded(NamedTuple):
    """What the lake knows of a document."""

    rank: int
    """Through all the crawls."""
    dropped_at: float
    """The similarity at which it was dropped, or 0. Infinite if another measure dropped it."""


class Outcome(NamedTuple):
    """Each document's best match that stays: those that drop it, and those too weak to."""

    drops: list[Match]
    near_misses: list[Match]
    dropped: set[int]


def forecast(
    lake: Lake, published: Published, thresholds: Sequence[float], size: int, pairs: int
) -> dict[str, Any]:
    documents = Corpus.of(lake, published.settings, published.crawls)
    size = min(size, len(documents))
    sample, by_bytes = of_documents(documents, size), of_bytes(documents, size)
    sampled = set(sample.docs.tolist())
    due = sampled | set(by_bytes.docs.tolist())
    outcomes = _outcomes(documents, published.crawls, due, thresholds)
    sides = [
        [
            varied((m for m in ordered if m.document in sampled), pairs)
            for ordered in (sorted(outcome.drops), sorted(outcome.near_misses, reverse=True))
        ]
        for outcome in outcomes
    ]
    examples = described(documents, (match for both in sides for side in both for match in side))
    rows = []
    for threshold, outcome, both in zip(thresholds, outcomes, sides, strict=True):
        share, of_text = sample.share_of(outcome.dropped), by_bytes.share_of(outcome.dropped)
        above, below = ([examples[match] for match in side] for side in both)
        rows.append(
            {
                "threshold": threshold,
                "share": share.share,
                **_scaled(share, len(documents), "dropped", "low", "high"),
                "bytes_share": of_text.share,
                **_scaled(of_text, by_bytes.population, "bytes", "bytes_low", "bytes_high"),
                "above": next(iter(above), None),
                "below": next(iter(below), None),
                "pairs_above": above,
                "pairs_below": below,
            }
        )
    return {
        "documents": len(documents),
        "bytes": by_bytes.population,
        "sampled": size,
        "thresholds": rows,
    }


def _scaled(share: Share, whole: int, *names: str) -> dict[str, int]:
    return {name: round(part * whole) for name, part in zip(names, share, strict=True)}


def _outcomes(
    documents: Corpus, decided: list[Decided], due: set[int], thresholds: Sequence[float]
) -> list[Outcome]:
    examined: dict[int, list[Match]] = {}
    recorded = _recorded(documents, decided, np.array(sorted(due)))
    for _ in range(_ROUNDS):
        ranks = {document: recorded[document].rank for document in sorted(due)}
        pairs = _candidates(documents, decided, ranks, min(thresholds) - _MARGIN)
        examined |= {document: [] for document in due}
        for match in sorted(_verify(documents, pairs), reverse=True):
            examined[match.document].append(match)
        recorded |= _recorded(documents, decided, np.unique(pairs[:, 1]))
        outcomes = [_decide(examined, recorded, threshold) for threshold in thresholds]
        due = {match.earlier for outcome in outcomes for match in outcome.drops} - examined.keys()
        if not due:
            break
    return outcomes


def _candidates(
    documents: Corpus, decided: list[Decided], ranked: dict[int, int], least_share: float
) -> Numbers:
    """Rows of a document, of those whose ranks are given, and a likely match that ranks before."""
    sample, sample_ranks = np.array(list(ranked.items())).T
    signed = read_whole(documents.stored("signatures", sample, ["signature", "shingles"]))
    has_text = array_of(signed, "shingles").to_numpy() > 0
    numbers, signatures = sample[has_text], as_matrix(signed["signature"])[has_text]
    crawls = list(zip(decided, documents.starts, strict=False))
    by_itself = documents.settings.scope == "crawl"
    pairs = []
    for compared in [[crawl] for crawl in crawls] if by_itself else [crawls]:
        end = compared[-1][1] + compared[-1][0].crawl.documents
        own = slice(*np.searchsorted(numbers, [compared[0][1], end]))
        # Dropped documents would crowd the kept ones out of a single list.
        kept, dropped = (
            Nearest(sample_ranks[has_text][own], signatures[own], count, least_share)
            for count in (_KEPT_CANDIDATES, _DROPPED_CANDIDATES)
        )
        for entry, first in compared:
            witnesses, ranks = _witnesses_and_ranks(documents, entry, first)
            inside = numbers[slice(*np.searchsorted(numbers, [first, first + len(witnesses)]))]
            pairs.append(np.column_stack([inside, witnesses[inside - first]]))
            for rows, theirs in _signatures(documents.lake, entry):
                is_kept = witnesses[rows] < 0
                for nearest, which in (kept, is_kept), (dropped, ~is_kept):
                    nearest.offer(first + rows[which], ranks[rows[which]], theirs[which])
        for found in kept.found, dropped.found:
            pairs.append(np.column_stack([numbers[own].repeat(found.shape[1]), found.ravel()]))
    distinct = np.unique(np.concatenate(pairs), axis=0)
    return distinct[distinct[:, 1] >= 0]


def _witnesses_and_ranks(documents: Corpus, entry: Decided, first: int) -> Numbers:
    """For the rows of a crawl that starts at `first`. A row with no witness has -1."""
    rows = first + np.arange(entry.crawl.documents)
    tables = (piece.read() for piece in documents.decisions(rows, [*_WITNESS, "rank"]))
    found = (
        [documents.numbers_in(table, "kept_"), table["rank"].fill_null(0).to_numpy()]
        for table in tables
    )
    both: Numbers = np.hstack([np.empty((2, 0), np.int64), *found])
    both[1] += _first_rank(entry, first)
    return both


def _first_rank(entry: Decided, first: int) -> int:
    return first - (entry.decision.first_doc or 0)


def _signatures(lake: Lake, entry: Decided) -> Iterator[tuple[Numbers, NDArray[np.uint32]]]:
    """Batches of a crawl's documents that have text: their places in it, and their signatures."""
    done = 0
    for shard in lake.shards(entry.crawl):
        for batch in batches_of(lake, shard.signatures.file, ["signature", "shingles"]):
            rows = np.flatnonzero(batch["shingles"].to_numpy())
            yield done + rows, as_matrix(batch["signature"])[rows]
            done += len(batch)


def _verify(documents: Corpus, pairs: Numbers) -> Iterator[Match]:
    """The pairs, which ascend, with their exact similarity; less those that are distinct."""
    held: list[pa.Table] = []
    pairs = pairs[documents.contexts(pairs[:, 0]) == documents.contexts(pairs[:, 1])]
    pairs = pairs[groups_of(documents, pairs[:, 0]) == groups_of(documents, pairs[:, 1])]
    own, first = np.unique(pairs[:, 0]), 0
    for _, stop, read in documents.texts(own) if len(own) else ():
        held.append(read())
        if stop == len(own) or sum(table.nbytes for table in held) > _BYTES_HELD:
            last = int(np.searchsorted(pairs[:, 0], own[stop - 1], side="right"))
            yield from _verify_held(documents, pairs[first:last], pa.concat_tables(held))
            held, first = [], last


def _verify_held(documents: Corpus, pairs: Numbers, held: pa.Table) -> Iterator[Match]:
    """`held` has the first texts of the pairs. The second stream past."""
    own, own_of_pair = np.unique(pairs[:, 0], return_inverse=True)
    settings = documents.settings.model_copy(update={"threshold": _ANY, "verify": "exact"})
    judge = Judge(settings, Measures(documents.settings.model_copy(update={"verify": "exact"})))
    earlier, earlier_of_pair = np.unique(pairs[:, 1], return_inverse=True)
    texts = held["text"].cast(pa.large_string()).combine_chunks()
    sizes = pc.binary_length(texts).to_numpy()
    first = documents.pages(texts, own)._replace(is_question=are_questions(documents.contexts(own)))
    for start, stop, read in documents.texts(earlier):
        piece = read()["text"].cast(pa.large_string()).combine_chunks()
        second = documents.pages(piece, earlier[start:stop])
        due = np.flatnonzero((start <= earlier_of_pair) & (earlier_of_pair < stop))
        ours, theirs = own_of_pair[due], earlier_of_pair[due] - start
        total = np.cumsum(sizes[ours] + pc.binary_length(piece).to_numpy()[theirs])
        for part in np.split(
            np.arange(len(due)), np.flatnonzero(np.diff(total // _BYTES_AT_ONCE)) + 1
        ):
            if len(part):
                sides = first.take(ours[part]), second.take(theirs[part])
                found, reasons = judge.verdicts(JACCARD, *sides, None)
                alike = reasons <= Reason.UNLIKE
                yield from map(Match, found[alike].tolist(), *pairs[due[part][alike]].T.tolist())


def _recorded(documents: Corpus, decided: list[Decided], numbers: Numbers) -> dict[int, Recorded]:
    if not len(numbers):
        return {}
    measure = ["measure"] if further_measures(documents.settings) else []
    rows = read_whole(documents.decisions(numbers, ["rank", "jaccard", *measure]))
    firsts = np.array([*map(_first_rank, decided, documents.starts)])
    crawls = np.searchsorted(documents.starts, numbers, side="right") - 1
    ranks = firsts[crawls] + rows["rank"].fill_null(0).to_numpy()
    similarity = rows["jaccard"].fill_null(0).to_numpy()
    if measure:
        by_another = pc.not_equal(rows["measure"], JACCARD).fill_null(False).to_numpy()
        similarity = np.where(by_another, np.inf, similarity)
    found = map(Recorded, ranks.tolist(), similarity.tolist())
    return dict(zip(numbers.tolist(), found, strict=True))


def _decide(
    examined: dict[int, list[Match]], recorded: dict[int, Recorded], threshold: float
) -> Outcome:
    outcome = Outcome([], [], set())

    def stays(match: Match) -> bool:
        if match.earlier in examined:
            return match.earlier not in outcome.dropped
        return recorded[match.earlier].dropped_at < threshold

    for document in sorted(examined, key=recorded.__getitem__):
        best = next(filter(stays, examined[document]), None)
        if recorded[document].dropped_at == np.inf:
            outcome.dropped.add(document)
        elif best and best.jaccard >= threshold:
            outcome.dropped.add(document)
            outcome.drops.append(best)
        elif best:
            outcome.near_misses.append(best)
    return outcome
