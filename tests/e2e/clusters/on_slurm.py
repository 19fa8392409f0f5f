"""`test_clusters.py` runs this in namespaces of its own."""

import signal
import subprocess

import engines
import pytest
from guarded import contents
from on_any import *  # noqa: F403
from trapping import two_crawls, wait_until

import crawlsift


@pytest.fixture(scope="module")
def slurm():
    with engines.slurm():
        assert subprocess.run(["sacct"], capture_output=True).returncode
        yield


@pytest.fixture
def executor(slurm):
    """More workers than an array may have."""
    yield "--executor", "slurm", "--workers", "3"
    subprocess.run(["scancel", "--me"], check=True)  # those whose driver was killed
    wait_until(lambda: not jobs())


def jobs(*options):
    return subprocess.check_output(
        ["squeue", "-h", "--array", "-o", "%i", *options], text=True
    ).split()


def test_ctrl_c_cancels_the_jobs_that_wait(executor, traps, tmp_path):
    closed = "--slurm", "partition=closed"
    driver = traps.start("ingest", tmp_path / "lake", *two_crawls(tmp_path), *executor, *closed)
    assert any("Waiting for Slurm (PartitionDown)" in line for line in driver.stderr)
    assert len(jobs()) == 3
    driver.send_signal(signal.SIGINT)
    assert "Traceback" not in driver.communicate()[1] and driver.returncode == 130
    assert not jobs()


def test_the_tasks_of_preempted_jobs_go_to_others(executor, traps, tmp_path):
    source = two_crawls(tmp_path)[0]
    driver = traps.start_until_held("verify_1", "ingest", tmp_path / "lake", source, *executor)
    first, *others = jobs("--states=RUNNING")
    subprocess.run(["scontrol", "requeue", first], check=True)
    subprocess.run(["scancel", *others], check=bool(others))
    said = driver.communicate()[1]
    assert driver.returncode == 0, said
    crawlsift.ingest(tmp_path / "clean", source)
    assert contents(tmp_path / "lake") == contents(tmp_path / "clean")


@pytest.mark.parametrize(
    ("option", "said"),
    [("partition=nowhere", "nvalid partition"), ("python=/no/python", "workers cannot start")],
)
def test_jobs_that_cannot_run_stop_it_with_their_cause(executor, traps, tmp_path, option, said):
    arguments = tmp_path / "lake", two_crawls(tmp_path)[0], *executor, "--slurm", option
    code, error = traps.run("ingest", *arguments)
    assert code == 1 and said in error and "Traceback" not in error, error
