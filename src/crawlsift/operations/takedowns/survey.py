"""What some rules come to in a lake: the rows that they cover."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from crawlsift.errors import DamageError
from crawlsift.lake.coverage import Coverage, is_forgotten
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Crawl
from crawlsift.lake.rows import batches_of
from crawlsift.lake.rules import Rule, Term
from crawlsift.lake.segments import is_of_format_2
from crawlsift.lake.takedown import is_of_earlier_release
from crawlsift.runner.context import Context

_HASH = ["hash_high", "hash_low"]
_HITS = pa.schema(
    {"crawl": pa.string(), "file": pa.string(), "row": pa.int64(), "term": pa.int64()}
    | dict.fromkeys(_HASH, pa.uint64())
)


@dataclass
class Survey:
    hits: pa.Table
    """Each row with each term of the given rules that covers it, by its number."""
    numbers: dict[Term, int]
    untouched: dict[str, Crawl] = field(default_factory=dict)
    """The crawls whose copies honour all the rules as they are."""
    to_restore: Counter[str] = field(default_factory=Counter)

    def rows(self) -> dict[str, int]:
        places = self.hits.group_by(["crawl", "file", "row"]).aggregate([])
        counted = places.group_by("crawl").aggregate([([], "count_all")]).to_pylist()
        return dict(sorted((each["crawl"], each["count_all"]) for each in counted))


def survey(
    ctx: Context, crawls: list[Crawl], rules: Collection[Rule], given: Iterable[Rule]
) -> Survey:
    """It reads each index once, and no text."""
    terms = dict.fromkeys(term for rule in given for term in rule.terms())
    coverage, numbers = Coverage(rules), {term: number for number, term in enumerate(terms)}
    found, hits, is_sound = Survey(_HITS.empty_table(), numbers), [], ctx.lake.inventory()
    for done, crawl in enumerate(crawls):
        ctx.progress("Looking for rows", done, len(crawls))
        with suppress(DamageError):  # it is rebuilt under the rules, or reported
            shards, is_touched = ctx.lake.shards(crawl), _has_leftovers(ctx.lake, crawl)
            files: dict[Blob, dict[int, tuple[str, int]]] = {}
            for shard in shards:
                index, rows = shard.documents.index, shard.documents.rows
                start = index.member.start if index.member else 0
                files.setdefault(index.whole, {})[start] = shard.path, rows
            for file, members in files.items():
                own, is_amiss, to_restore = _in_file(ctx.lake, coverage, numbers, file, members)
                hits += [
                    each.add_column(0, "crawl", pa.repeat(crawl.name, len(each))) for each in own
                ]
                found.to_restore += Counter({crawl.name: to_restore})
                is_touched |= is_amiss or not is_sound(file)
            if not is_touched:
                found.untouched[crawl.name] = crawl
    found.hits = pa.concat_tables([found.hits, *hits])
    return found


def _has_leftovers(lake: Lake, crawl: Crawl) -> bool:
    """Whether it needs a job even if no row of it is covered."""
    return is_of_earlier_release(crawl.rules) or any(map(is_of_format_2, lake.shards(crawl)))


def _in_file(
    lake: Lake,
    coverage: Coverage,
    numbers: Mapping[Term, int],
    file: Blob,
    members: dict[int, tuple[str, int]],
) -> tuple[list[pa.Table], bool, int]:
    """`members` has the path and the size of each shard, by the row at which it starts."""
    starts = np.array(sorted(members))
    paths, sizes = zip(*(members[start] for start in starts.tolist()), strict=True)
    hits, is_amiss, to_restore, first = [], False, 0, 0
    for batch in batches_of(lake, file, None):
        found, covered = list(coverage.hits(batch)), np.zeros(len(batch), np.bool_)
        covered[[row for row, _ in found]] = True
        in_file, forgotten = np.arange(first, first := first + len(batch)), is_forgotten(batch)
        which = np.searchsorted(starts, in_file, side="right") - 1
        in_shard = in_file - starts[which]
        is_own = (which >= 0) & (in_shard < np.array(sizes)[which])
        restorable = int(np.count_nonzero(forgotten & ~covered & is_own))
        to_restore += restorable
        is_amiss |= bool(restorable or (covered & ~forgotten).any())
        if own := [(row, numbers[key]) for row, key in found if key in numbers and is_own[row]]:
            rows, terms = np.array(own).T
            columns = pa.array(paths).take(which[rows]), in_shard[rows], terms
            hashes = batch.select(_HASH).take(rows).columns
            hits.append(pa.table([*columns, *hashes], names=_HITS.names[1:]))
    return hits, is_amiss, to_restore
