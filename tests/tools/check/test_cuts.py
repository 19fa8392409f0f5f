"""`check` finds cuts that are wrong, though their files match their checksums."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from guarded import contents, copy, flip
from lakes import write_crawl

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import TrimPart
from crawlsift.lake.views.script import repair_views_file

CRAWLS = {
    "a": ["the café's menu\nfirst story", "second story\nthe café's menu\n"],
    "b": ["a third day\nthe café's menu\n", "a third day\nthe café's menu\n", "the last"],
}


@pytest.fixture(scope="module")
def sound(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuts")
    settings = {"trim": request.param, "trim_min_bytes": 0, "trim_min_tokens": 3}
    crawls = [write_crawl(folder / name, texts) for name, texts in CRAWLS.items()]
    crawlsift.ingest(folder / "lake", crawls, settings=settings)
    found = crawlsift.check(folder / "lake", all=True)
    assert (found["faults"], found["warnings"], found["cuts"]) == ([], [], 2)
    return folder / "lake"


def falsify(path, kind, values, at=1):
    """Give the one cut of a crawl other values, in a file that is stored as any other."""
    lake = Lake.open(path)
    published = lake.state().published
    crawls, b = list(published.crawls), published.crawls[at]
    table = pq.read_table(path / getattr(b.trim, kind)[0].file.path)
    table = pa.Table.from_pylist([row | values for row in table.to_pylist()], table.schema)
    with lake.folder.staging() as staged:
        pq.write_table(table, staged)
        trim = b.trim.model_copy(update={kind: [TrimPart(first=0, file=lake.store(staged, kind))]})
    crawls[at] = b.model_copy(update={"trim": trim})
    wrong = published.model_copy(update={"crawls": crawls})
    lake.commit(lambda state: state.model_copy(update={"published": wrong}))
    repair_views_file(lake)


@pytest.mark.parametrize(
    ("sound", "kind", "values", "problem"),
    [
        ("passages", "cuts", {"kept_rank": 1}, "text that does not stay in its witness"),
        ("lines", "cuts", {"kept_rank": 1}, "text that does not stay in its witness"),
        ("lines", "cuts", {"kept_crawl": "b", "kept_rank": 1}, "no witness that is kept"),
        ("lines", "cuts", {"kept_crawl": "b", "kept_rank": 2}, "a witness that is not earlier"),
        ("lines", "cuts", {"rank": 2}, "not of the same documents"),
        ("lines", "cuts", {"start": 11}, "spans that their cuts do not bear out"),
        ("lines", "spans", {"stays": [{"start": 0, "end": 5}]}, "their cuts do not bear out"),
        ("lines", "spans", {"blocks": []}, "their cuts do not bear out"),
        ("lines", "spans", {"blank": True}, "It has 1 as left_blank, the manifest 0."),
    ],
    indirect=["sound"],
)
def test_a_wrong_cut_is_found(sound, tmp_path, kind, values, problem):
    lake = copy(sound, tmp_path / "lake")
    falsify(lake, kind, values)
    fault, *_ = crawlsift.check(lake)["faults"]
    assert fault["crawl"] == "b" and problem in fault["problem"]


@pytest.mark.parametrize("sound", ["lines"], indirect=True)
def test_damaged_units_are_made_again_with_all_that_rests_on_them(sound, tmp_path):
    lake = copy(sound, tmp_path / "lake")
    flip(lake / Lake.open(lake).state().published.crawls[0].trim.units[0].file.path)
    assert [fault["crawl"] for fault in crawlsift.check(lake)["faults"]] == ["a"]
    assert crawlsift.status(lake)["pending"] == {"a": "trim", "b": "trim"}
    done = crawlsift.ingest(lake)
    assert (done["decided"], done["trimmed"]) == ([], ["a", "b"])
    assert crawlsift.check(lake)["ok"] and contents(lake) == contents(sound)


def test_cuts_go_by_rank_and_not_by_name(tmp_path):
    lake, settings = tmp_path / "lake", {"trim": "lines", "trim_min_bytes": 0, "order": "newest"}
    crawls = [write_crawl(tmp_path / n, t) for n, t in zip("zb", CRAWLS.values(), strict=True)]
    crawlsift.ingest(lake, crawls, settings=settings)
    found = crawlsift.check(lake, all=True)
    assert (found["faults"], found["cuts"]) == ([], 2)
    falsify(lake, "cuts", {"kept_crawl": "b", "kept_rank": 0}, at=0)
    (fault,) = crawlsift.check(lake)["faults"]
    assert fault["crawl"] == "z" and "a witness that is not earlier" in fault["problem"]
