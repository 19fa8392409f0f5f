"""Later crawls keep their files where a change cannot reach them, and never where it can."""

from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from guarded import delete
from lakes import decisions, outcomes, words
from late_crawls import MENU, History, write_files

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.pipeline.carry import changes


def test_a_history_equals_a_clean_run(tmp_path):
    """tests/e2e has more, under other settings."""
    settings = {"keep": "longest", "trim": "lines", "trim_min_bytes": 0}
    work = History(tmp_path, 1, settings).go(steps=3, clean_every=3)
    assert 0 < work["carried"] < work["decided"]


def test_a_history_under_the_defaults_equals_a_clean_run(tmp_path):
    settings = {"boilerplate": "ignore", "keep_distinct": True, "reposts": True}
    history = History(tmp_path, 2, settings)
    assert history.go(steps=4, clean_every=4)["decided"]
    # Which documents the second check has kept is no part of any view.
    stored = [
        pa.concat_tables(
            pq.read_table(lake / f.path)
            for e in Lake.open(lake).state().published.crawls
            for f in e.decision.files
        )
        for lake in (history.lake, tmp_path / "clean-4")
    ]
    assert stored[0].equals(stored[1]) and len(stored[0]["close_row"].drop_null()) > 5


def page(name, start, count=100, score=0):
    return name, words(count, start), score


class Three:
    """A first crawl that is about to change, and two that follow. `b` is of no concern to it."""

    def __init__(self, folder, first, last, **settings):
        self.folder, self.lake = folder, folder / "lake"
        crawls = {"a": first, "b": [page("b", 50_000)], "c": last}
        sources = [write_files(folder / name, {"m": rows}) for name, rows in crawls.items()]
        crawlsift.ingest(self.lake, sources, settings={"keep_distinct": False} | settings)

    def change(self, rows):
        return crawlsift.ingest(self.lake, write_files(self.folder / "a", {"m": rows}))

    def witnesses(self, view):
        rows = crawlsift.sql(self.lake, f"SELECT kept_id FROM {view} WHERE crawl = 'c'")
        return [row["kept_id"] for row in rows]


def files_of(lake):
    crawls = Lake.open(lake).state().published.crawls
    return {e.crawl.name: (e.decision.parts, e.trim.cuts, e.trim.units) for e in crawls}


def test_an_unrelated_first_crawl_leaves_later_files_and_exports_alone(tmp_path):
    last = [page("near", 2), ("cut", f"{words(100)}\n{words(200, 7000)}", 0)]
    three = Three(tmp_path, [page("a", 0)], last, trim="passages")
    crawlsift.export(three.lake, tmp_path / "out")
    before = files_of(three.lake)

    done = crawlsift.ingest(three.lake, write_files(tmp_path / "A", {"m": [page("A", 9000)]}))
    assert done["decided"] == ["A", "a", "b", "c"]
    assert done["carried"] == done["carried_cuts"] == ["a", "b", "c"]
    assert files_of(three.lake).items() > before.items()
    assert crawlsift.export(three.lake, tmp_path / "out")["written"] == 1
    assert three.witnesses("cuts") == ["a"]
    assert crawlsift.check(three.lake, all=True)["faults"] == []
    assert crawlsift.remove(three.lake, "A")["carried"] == ["a", "b", "c"]


X, IGNORE = page("x", 0, score=2), {"boilerplate": "ignore"}
UNDER_MENU = [(f"m{n}", f"{MENU}\n{words(40, 1000 * n)}", 0) for n in range(1, 11)]
BARE, FRAMED = page("bare", 20_000, 200), ("framed", f"{MENU}\n{words(200, 20_000)}", 0)
# The first crawl before and after, the last crawl's page, the settings, and its witness then.
CHANGES = {
    "a name": ([X], [page("renamed", 0)], page("c", 2), {}, "renamed"),
    # No kept document changes, and the copy of y had taken over its witness.
    "a dropped original": ([X, page("y", 2)], [X], page("c", 2), IGNORE, "x"),
    # Nor does it here, where the copy is like that witness only without the first crawl's menu.
    "an original's boilerplate": (
        [*UNDER_MENU, BARE, FRAMED],
        [*UNDER_MENU, BARE],
        FRAMED,
        IGNORE,
        None,
    ),
    "the order": (
        [X, page("y", 16, score=1)],
        [X, page("y", 16, score=3)],
        page("c", 8),
        {"keep": "score desc"},
        "y",
    ),
    "what is compared": (UNDER_MENU[:9], UNDER_MENU, ("c", words(41, 1000), 0), IGNORE, "m1"),
}


