import fcntl
import os
import socket
import subprocess
import sys

import pytest
from lakes import decisions, templated_texts, write_crawl

import crawlsift
from demo import local_airflow
from demo.crawls import _own_folder
from demo.local_airflow import ROOT, LocalAirflow, PortTakenError


def demo(crawls, folder, module="demo.run", **env):
    command = [sys.executable, "-m", module, "--crawls", crawls, "--folder", folder]
    return subprocess.run(command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True)


def test_the_demo_publishes_a_users_crawls_and_names_a_bad_one(tmp_path):
    crawls = tmp_path / "my crawls"
    good = [write_crawl(crawls / name, templated_texts(n, 40)) for n, name in enumerate("ab")]
    (write_crawl(crawls / "c", ["text"]) / "part-0000.parquet").write_text("not Parquet")
    ran = demo(crawls, tmp_path / "demo", CRAWLSIFT_SMALL_WORK_BYTES="1MB")

    assert ran.returncode == 1
    assert "Left out c: Cannot read" in ran.stderr
    assert "Traceback" not in ran.stderr
    assert "decided a, b; trimmed a, b" in ran.stdout
    assert all(part in ran.stdout for part in ("Jaccard 0.8", "Boilerplate", "stay in"))
    (folder,) = (tmp_path / "demo").iterdir()
    assert (folder / "report.html").exists()
    crawlsift.ingest(tmp_path / "clean", good, preset="web")
    assert decisions(folder / "lake") == decisions(tmp_path / "clean")


def test_the_ui_takes_the_users_variables_and_zone(tmp_path):
    script = "import sys, demo.crawls as c; k, _ = c.Demo('/in', '').prepare(sys.argv[1]); "
    script += "print(k.timezone, k.schedule)"
    env = os.environ | {"TZ": "America/Los_Angeles", "CRAWLSIFT_SCHEDULE": "@hourly"}
    said = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT, env=env)
    assert said == b"America/Los_Angeles @hourly\n"


def test_a_second_ui_leaves_the_first_alone(tmp_path):
    crawls = write_crawl(tmp_path / "crawls/a", ["oak"]).parent
    first = _own_folder(tmp_path / "demo", crawls) / "ui"
    first.mkdir(parents=True)
    with (first / "running").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        ran = demo(crawls, tmp_path / "demo", "demo.ui")
    assert ran.returncode == 1 and ran.stderr.startswith("Error: Airflow is running")
    assert os.listdir(first) == ["running"]


def test_a_port_that_is_taken_during_the_start_is_named_and_gets_no_password(tmp_path, monkeypatch):
    with LocalAirflow(tmp_path) as airflow, socket.socket() as other:
        other.bind(("127.0.0.1", airflow.port))
        other.listen()
        # In place of Airflow, which takes ten seconds to come to the same end.
        bind = f"import socket; socket.socket().bind(('127.0.0.1', {airflow.port}))"
        monkeypatch.setattr(local_airflow, "AIRFLOW", (sys.executable, "-c", bind))
        monkeypatch.setattr(airflow, "cli", lambda *_: "")
        with pytest.raises(PortTakenError, match=str(airflow.port)):
            airflow.start(["api-server"])
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_the_demo_explains_a_missing_folder(tmp_path):
    ran = demo(tmp_path / "typo", tmp_path / "demo")
    assert ran.returncode == 2
    assert f"there is no folder {tmp_path / 'typo'}" in ran.stderr
