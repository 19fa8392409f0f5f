"""Real processes killed, interrupted, out of disk and side by side. Each lake ends up clean."""

import errno
import itertools
import json
import multiprocessing
import os
import random
import re
import resource
import signal
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import guarded
import lakes
import psutil
import pytest
from forgetting import holders
from guarded import NO_GRACE, SURE, TEXTS, census, copy, expected, snapshot, write_crawls
from lakes import cli, similar_texts, templated_texts, write_crawl
from preloading import MODULES
from reading_once import of_the_file, once

import crawlsift
from crawlsift.lake.records import FORMAT
from crawlsift.runner import context, heartbeat
from crawlsift.storage.local import LocalFolder

pytestmark = pytest.mark.apart

SEED = 20260101
STAGES = {"normalize", "sign", "sketching", "admit", "copies", "buckets", "fetching", "verify"}
STAGES |= {
    "resolve",
    "occurrences",
    "match",
    "cut",
    "follow",
    "store",
    "record",
    "publish",
    "cleanup",
}
CHANGED = {"threshold": 0.7, "trim": "passages"}
NO_READER = 2**62
PARTITION_DOCUMENTS = 23
"""Of the 24 in each crawl."""

# Most lakes here end with the same views over the same bytes.
contents, outcomes = once(guarded.contents), once(lakes.outcomes)
stock_outcomes = once(guarded.stock_outcomes, of_the_file)

# Children are forked from a process that has the libraries loaded and no threads.
forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(
    [*MODULES, "crawlsift.operations.ingest", "crawlsift.operations.forget", "pytest"]
)


def stage_on_the_stack():
    frame = sys._getframe()
    while frame:
        module = frame.f_globals["__name__"]
        if module.startswith("crawlsift") and module.rpartition(".")[2] in STAGES:
            return module.rpartition(".")[2]
        frame = frame.f_back
    return "pipeline"


def child(arguments, log, stop_at=("", -1), how=None, largest_file=None, reads=None):
    """Run a command. Before and after each change to a folder is a point at which to stop it.

    Each point is logged as its stage and file. `stop_at` is a pattern, and how many points that
    match it are let pass. With `reads`, a reader's count, each step of publishing awaits a read.
    """
    matches, lock, stopped = itertools.count(), threading.Lock(), threading.Event()

    def point(path, writes):
        line = f"{stage_on_the_stack()} {path}"
        with lock:
            with open(log, "a") as file:
                print(line, file=file)
            if re.match(stop_at[0], line) and next(matches) == stop_at[1]:
                stopped.set()
                if how != "full":
                    os.kill(os.getpid(), how)
            if how == "full" and writes and stopped.is_set():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if reads is not None and re.search(r"^publish manifests| views.sql", line) and not writes:
            wanted = min(reads.value + 2, NO_READER)  # the one under way may have begun before
            while reads.value < wanted:
                time.sleep(0.01)

    def with_points(method, writes):
        def changed(folder, *args, **options):
            path = args[1] if writes else args[0]
            point(path, writes)
            result = method(folder, *args, **options)
            if writes:
                point(path, False)
            return result

        return changed

    assert context._PARTITION_DOCUMENTS and heartbeat.HEARTBEAT_SECONDS
    heartbeat.HEARTBEAT_SECONDS = 3600  # whose writes would come at no set point
    context._PARTITION_DOCUMENTS = PARTITION_DOCUMENTS
    if largest_file is None:
        LocalFolder._place = with_points(LocalFolder._place, True)
        LocalFolder.delete = with_points(LocalFolder.delete, False)
    else:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, resource.RLIM_INFINITY))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    ran = cli(*arguments)
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    Path(f"{log}.err").write_text(ran.err)
    sys.exit(ran.code)


def start(*arguments, **options):
    process = forks.Process(target=child, args=arguments, kwargs=options)
    process.start()
    return process


def stages_in(log):
    return [line.split()[0] for line in log.read_text().splitlines()] if log.exists() else []


def finish(process):
    process.join(300)
    if process.exitcode is None:
        process.kill()
    return process.exitcode


