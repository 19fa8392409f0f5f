import os

import pytest

from crawlsift.errors import CrawlError
from crawlsift.formats.listing import is_shard, list_shards, strip_extensions
from crawlsift.formats.options import ReadOptions
from crawlsift.storage.opening import open_folder


def listed(root, paths, **options):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    shards, unknown, *_ = list_shards(open_folder(root), ReadOptions(**options))
    return [shard.path for shard in shards], unknown


def test_shards_sort_by_the_bytes_of_their_whole_path(tmp_path):
    paths = ["B.csv", "a-b.csv", "a.csv", "a/z.csv", "day=1/p.parquet", "é.csv", "～.csv", "😀.csv"]
    assert listed(tmp_path, reversed(paths)) == (paths, [])


def test_housekeeping_is_left_out_and_notes_are_reported(tmp_path):
    silent = ["_SUCCESS", ".p.parquet.crc", "p.crc", ".git/x.json", "_temporary/0/p.parquet"]
    silent += ["_delta_log/0.json", "_common_metadata", "__MACOSX/p.parquet", "~$p.csv"]
    notes = ["LICENSE-MIT.txt", "README.md", "SHA256SUMS", "_old/p.parquet", "manifest.json"]
    shards = ["_day=1/p.parquet", "licenses.csv", "p.parquet", "readme.jsonl"]
    assert listed(tmp_path, silent + notes + shards) == (shards, notes)


def test_a_file_of_unknown_type_fails_by_name_or_is_reported(tmp_path):
    with pytest.raises(CrawlError, match=r"b\.xlsx.*include.*on_bad_file=skip"):
        listed(tmp_path, ["a.csv", "b.xlsx"])
    assert listed(tmp_path, [], on_bad_file="skip") == (["a.csv"], ["b.xlsx"])
    assert listed(tmp_path, [], include="*.csv") == (["a.csv"], [])


@pytest.mark.parametrize(
    "include", ["segments/*/wet/*", "segments/*/wet/", "*.wet.gz", "**/wet/*.gz", "./*/wet"]
)
def test_include_picks_the_wet_files_of_common_crawl(tmp_path, include):
    paths = ["segments/1/wet/a.warc.wet.gz", "segments/1/warc/a.warc.gz", "wet.paths.gz"]
    paths.append("segments/1/wat/a.warc.wat.gz")
    assert listed(tmp_path, paths, include=include) == (paths[:1], [])


@pytest.mark.parametrize("name", ["a[1].csv", "_a.csv"])
def test_include_takes_a_file_by_its_own_name(tmp_path, name):
    assert listed(tmp_path, [name, "b.csv"], include=name) == ([name], [])


def test_no_shards_is_a_error(tmp_path):
    with pytest.raises(CrawlError, match=r"no shards, only notes\.txt"):
        listed(tmp_path, ["_SUCCESS", "notes.txt"], on_bad_file="skip")
    with pytest.raises(CrawlError, match=r"'\*\.csv' matches no file.*notes\.txt"):
        listed(tmp_path, [], include="*.csv")


def test_a_name_that_is_not_utf8_is_named(tmp_path):
    with pytest.raises(CrawlError, match=r"caf\\xe9\.csv.*Rename"):
        listed(tmp_path, [os.fsdecode(b"caf\xe9.csv")])


@pytest.mark.parametrize(
    ("path", "stem"),
    [
        ("v1.2/2026.01.json.gz", "v1.2/2026.01"),
        ("a.warc.wet.gz", "a"),
        ("part-0.c000.snappy.parquet", "part-0.c000"),
        ("Pages.CSV", "Pages"),
        ("a.csv.jsonl.zst", "a.csv"),
        ("a.gz", "a.gz"),
        ("a.warc.wat.gz", "a.warc.wat.gz"),
        ("a.csv/b", "a.csv/b"),
    ],
)
def test_only_known_extensions_are_stripped(path, stem):
    assert strip_extensions(path) == stem
    assert is_shard(path) == (path != stem)
