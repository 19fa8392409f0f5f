"""`test_clusters.py` runs this in namespaces of its own."""

import shutil
from pathlib import Path

import buckets
import engines
import psutil
import pytest
from guarded import contents
from on_any import *  # noqa: F403
from trapping import two_crawls

import crawlsift


@pytest.fixture(scope="module")
def executor(module_traps, s3_endpoint):
    with engines.ray_cluster(module_traps.env | buckets.environment(s3_endpoint)):
        yield "--executor", "ray"


def test_workers_with_other_code_are_refused_before_any_work(executor, traps, tmp_path):
    other = tmp_path / "other" / "crawlsift"
    shutil.copytree(Path(crawlsift.__file__).parent, other)
    (other / "patched.py").write_text("PATCHED = True")
    arguments = tmp_path / "lake", *two_crawls(tmp_path), *executor
    code, said = traps.run("ingest", *arguments, PYTHONPATH=str(other.parent))
    assert code == 2 and "Install the same on both" in said, said
    assert not traps.done()


def test_with_no_address_it_starts_a_ray_that_others_cannot_reach(traps, tmp_path, monkeypatch):
    engines.require_isolation()
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    source = two_crawls(tmp_path)[0]
    driver = traps.start_until_held(
        "sign", "ingest", tmp_path / "lake", source, "--executor", "ray"
    )
    family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    sockets = [each for process in family for each in process.net_connections("tcp")]
    listening = {each.laddr.ip for each in sockets if each.status == "LISTEN"}
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
    traps.release("sign")
    said = driver.communicate()[1]
    assert driver.returncode == 0, said
    crawlsift.ingest(tmp_path / "clean", source)
    assert contents(tmp_path / "lake") == contents(tmp_path / "clean")
