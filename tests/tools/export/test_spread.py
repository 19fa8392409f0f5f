"""An export in separate tasks gives what the command gives."""

import cutting
import pytest
from lakes import words, write_crawl

import crawlsift
from crawlsift.engine.run import Run
from crawlsift.lake.lake import Lake
from crawlsift.tools.export.job import plan_export
from crawlsift.tools.export.options import ExportOptions
from crawlsift.tools.export.spread import SpreadExport
from crawlsift.tools.export.stages import Export


@pytest.fixture
def lake(tmp_path):
    texts = cutting.patchwork(1, 60)
    crawls = [write_crawl(tmp_path / n, texts[at : at + 40], 4) for n, at in (("b", 0), ("c", 20))]
    crawlsift.ingest(tmp_path / "lake", crawls, settings={"trim": "lines", "trim_min_bytes": 9})
    return tmp_path / "lake"


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def new_run(lake):
    return Run(Lake.open(lake), partition_documents=30)


def surveyed(lake, out, options=None):
    """Gives a function that opens the job as a new task does."""
    work, count = SpreadExport.start(new_run(lake), plan_export(new_run(lake), out, options))

    def task():
        return SpreadExport(new_run(lake), work)

    for partition in range(count):
        task().survey(partition)
    return task


def spread(lake, out, options=None):
    """Tasks run twice, as a retry may make them. Gives the files that each task wrote."""
    task = surveyed(lake, out, options)
    task().claim()
    written = [task().write(n) and task().write(n) for n in reversed(range(task().claim()))]
    assert task().finish()["written"] == sum(written) and not list(lake.glob("work/*"))
    return written[::-1]


def test_tasks_write_what_the_command_does_and_only_what_changed(tmp_path, lake):
    out, clean = tmp_path / "out", tmp_path / "clean"
    assert spread(lake, out) == [3, 3, 2]
    crawlsift.export(lake, clean)
    assert contents(out) == contents(clean)
    assert spread(lake, out) == []

    crawlsift.ingest(lake, write_crawl(tmp_path / "d", [words(9)]))
    crawlsift.remove(lake, "c")
    assert spread(lake, out) == [1]
    crawlsift.export(lake, clean)
    assert contents(out) == contents(clean) and not (out / "c").exists()


def test_tasks_annotate_as_the_command_does(tmp_path, lake):
    options = dict(format="jsonl", compression="gzip", rows="all", annotate=True, columns=["text"])
    assert spread(lake, tmp_path / "out", ExportOptions(**options)) == [3, 3, 2]
    crawlsift.export(lake, tmp_path / "clean", **options)
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_only_a_small_export_is_done_in_one_go(tmp_path, lake):
    write_crawl(tmp_path / "d", [words(60_000)])
    crawlsift.ingest(lake, tmp_path / "d")
    run, out = new_run(lake), tmp_path / "out"
    to_write = sum(path.stat().st_size for path in lake.glob("data/documents/*"))

    def in_one_go(most_bytes):
        return Export(run, plan_export(run, out)).in_one_go(most_bytes)

    assert in_one_go(to_write - 1) is None and not out.exists()
    assert in_one_go(to_write)["written"] == 9
    assert in_one_go(to_write - 1)["unchanged"] == 9
    assert in_one_go(0) is None


@pytest.mark.parametrize("has_claimed", [False, True])
def test_a_task_that_comes_late_spoils_no_newer_export(tmp_path, lake, has_claimed):
    out = tmp_path / "out"
    task = surveyed(lake, out)
    assert not has_claimed or task().claim()
    crawlsift.remove(lake, "b")
    crawlsift.export(lake, out)
    before = contents(out)
    if has_claimed:
        with pytest.raises(crawlsift.CrawlsiftError, match="Another export"):
            task().write(0)
    else:
        assert task().claim() is None
    assert contents(out) == before