class Scene:
    """A lake of b, to which a and c are added with new settings: all is decided and trimmed."""

    def __init__(self, folder):
        a, b, c = write_crawls(folder / "crawls", "abc")
        self.before, self.after = folder / "before", folder / "after"
        self.arguments = [a, c, *(f"--set={key}={value}" for key, value in CHANGED.items())]
        crawlsift.ingest(self.before, b, settings=NO_GRACE)
        copy(self.before, self.after)
        assert finish(start(["ingest", self.after, *self.arguments], folder / "log")) == 0
        self.stages = stages_in(folder / "log")
        self.states = [expected("b"), expected("abc", threshold=0.7)]
        self.clean = contents(self.after)
        assert outcomes(self.after) == self.states[1] and self.clean["cuts"]

    def points(self, stage, count):
        """Some of a stage's points, as `stop_at`."""
        there = self.stages.count(stage)
        chosen = random.Random(f"{SEED} {stage}").sample(range(there), min(count, there))
        return [(f"{stage} ", number) for number in sorted(chosen)]

    def assert_recovers(self, lake):
        assert outcomes(lake) in self.states and stock_outcomes(lake) in self.states
        assert crawlsift.check(lake)["faults"] == []
        finished = self.finished_shards(lake)
        crawlsift.ingest(lake, self.arguments[:2], settings=CHANGED)
        assert contents(lake) == self.clean
        assert stock_outcomes(lake) == self.states[1]
        assert census(lake) == census(self.after)
        assert finished.items() <= snapshot(lake).items()
        return len(finished)

    def finished_shards(self, lake):
        """The copies and signatures that the stopped run had made and noted."""
        receipts = "".join(path.read_text() for path in lake.glob("receipts/*"))
        kinds = ("data/documents", "data/signatures")
        return {p: v for p, v in snapshot(lake).items() if p.startswith(kinds) and p in receipts}


@pytest.fixture(autouse=True)
def partitions_of_a_child(monkeypatch):
    """A lake has a file of decisions for each, so the run that recovers it must cut alike."""
    monkeypatch.setattr(context, "_PARTITION_DOCUMENTS", PARTITION_DOCUMENTS)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"))


def stopped_lakes(scene, folder, points, how, *options):
    assert points
    for number, point in enumerate(points):
        print(f"seed {SEED}, point {point}")
        lake, log = copy(scene.before, folder / f"lake-{number}"), folder / f"log-{number}"
        command = ["ingest", lake, *scene.arguments, *options]
        yield lake, log, finish(start(command, log, point, how))


every_stage = pytest.mark.parametrize("stage", sorted({*STAGES, "pipeline"}))


@every_stage
def test_kill_at_any_point(scene, tmp_path, stage):
    resumed = 0
    for lake, log, code in stopped_lakes(scene, tmp_path, scene.points(stage, 4), signal.SIGKILL):
        assert code == -signal.SIGKILL and stages_in(log)[-1] == stage
        resumed += scene.assert_recovers(lake)
    assert resumed or stage not in ("sketching", "admit")


@pytest.mark.parametrize("table", ["bucket_positions", "notices_2"])
def test_kill_between_two_partitions(scene, tmp_path, table):
    point = f".*/{table}-1.bin", 0
    for lake, _, code in stopped_lakes(scene, tmp_path, [point], signal.SIGKILL, "--threads=1"):
        assert code == -signal.SIGKILL
        assert [path.stem for path in lake.glob(f"work/*/{table}-*")] == [f"{table}-0"]
        scene.assert_recovers(lake)


