"""An export in separate tasks gives what the command gives."""

import cutting
import pytest
from lakes import words, write_crawl

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.export.exporter import Export
from crawlsift.pipeline.export.options import ExportOptions
from crawlsift.pipeline.export.plan import plan_export
from crawlsift.pipeline.export.stages import EXPORT, SupersededError
from crawlsift.pipeline.export.tasks import ExportJob, with_partitions
from crawlsift.runner.context import Context


@pytest.fixture
def lake(tmp_path):
    texts = cutting.patchwork(1, 60)
    crawls = [write_crawl(tmp_path / n, texts[at : at + 40], 4) for n, at in (("b", 0), ("c", 20))]
    crawlsift.ingest(tmp_path / "lake", crawls, settings={"trim": "lines", "trim_min_bytes": 9})
    return tmp_path / "lake"


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def new_run(lake):
    return Context(Lake.open(lake), partition_documents=30)


def surveyed(lake, out, options=None):
    """Gives a function that performs a stage's tasks, each as a new process would."""
    job = ExportJob(outputs=[plan_export(new_run(lake), out, options)])
    job_id = with_partitions(new_run(lake), Workspace.start(new_run(lake).lake, job)).id

    def stage(name):
        (own,) = (each for each in EXPORT.stages if each.name == f"{name}_export")
        numbers = range(len(own.tasks(Workspace(new_run(lake).lake, job_id))))
        runs = {number: new_run(lake) for number in reversed(numbers)}
        done = [EXPORT.perform(run, Workspace(run.lake, job_id), own, n) for n, run in runs.items()]
        return done[::-1]

    stage("survey")
    return stage


def spread(lake, out, options=None):
    """Tasks run twice, as a retry may make them. Gives the files that each task wrote."""
    stage = surveyed(lake, out, options)
    for name in ("claim", "claim", "write"):
        stage(name)
    written = [task["files"] for task in stage("write")]
    assert stage("finish")[0][0]["written"] == sum(written) and not list(lake.glob("work/*"))
    return written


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


def test_an_export_is_small_by_what_it_has_to_write(tmp_path, lake):
    write_crawl(tmp_path / "d", [words(60_000)])
    crawlsift.ingest(lake, tmp_path / "d")
    run, out = new_run(lake), tmp_path / "out"
    to_write = sum(path.stat().st_size for path in lake.glob("data/documents/*"))

    def is_small(most_bytes):
        return Export(run, plan_export(run, out)).is_small(most_bytes)

    assert is_small(to_write) and not is_small(to_write - 1) and not out.exists()
    assert crawlsift.export(lake, out)["written"] == 9
    assert is_small(to_write - 1) and not is_small(0)


@pytest.mark.parametrize("has_claimed", [False, True])
def test_a_task_that_comes_late_spoils_no_newer_export(tmp_path, lake, has_claimed):
    out = tmp_path / "out"
    stage = surveyed(lake, out)
    if has_claimed:
        stage("claim")
    crawlsift.remove(lake, "b")
    crawlsift.export(lake, out)
    before = contents(out)
    if has_claimed:
        with pytest.raises(crawlsift.CrawlsiftError, match="Another export"):
            stage("write")
    else:
        with pytest.raises(SupersededError):
            stage("claim")
    assert contents(out) == before
