"""What some rules come to in a lake: the rows that they cover."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from crawlsift.engine.run import Run
from crawlsift.errors import DamageError, UsageError
from crawlsift.lake.coverage import Coverage, is_forgotten
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Crawl, Documents, State
from crawlsift.lake.rows import RowReader, batches_of, read_whole
from crawlsift.lake.rules import Key, Rule

_HASH = ["hash_high", "hash_low"]
_HITS = pa.schema(
    {"crawl": pa.string(), "file": pa.string(), "row": pa.int64(), "rule": pa.int64()}
    | dict.fromkeys(_HASH, pa.uint64())
)


@dataclass
class Survey:
    hits: pa.Table
    """Each row with each of the given rules that covers it, by its number."""
    untouched: dict[str, Crawl] = field(default_factory=dict)
    """The crawls whose copies honour all the rules as they are."""
    to_restore: Counter[str] = field(default_factory=Counter)

    def rows(self) -> dict[str, int]:
        places = self.hits.group_by(["crawl", "file", "row"]).aggregate([])
        counted = places.group_by("crawl").aggregate([([], "count_all")]).to_pylist()
        return dict(sorted((each["crawl"], each["count_all"]) for each in counted))


def survey(run: Run, crawls: list[Crawl], rules: Iterable[Rule], given: Iterable[Key]) -> Survey:
    """It reads each index once, and no text."""
    coverage, numbers = Coverage(rules), {key: number for number, key in enumerate(given)}
    found, hits, is_sound = Survey(_HITS.empty_table()), [], run.lake.inventory()
    for done, crawl in enumerate(crawls):
        run.progress("Looking for rows", done, len(crawls))
        with suppress(DamageError):  # it is rebuilt under the rules, or reported
            shards, is_touched = run.lake.shards(crawl), False
            files: dict[Blob, dict[int, tuple[str, int]]] = {}
            for shard in shards:
                index, rows = shard.documents.index, shard.documents.rows
                start = index.member.start if index.member else 0
                files.setdefault(Blob(path=index.path, size=index.size), {})[start] = (
                    shard.path,
                    rows,
                )
            for file, members in files.items():
                own, is_amiss, to_restore = _in_file(run.lake, coverage, numbers, file, members)
                hits += [
                    each.add_column(0, "crawl", pa.repeat(crawl.name, len(each))) for each in own
                ]
                found.to_restore += Counter({crawl.name: to_restore})
                is_touched |= is_amiss or not is_sound(file)
            if not is_touched:
                found.untouched[crawl.name] = crawl
    found.hits = pa.concat_tables([found.hits, *hits])
    return found


def _in_file(
    lake: Lake,
    coverage: Coverage,
    numbers: Mapping[Key, int],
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
            rows, rules = np.array(own).T
            columns = pa.array(paths).take(which[rows]), in_shard[rows], rules
            hashes = batch.select(_HASH).take(rows).columns
            hits.append(pa.table([*columns, *hashes], names=_HITS.names[1:]))
    return hits, is_amiss, to_restore


class Places:
    """Views call a row that has no id FILE#ROW. There is such a row in each crawl, and it may be
    another tomorrow, so a rule for one goes by its text."""

    def __init__(self, lake: Lake, state: State) -> None:
        self._lake, self._state = lake, state

    @cached_property
    def _copies(self) -> dict[str, dict[str, Documents]]:
        """By path, with and without the crawl before it, and then by crawl."""
        copies: dict[str, dict[str, Documents]] = {}
        for crawl in self._state.by_name():
            with suppress(DamageError):
                for shard in self._lake.shards(crawl):
                    for path in (shard.path, f"{crawl.name}/{shard.path}"):
                        copies.setdefault(path, {})[crawl.name] = shard.documents
        return copies

    def resolved(self, rule: Rule) -> Rule:
        if not (rule.kind == "id" and (named := re.fullmatch(r"(.+)#([0-9]{1,18})", rule.value))):
            return rule
        texts, row = {}, np.array([int(named[2])])
        for crawl, copy in self._copies.get(named[1], {}).items():
            if row < copy.rows:
                pieces = RowReader(self._lake, [(copy.index, copy.rows)]).pieces(
                    row, ["id", *_HASH]
                )
                id, high, low = read_whole(pieces).to_pylist()[0].values()
                if id is None and high is not None:
                    texts[f"{high:016x}{low:016x}"] = crawl
        if len(names := list(texts.values())) > 1:
            raise UsageError(
                f"{rule.value} is a place in {names[0]} and in {names[1]}, with different texts. "
                f"Put the crawl before it, as in {names[0]}/{rule.value}."
            )
        return rule.model_copy(update={"texts": tuple(texts)})
