"""Worker processes. The oracle is the same command on threads."""

import signal
import subprocess
import sys

import psutil
import pyarrow as pa
import pytest
from lakes import cli, templated_texts
from trapping import Traps, ends_as_one_process_does, files_in, two_crawls, wait_until

import crawlsift
from crawlsift.runner import context, workers

PROCESSES = ("--executor", "processes", "--workers", 2)


@pytest.fixture
def traps(tmp_path):
    (tmp_path / "traps").mkdir()
    return Traps(tmp_path / "traps")


@pytest.mark.slow
def test_killed_workers_and_drivers_change_nothing(traps, tmp_path):
    ends_as_one_process_does(traps, tmp_path, two_crawls(tmp_path), tmp_path / "lake", *PROCESSES)


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_driver(traps, tmp_path, how):
    driver = traps.start_until_held("sign", "ingest", "lake", *two_crawls(tmp_path), *PROCESSES)
    children = psutil.Process(driver.pid).children()
    assert len(children) == 2
    driver.send_signal(how)
    assert "Traceback" not in driver.communicate()[1]
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children), 60)


@pytest.mark.slow
def test_a_task_that_kills_every_worker_stops_the_run(traps, tmp_path):
    traps.set("always-kill.normalize")
    code, said = traps.run("ingest", "lake", two_crawls(tmp_path)[0], *PROCESSES)
    assert code == 1 and "lost its worker 4 times" in said and "Traceback" not in said


def test_a_script_needs_no_main_guard(tmp_path):
    sources = list(map(str, two_crawls(tmp_path)))
    options = "dropped='dropped', executor='processes', workers=2"
    script = f"import crawlsift\nprint('ran')\ncrawlsift.dedupe({sources}, output='out', {options})"
    (tmp_path / "job.py").write_text(script)
    assert subprocess.check_output([sys.executable, "job.py"], cwd=tmp_path, text=True) == "ran\n"
    crawlsift.dedupe(sources, output=tmp_path / "clean", dropped=tmp_path / "clean-dropped")
    assert files_in(tmp_path / "out") == files_in(tmp_path / "clean") != {}
    assert files_in(tmp_path / "dropped") == files_in(tmp_path / "clean-dropped") != {}


@pytest.mark.slow
def test_a_table_in_memory():
    table = pa.table({"text": templated_texts(1, 70)})
    options = {"annotate": True, "settings": {"trim": "lines"}}
    expected = crawlsift.dedupe(table, **options)
    assert crawlsift.dedupe(table, **options, executor="processes", workers=1) == expected


def test_an_error_in_a_worker_reads_as_it_does_in_one_process(tmp_path):
    sources = two_crawls(tmp_path)
    (sources[0] / "part-0001.parquet").write_bytes(b"no Parquet")
    errors = []
    for executor in ("threads", "processes"):
        with pytest.raises(crawlsift.IngestError) as error:
            crawlsift.ingest(tmp_path / executor, sources, executor=executor, workers=1)
        errors.append(error.value.result["failed"])
        runs = crawlsift.sql(tmp_path / executor, "SELECT executor, decided, failed FROM runs")
        assert runs == [{"executor": executor, "decided": ["b"], "failed": ["a"]}]
    assert errors[0] == errors[1] and "part-0001.parquet" in errors[0]["a"]


@pytest.mark.parametrize(
    ("cores", "source_bytes", "chosen"),
    [(2, 10**12, "threads"), (32, 10**8, "threads"), (32, 10**10, "processes")],
)
def test_processes_are_chosen_for_large_work_on_many_cores(
    monkeypatch, cores, source_bytes, chosen
):
    monkeypatch.setattr(context, "_cores", lambda: cores)
    ctx = context.Context(None)
    ctx.workers.choose_for(ctx, source_bytes)
    assert ctx.workers.name == chosen


def test_a_worker_of_another_version_says_so(tmp_path):
    from crawlsift.runner.worker import handle

    with pytest.raises(crawlsift.UsageError, match=r"has crawlsift .*, and this is 0\.0\.1"):
        workers.take_answer(None, None, handle(b"0.0.1\nwhat it cannot read"))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--executor", "spark"], "must be one of threads, processes, ray, slurm"),
        (["--workers", "0"], "must be 1 or more"),
        (["--slurm", "partition=cpu"], "is for --executor slurm"),
        (["--executor", "slurm", "--slurm", "cpu"], "KEY=VALUE"),
    ],
)
def test_wrong_options_leave_no_lake(tmp_path, options, said):
    ran = cli("ingest", tmp_path / "lake", *two_crawls(tmp_path), *options)
    assert ran.code == 2 and said in ran.err and not (tmp_path / "lake").exists()
