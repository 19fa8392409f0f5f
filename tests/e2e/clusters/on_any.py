"""What holds on every cluster. Each file that imports these gives the fixture `executor`."""

import subprocess
import sys

import buckets
import pytest
from trapping import Traps, ends_as_one_process_does, files_in, two_crawls

import crawlsift


@pytest.fixture(scope="module")
def module_traps(tmp_path_factory):
    return Traps(tmp_path_factory.mktemp("traps"))


@pytest.fixture
def traps(module_traps):
    module_traps.clear()
    return module_traps


@pytest.mark.parametrize("store", ["folder", "s3"])
def test_killed_workers_and_drivers_change_nothing(executor, traps, tmp_path, s3, store):
    sources, lake = two_crawls(tmp_path), tmp_path / "lake"
    if store == "s3":
        sources, lake = (
            [buckets.upload(each, f"{s3}/{each.name}") for each in sources],
            f"{s3}/lake",
        )
    before, after = ends_as_one_process_does(traps, tmp_path, sources, lake, *executor)
    verified = {task[:3] for task in before if task.stage == "verify_1"}
    assert len(verified) > 1 and not verified & {task[:3] for task in after}
    assert "normalize" not in {task.stage for task in after}
    if "ray" in executor:
        assert {task.node for task in before + after} >= {"head", "second"}


def test_dedupe_goes_on_where_it_was_killed(executor, traps, tmp_path):
    sources = two_crawls(tmp_path)
    command = ["dedupe", *sources, "-o", tmp_path / "out", *executor]
    driver = traps.start_until_held("write_export", *command)
    driver.kill()
    driver.wait()
    traps.release("write_export")
    before = len(traps.done())
    code, said = traps.run(*command)
    assert code == 0, said
    assert not {"sign", "verify_1"} & {task.stage for task in traps.done()[before:]}
    crawlsift.dedupe(sources, output=tmp_path / "clean")
    assert files_in(tmp_path / "out") == files_in(tmp_path / "clean") != {}


@pytest.mark.parametrize("private", ["lake", "source"])
def test_what_only_the_driver_sees_is_refused_before_any_work(executor, traps, tmp_path, private):
    """It is on a file system that is mounted for the driver alone."""
    source, own = two_crawls(tmp_path)[0], tmp_path / "own"
    own.mkdir()
    places = (own / "lake", source) if private == "lake" else (tmp_path / "lake", own / "a")
    script = 'mount -t tmpfs none "$0" && cp -r "$1" "$0" && shift && exec "$@"'
    command = [sys.executable, "-m", "crawlsift", "ingest", *places, *executor]
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, own, source, *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and f"cannot see {own}/" in done.stderr, done.stderr
    assert not list(tmp_path.glob("lake/data/*/*"))