@pytest.mark.parametrize("what", CHANGES)
def test_a_change_reaches_just_the_crawl_that_meets_it(tmp_path, what):
    first, then, last, settings, witness = CHANGES[what]
    three = Three(tmp_path, first, [last], **settings)
    assert three.change(then)["carried"] == ["b"]
    assert three.witnesses("decisions") == [witness]


def test_a_line_that_changes_reaches_the_cuts_that_rest_on_it(tmp_path):
    def lined(name, start, *lines):
        return name, "\n".join([words(100, start), *lines]), 0

    line, other = words(30, 3000), words(30, 4000)
    three = Three(tmp_path, [lined("x", 0, line)], [lined("c", 2000, line, other)], trim="lines")
    gained = [lined("x", 0, line), lined("y", 1000, other)], ["b"], ["x", "y"]
    moved = [lined("x", 0, other), lined("y", 1000, line)], ["b"], ["x", "y"]
    lost = [lined("x", 0, other), lined("y", 1000)], [], ["x"]
    for rows, stand, witnesses in gained, moved, lost:
        done = three.change(rows)
        assert (done["carried"], done["carried_cuts"]) == (["b", "c"], stand)
        assert sorted(three.witnesses("cuts")) == witnesses


def test_cuts_that_may_lead_through_a_changed_cut_are_made_again(tmp_path):
    """No passage comes, goes or moves: the page `d` only repeats more of `e`."""

    def first(repeated):
        return [page("e", 0, 200), ("d", f"{words(200, 3000)} {words(repeated)}", 0)]

    last = [("c", f"{words(300, 7000)} {words(40, 3160)} {words(15)}", 0)]
    three = Three(tmp_path, first(30), last, trim="passages", trim_min_tokens=20)
    assert three.change(first(60))["carried_cuts"] == []
    assert sorted(three.witnesses("cuts")) == ["d", "e"]


def test_too_large_a_change_or_a_lost_old_file_has_all_decided_again(tmp_path):
    three = Three(tmp_path, [page("x", 0)], [page("c", 5000)])
    for n, limit in enumerate(["MOST_ROWS", "MOST_BYTES_COMPARED", "MOST_BYTES_SEARCHED"], 1):
        with mock.patch.object(changes, limit, 30):
            done = three.change([page("x", 1000 * n)])
        assert (done["decided"], done["carried"]) == (["a", "b", "c"], [])
    assert three.change([page("x", 4000)])["carried"] == ["b", "c"]

    lake = Lake.open(three.lake)
    delete(three.lake / lake.shards(lake.state().crawls["a"])[0].keys.file.path)
    done = three.change([page("x", 0)])
    assert (done["decided"], done["carried"]) == (["a", "b", "c"], [])


@pytest.mark.parametrize(
    "settings", [{}, {"order": "newest", "keep": "score desc", "duplicate_key": "url"}], ids=str
)
def test_a_crawl_that_a_change_meets_verifies_only_what_that_affects(tmp_path, settings):
    pairs = [page(f"{n}-{k}", 1000 * n + k * (n % 3)) for n in range(1, 31) for k in (0, 1)]
    chain = [page(f"link-{n}", 6 * n) for n in range(1, 9)]  # which a new first link turns over
    old = write_files(tmp_path / "m", {"a": pairs[:30], "b": chain + pairs[30:]})
    late = write_files(tmp_path / ("z" if settings else "a"), {"m": [page("link-0", 0)]})
    lake = tmp_path / "lake"

    def comparisons():
        return Lake.open(lake).state().published.crawls[-1].decision.comparisons

    crawlsift.ingest(lake, old, settings=settings)
    before, at_first = outcomes(lake), comparisons()
    crawlsift.ingest(lake, late)
    crawlsift.ingest(tmp_path / "clean", old, late, settings=settings)
    assert decisions(lake) == decisions(tmp_path / "clean")
    assert sum(outcomes(lake)[name] != before[name] for name, *_ in chain) == len(chain)
    assert comparisons() <= len(chain) < at_first / 2
