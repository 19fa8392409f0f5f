"""Runs of the command line in processes of their own, whose tasks can be killed and held up."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from guarded import contents
from lakes import templated_texts, write_crawl

import crawlsift


class Done(NamedTuple):
    job: str
    stage: str
    number: str
    pid: str
    node: str


class Traps:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {"TRAPS": str(folder), "PYTHONPATH": str(Path(__file__).parent / "traps")}

    def clear(self):
        for file in self.folder.iterdir():
            file.unlink()

    def set(self, name):
        (self.folder / name).touch()

    def has_sprung(self, name):
        return (self.folder / f"{name}.taken").exists()

    def done(self):
        log = self.folder / "log"
        return (
            [Done(*line.split()) for line in log.read_text().splitlines()] if log.exists() else []
        )

    def start(self, *arguments, **env):
        return subprocess.Popen(
            [sys.executable, "-m", "crawlsift", *map(str, arguments)],
            env=os.environ | self.env | env,
            cwd=self.folder.parent,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, **env):
        """The exit code, and what it said."""
        driver = self.start(*arguments, **env)
        said = driver.communicate(timeout=600)[1]
        return driver.returncode, said

    def start_until_held(self, stage, *arguments):
        self.set(f"hold.{stage}")
        driver = self.start(*arguments)
        wait_until(lambda: self.has_sprung(f"hold.{stage}") or driver.poll() is not None)
        assert driver.poll() is None, driver.communicate()[1]
        return driver

    def release(self, stage):
        (self.folder / f"hold.{stage}.taken").unlink()


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def two_crawls(folder):
    return [write_crawl(folder / n, templated_texts(seed, 70), 3) for seed, n in enumerate("ab")]


def files_in(location):
    from crawlsift.storage.opening import open_folder

    folder = open_folder(location)
    return {f.path: folder.read(f.path) for f in folder.walk() if f.path != "_manifest.json"}


def ends_as_one_process_does(traps, tmp_path, sources, lake, *options):
    """Though a worker is killed as it verifies, and then the driver."""
    command = ["ingest", lake, *sources, "--set", "trim=lines", *options]
    traps.set("kill.verify_1")
    driver = traps.start_until_held("find_witnesses", *command)
    (running,) = wait_until(
        lambda: [
            run for run in crawlsift.status(lake)["running"] if run["stage"] == "find_witnesses"
        ]
    )
    assert running["activity"] == "Deciding a" and 0 < running["done"] < 1
    driver.kill()
    driver.wait()
    traps.release("find_witnesses")
    assert traps.has_sprung("kill.verify_1")
    before = traps.done()
    assert str(driver.pid) not in {task.pid for task in before if task.stage == "verify_1"}

    code, said = traps.run(*command)
    assert code == 0, said
    crawlsift.ingest(tmp_path / "clean", sources, settings={"trim": "lines"}, executor="threads")
    expected = contents(tmp_path / "clean")
    assert expected["cuts"] and {row["status"] for row in expected["decisions"]} >= {
        "near",
        "exact",
    }
    assert contents(lake) == expected
    assert not crawlsift.status(lake)["running"]
    return before, traps.done()[len(before) :]