def test_kill_while_boilerplate_is_found_and_trimmed(tmp_path):
    crawl = write_crawl(tmp_path / "a", templated_texts(0, 40), shards=2)
    arguments = [crawl, "--threads=1", "--set=boilerplate=ignore", "--set=trim=boilerplate"]
    assert finish(start(["ingest", tmp_path / "clean", *arguments], tmp_path / "log")) == 0
    clean, stages = contents(tmp_path / "clean"), stages_in(tmp_path / "log")
    assert clean["cuts"]
    # Lines are counted, voted on and marked between the first copy and the first sketch.
    finding = range(stages.index("normalize"), stages.index("sketching"))
    for point in [*finding[:: len(finding) // 8], stages.index("cut") + 1]:
        lake, log = tmp_path / f"lake-{point}", tmp_path / f"log-{point}"
        killed = start(["ingest", lake, *arguments], log, ("", point), signal.SIGKILL)
        assert finish(killed) == -signal.SIGKILL
        assert cli("ingest", lake, *arguments).code == 0
        assert contents(lake) == clean and crawlsift.check(lake)["faults"] == []


def test_kill_again_and_again_at_random_times(scene, tmp_path):
    chance, lake, kills = random.Random(SEED), tmp_path / "lake", 0
    crawls = [scene.arguments[0].parent / name for name in "abc"]
    settings = [f"--set={key}={value}" for key, value in (NO_GRACE | CHANGED).items()]
    while True:
        log = tmp_path / f"log-{kills}"
        process = start(["ingest", lake, *crawls, *settings], log)
        while not log.exists() and process.is_alive():
            time.sleep(0.002)
        process.join(chance.uniform(0.01, 0.02) * 1.4**kills)
        process.kill()
        if finish(process) == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        kills += 1
    assert kills and contents(lake) == scene.clean and census(lake) == census(scene.after)


@every_stage
def test_ctrl_c_at_any_point(scene, tmp_path, stage):
    for lake, log, code in stopped_lakes(scene, tmp_path, scene.points(stage, 1), signal.SIGINT):
        assert code == 130 and "Traceback" not in Path(f"{log}.err").read_text()
        scene.assert_recovers(lake)


@every_stage
def test_disk_full_from_any_point(scene, tmp_path, stage):
    for lake, log, code in stopped_lakes(scene, tmp_path, scene.points(stage, 1), "full"):
        assert code == 0 or (code == 1 and "No space left" in Path(f"{log}.err").read_text())
        scene.assert_recovers(lake)


@pytest.mark.parametrize("largest_file", [0, 1500, 2500, 4000, 6000, 8000])
def test_the_system_cuts_a_write_short(scene, tmp_path, largest_file):
    lake, log = copy(scene.before, tmp_path / "lake"), tmp_path / "log"
    assert finish(start(["ingest", lake, *scene.arguments], log, largest_file=largest_file)) == 1
    assert "File too large" in Path(f"{log}.err").read_text()
    scene.assert_recovers(lake)


@pytest.fixture(scope="module")
def long_crawl(tmp_path_factory):
    texts = similar_texts(1, 100_000, families=8000)
    return write_crawl(tmp_path_factory.mktemp("long"), texts, shards=2)


@pytest.mark.parametrize("step", ["Reading and signing", "Deciding"])
@pytest.mark.parametrize("delay", [0, 0.1])
def test_ctrl_c_in_a_long_step(long_crawl, tmp_path, step, delay):
    command = [sys.executable, "-m", "crawlsift", "ingest", tmp_path / "lake", long_crawl]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if step in line)
        time.sleep(delay)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "Traceback" not in said, said
    assert not [path for path in snapshot(tmp_path / "lake") if path.startswith(("work", "."))]


@pytest.mark.parametrize("grace_hours", [0, 24])
@pytest.mark.parametrize("attempt", range(3))
def test_writers_in_parallel(scene, tmp_path, grace_hours, attempt):
    lake = tmp_path / "lake"
    a, b, c = (scene.arguments[0].parent / name for name in "abc")
    values = SURE | CHANGED | {"grace_hours": grace_hours}
    settings = [f"--set={key}={value}" for key, value in values.items()]
    writers, seen = [], []
    # With no grace, a reader's files may go while it reads.
    reads = forks.RawValue("q", 0) if grace_hours else None
    whole = [expected(s, threshold=0.7) for n in range(4) for s in itertools.combinations("abc", n)]
    try:
        for number, crawls in enumerate([[c], [b, c], [a], [c]]):
            log = tmp_path / f"log-{number}"
            writers.append(start(["ingest", lake, *crawls, *settings], log, reads=reads))
            time.sleep(0.15 * attempt)
        while reads is not None and any(writer.is_alive() for writer in writers):
            if (lake / "views.sql").exists():
                seen.append(guarded.stock_outcomes(lake))
                assert seen[-1] in whole
            reads.value += 1
            time.sleep(0.05)
    finally:
        if reads is not None:
            reads.value = NO_READER
    assert reads is None or scene.states[1] in seen
    assert list(map(finish, writers)) == [0] * 4, [p.read_text() for p in tmp_path.glob("*.err")]
    assert crawlsift.check(lake, all=True)["faults"] == []
    assert contents(lake) == scene.clean and stock_outcomes(lake) == scene.states[1]
    crawlsift.ingest(lake, settings={"grace_hours": 0})
    assert census(lake) == census(scene.after)


@pytest.mark.parametrize("stage", sorted({*STAGES, "pipeline"}))
def test_a_whole_run_passes_while_another_is_suspended(scene, tmp_path, stage):
    """The second run changes the lake and cleans it wherever the first has got to."""
    b = scene.arguments[0].parent / "b"
    for number, point in enumerate(scene.points(stage, 2)):
        print(f"seed {SEED}, point {point}")
        lake, log = copy(scene.before, tmp_path / f"lake-{number}"), tmp_path / f"log-{number}"
        first = start(["ingest", lake, *scene.arguments], log, point, signal.SIGSTOP)
        try:
            while psutil.Process(first.pid).status() != psutil.STATUS_STOPPED:
                time.sleep(0.01)
            crawlsift.remove(lake, "b")
            crawlsift.ingest(lake, b, scene.arguments[0])
        finally:
            os.kill(first.pid, signal.SIGCONT)
        assert finish(first) == 0, Path(f"{log}.err").read_text()
        assert contents(lake) == scene.clean and crawlsift.check(lake)["faults"] == []


class Takedown:
    """A lake that keeps superseded files, and loses a host whose pages hold the word SECRET."""

    arguments = ("--host=site1.example", "--threads=1")

    def __init__(self, folder):
        marked = [f"{text} SECRET" if n % 3 == 1 else text for n, text in enumerate(TEXTS["b"])]
        self.before, after = folder / "before", folder / "after"
        self.source = write_crawl(folder / "b", marked, shards=2)
        self.later = write_crawl(folder / "c", [f"{text} again" for text in marked], shards=2)
        crawlsift.ingest(self.before, self.source, settings=SURE | {"trim": "passages"})
        copy(self.before, after)
        assert finish(start(["forget", after, *self.arguments], folder / "log")) == 0
        self.states, self.clean = [outcomes(self.before), outcomes(after)], contents(after)
        assert holders(self.before, "SECRET") and not holders(after, "SECRET")


@pytest.fixture(scope="module")
def takedown(tmp_path_factory):
    return Takedown(tmp_path_factory.mktemp("takedown"))


# Each is the first point that matches, or the one after it.
IN_A_TAKEDOWN = [
    ("pipeline data/rules/", 1),
    ("pipeline manifests/", 0),
    ("pipeline manifests/", 1),
    ("normalize data/documents/", 0),
    ("normalize data/index/", 1),
    ("admit manifests/", 1),
    ("fetching .*/heap_texts", 1),
    ("publish manifests/.*json", 1),
    ("publish views.sql", 1),
    ("publish manifests/.*spare", 1),
    ("cleanup data/documents/", 0),
    ("cleanup data/documents/", 1),
    ("cleanup cleaning/swept", 0),
]


@pytest.mark.parametrize("point", IN_A_TAKEDOWN, ids=str)
def test_kill_during_a_takedown(takedown, tmp_path, point):
    """Either no rule is there, or it shows as pending and any run that writes finishes it."""
    lake = copy(takedown.before, tmp_path / "lake")
    killed = start(["forget", lake, *takedown.arguments], tmp_path / "log", point, signal.SIGKILL)
    assert finish(killed) == -signal.SIGKILL
    assert outcomes(lake) in takedown.states and stock_outcomes(lake) in takedown.states
    errors = [error["problem"] for error in crawlsift.check(lake)["faults"]]
    if crawlsift.forget(lake)["rules"]:
        assert crawlsift.status(lake)["pending"] == {"b": "forget"}
        assert len(errors) == 1 and "takedown is unfinished" in errors[0]
        crawlsift.ingest(lake)
    else:
        assert not errors and cli("forget", lake, *takedown.arguments).code == 0
    assert contents(lake) == takedown.clean and stock_outcomes(lake) == takedown.states[1]
    assert holders(lake, "SECRET") == [] and crawlsift.status(lake)["pending"] == {}


@pytest.mark.parametrize(
    "point",
    [("normalize data/documents/", 0), ("admit manifests/", 0), ("fetching .*/heap_texts", 1)],
    ids=str,
)
def test_a_takedown_passes_while_an_ingest_is_suspended(takedown, tmp_path, point):
    lake, log = copy(takedown.before, tmp_path / "lake"), tmp_path / "log"
    first = start(["ingest", lake, takedown.later, "--threads=1"], log, point, signal.SIGSTOP)
    try:
        while psutil.Process(first.pid).status() != psutil.STATUS_STOPPED:
            time.sleep(0.01)
        done = crawlsift.forget(lake, hosts="site1.example")
        staged = list(lake.glob(".crawlsift-staged-*"))
        assert done["finished"] == (not staged) and (staged or holders(lake, "SECRET") == [])
    finally:
        os.kill(first.pid, signal.SIGCONT)
    assert finish(first) == 0, Path(f"{log}.err").read_text()
    assert holders(lake, "SECRET") == [] and crawlsift.check(lake)["faults"] == []
    assert [crawl["rejected"] for crawl in crawlsift.status(lake)["crawls"]] == [8, 8]


@pytest.mark.parametrize("delay", [0, 0.15])
def test_takedowns_and_an_ingest_in_parallel(takedown, tmp_path, delay):
    lake, writers = copy(takedown.before, tmp_path / "lake"), []
    commands = [("ingest", takedown.later), ("forget", "--id=b-0"), ("forget", *takedown.arguments)]
    for number, (command, *arguments) in enumerate(commands):
        writers.append(start([command, lake, *arguments], tmp_path / f"log-{number}"))
        time.sleep(delay)
    assert list(map(finish, writers)) == [0] * 3, [p.read_text() for p in tmp_path.glob("*.err")]
    assert holders(lake, "SECRET") == [] and crawlsift.check(lake)["faults"] == []
    assert [crawl["rejected"] for crawl in crawlsift.status(lake)["crawls"]] == [9, 8]


@pytest.mark.parametrize(
    "point",
    [
        ("resolve data/decisions/", 1),
        ("store ", 1),
        ("publish manifests/.*json", 1),
        ("cleanup data/", 1),
    ],
    ids=str,
)
def test_kill_during_the_upgrade_of_format_1(tmp_path, point):
    with tarfile.open(Path(__file__).parents[1] / "released/format1/trimmed.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    lake, then = tmp_path / "lake", json.loads((tmp_path / "shown.json").read_text())["views"]
    shown, before = contents(lake), stock_outcomes(lake)
    assert before == {row["id"]: (row["status"], row["kept_id"]) for row in then["decisions"]}
    killed = start(["ingest", lake, "--set=grace_hours=0"], tmp_path / "log", point, signal.SIGKILL)
    assert finish(killed) == -signal.SIGKILL
    for is_upgraded in False, True:
        if is_upgraded:
            assert crawlsift.ingest(lake)["signed"] == {}
        seen = contents(lake)
        for view in "documents", "signatures", "clusters", "cuts", "trimmed":
            assert seen[view] == shown[view]
        pairs = zip(then["decisions"], seen["decisions"], strict=True)
        assert (
            all(old.items() <= new.items() for old, new in pairs) and stock_outcomes(lake) == before
        )
        assert crawlsift.check(lake)["faults"] == []
    now = crawlsift.status(lake)
    assert (now["format"], now["upgrade"], now["pending"]) == (FORMAT, None, {})


def test_kill_while_the_shared_files_of_format_2_are_rewritten(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released/format2/packed.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old, clean = tmp_path / "lake", copy(tmp_path / "lake", tmp_path / "clean")
    before = outcomes(old)
    assert finish(start(["ingest", clean, "--threads=1"], tmp_path / "log")) == 0
    points = range(len(stages_in(tmp_path / "log")))
    assert "normalize" in stages_in(tmp_path / "log")
    for point in points[:: len(points) // 10]:
        lake, log = copy(old, tmp_path / f"lake-{point}"), tmp_path / f"log-{point}"
        killed = start(["ingest", lake, "--threads=1"], log, ("", point), signal.SIGKILL)
        assert finish(killed) == -signal.SIGKILL
        assert outcomes(lake) == stock_outcomes(lake) == before
        assert cli("ingest", lake).code == 0
        assert contents(lake) == contents(clean) and crawlsift.check(lake)["faults"] == []
