"""What is deleted and when, and what a run that stops leaves for the next."""

import errno
import os
import shutil
import subprocess
import sys

import pytest
from guarded import TEXTS, census, expected, flip, snapshot, stock_outcomes
from lakes import cli, outcomes, sketch, write_crawl

import crawlsift
from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Record
from crawlsift.lake.workspace import CrawlJob, Workspace
from crawlsift.pipeline.ingest.admit import assemble, commit
from crawlsift.pipeline.ingest.batching import Batching
from crawlsift.pipeline.ingest.plan import Request, plan
from crawlsift.pipeline.ingest.sign import sign
from crawlsift.runner.context import Context
from crawlsift.storage.local import LocalFolder
from crawlsift.storage.owners import owned_name, owner_is_alive, owner_is_dead

ORPHAN = f"data/keys/{'0' * 32}.parquet"


def let_hours_pass(lake, hours):
    for path in snapshot(lake):
        then = (lake / path).stat().st_mtime - hours * 3600
        os.utime(lake / path, (then, then))


def plant(lake, *paths):
    for path in paths:
        (lake / path).parent.mkdir(parents=True, exist_ok=True)
        (lake / path).write_text("{}")


def name_of_a_dead_process():
    code = "from crawlsift.storage.owners import owned_name; print(owned_name())"
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def test_an_open_reader_keeps_its_state_for_the_grace_period(lake):
    let_hours_pass(lake, 100)  # the period runs from the swap, not from the files' making
    crawlsift.init(lake, settings={"grace_hours": 2})
    query = "SELECT count(*), max(text) FROM kept JOIN signatures USING (crawl, file, row)"
    with crawlsift.connect(lake) as reader:
        before = reader.sql(query).fetchall()
        crawlsift.remove(lake, "a")
        let_hours_pass(lake, 1.9)
        crawlsift.ingest(lake)
        assert reader.sql(query).fetchall() == before and outcomes(lake) == expected("b")
    assert len(list(lake.glob("data/documents/*"))) == 4
    let_hours_pass(lake, 0.2)
    crawlsift.ingest(lake)
    assert len(list(lake.glob("data/documents/*"))) == 2 and crawlsift.check(lake)["ok"]
    assert len(list(lake.glob("manifests/*.json"))) == 1


def test_old_manifests_are_read_once_and_their_files_still_expire_in_turn(
    lake, tmp_path, monkeypatch
):
    def documents():
        return len(list(lake.glob("data/documents/*")))

    crawlsift.init(lake, settings={"grace_hours": 2})
    crawlsift.remove(lake, "a")
    let_hours_pass(lake, 1.5)
    crawlsift.ingest(lake, write_crawl(tmp_path / "c", TEXTS["c"]))
    crawlsift.remove(lake, "b")
    read, real = [], LocalFolder.read
    with monkeypatch.context() as patch:
        patch.setattr(LocalFolder, "read", lambda own, path: read.append(path) or real(own, path))
        crawlsift.ingest(lake)
    numbers = {layout.manifest_number(path) for path in read} - {None}
    assert numbers == {Lake.open(lake).state().number} and documents() == 5

    flip(lake / layout.SUPERSEDED)  # which is only a shortcut
    crawlsift.ingest(lake)
    assert documents() == 5
    for left in (3, 1):
        let_hours_pass(lake, 1.1)
        crawlsift.ingest(lake)
        assert documents() == left
    assert not (lake / layout.SUPERSEDED).exists() and crawlsift.check(lake)["ok"]


def test_the_grace_period_waits_for_views_that_a_stopped_run_left_behind(lake, monkeypatch):
    crawlsift.init(lake, settings={"grace_hours": 2})
    with monkeypatch.context() as patch:
        patch.setattr(
            "crawlsift.pipeline.publish.publish.repair_views_file", lambda lake: sys.exit(9)
        )
        assert cli("remove", lake, "b").code == 9
    let_hours_pass(lake, 100)
    opened_just_now = (lake / "views.sql").read_text()
    crawlsift.ingest(lake)
    assert stock_outcomes(lake) == expected("a")
    (lake / "views.sql").write_text(opened_just_now)
    assert stock_outcomes(lake) == expected("ab")


def test_a_dead_run_s_files_go_at_once_and_no_stranger_s_ever(lake):
    strangers = ["notes.txt", "data/keys/mine.parquet", "work/plan.txt", "manifests/old.json"]
    strangers += ["receipts/shop.json", "damaged/list", "cleaning/rota", ".crawlsift-staged-x"]
    plant(lake, *strangers)
    let_hours_pass(lake, 1000)
    before, dead = snapshot(lake), name_of_a_dead_process()
    plant(lake, ORPHAN, f"work/{dead}/job.json", f".crawlsift-staged-{dead}", f"cleaning/{dead}")
    plant(lake, f"cleaning/{dead}.txt", f"claims/1.{dead}.txt", ORPHAN.replace(".", ".1."))
    plant(lake, f"damaged/{'0' * 32}", f"receipts/{dead}.json", f"work/{'1' * 32}/late.json")
    crawlsift.ingest(lake)
    assert snapshot(lake) == before


def test_only_a_process_known_to_be_gone_is_dead():
    dead = name_of_a_dead_process()
    assert owner_is_dead(dead) and not owner_is_dead(owned_name())
    assert not owner_is_dead("f" * 12 + dead[12:])  # another machine's
    ours = owned_name()
    assert owner_is_alive(ours) and not owner_is_alive(dead) and not owner_is_alive("f" * 32)
    assert not owner_is_alive(f"{ours[:20]}{int(ours[20:24], 16) ^ 1:04x}{ours[24:]}")  # id reused


def test_a_lake_that_is_never_idle_is_cleaned(lake, original, tmp_path):
    plant(lake, ORPHAN)
    let_hours_pass(lake, 1)
    job = Workspace.start(Lake.open(lake), Record())
    crawlsift.ingest(lake, write_crawl(tmp_path / "c", TEXTS["c"]))
    crawlsift.remove(lake, "c")
    assert census(lake) == sorted([*census(original / "lake"), f"work/{job.id}/job.json"])


def test_cleaning_spares_what_a_job_has_made_and_what_it_began_with(lake):
    opened = Lake.open(lake)
    began_with = opened.state().published
    job = Workspace.start(opened, began_with)
    plant(lake, ORPHAN)
    crawlsift.remove(lake, "b")
    assert (lake / ORPHAN).exists()
    assert opened.is_sound(began_with)
    assert all(opened.is_sound(s) for e in began_with.crawls for s in opened.shards(e.crawl))
    job.discard()
    crawlsift.ingest(lake)
    assert not (lake / ORPHAN).exists() and len(list(lake.glob("data/documents/*"))) == 2


def test_a_job_whose_tasks_wait_for_a_year_goes_on(lake, tmp_path):
    """As in Airflow, where no process is the job's."""
    run, source = Context(Lake.open(lake)), write_crawl(tmp_path / "c", TEXTS["c"])
    (job,) = plan(run.lake, [Request("c", str(source))], run.lake.settings(), Batching()).jobs
    work = Workspace.start(run.lake, job)
    sign(run, work, 0)
    let_hours_pass(lake, 9000)
    crawlsift.remove(lake, "a")
    sketch(run, work)
    commit(run, work, assemble(run, work))
    assert crawlsift.ingest(lake)["signed"] == {} and outcomes(lake) == expected("bc")


def test_a_silent_job_of_a_living_process_stays(lake):
    opened = Lake.open(lake)
    with Workspace.held(opened, Record()) as work, work.writing("table") as staged:
        staged.write_text("half")
        let_hours_pass(lake, 9000)
        crawlsift.remove(lake, "a")
        assert work.load("job", Record) and staged.exists()


def test_a_job_elsewhere_goes_once_it_is_both_silent_and_overtaken(lake):
    opened = Lake.open(lake)
    deciding = Workspace.start(opened, Record())
    a, b = (Workspace.start(opened, CrawlJob(name=name)) for name in "ab")
    let_hours_pass(lake, 25)
    a.save("progress", Record())
    crawlsift.ingest(lake)
    assert not any(work.has_ended() for work in (deciding, a, b))
    crawlsift.remove(lake, "a")
    assert [work.has_ended() for work in (deciding, a, b)] == [True, False, False]
    let_hours_pass(lake, 25)
    crawlsift.ingest(lake)
    assert [path.name for path in lake.glob("work/*")] == [b.id]


@pytest.mark.parametrize("step", ["Reading and signing", "Deciding c"])
def test_a_run_whose_job_is_deleted_under_it_starts_that_job_again(lake, tmp_path, step):
    deleted = []

    def progress(label, done, total):
        if label == step and done and not deleted:
            deleted.append(shutil.rmtree(lake / "work"))

    crawlsift.ingest(lake, write_crawl(tmp_path / "c", TEXTS["c"]), progress=progress)
    assert deleted and outcomes(lake) == expected("abc")


@pytest.mark.parametrize("kind", ["documents", "signatures"])
def test_the_write_of_shard_two_of_three_fails(lake, tmp_path, monkeypatch, kind):
    crawl, real, written = write_crawl(tmp_path / "c", TEXTS["c"], 3), LocalFolder.put, []

    def put(folder, staged, path, **options):
        if path.startswith(f"data/{kind}"):
            if written:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            written.append(path)
        real(folder, staged, path)

    with monkeypatch.context() as patch:
        patch.setattr(LocalFolder, "put", put)
        ran = cli("ingest", lake, crawl, "--on-bad-file", "skip")
    assert ran.code == 1 and "No space left" in ran.err and outcomes(lake) == expected("ab")
    first = snapshot(lake)[written[0]]
    assert crawlsift.ingest(lake, crawl)["signed"] == {"c": 2}
    assert snapshot(lake)[written[0]] == first and outcomes(lake) == expected("abc")


def test_expired_files_go_before_a_run_needs_their_room(lake, tmp_path, monkeypatch):
    crawlsift.init(lake, settings={"grace_hours": 2})
    crawlsift.remove(lake, "b")
    let_hours_pass(lake, 3)

    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(LocalFolder, "put", full)
    assert cli("ingest", lake, write_crawl(tmp_path / "c", ["oak"])).code == 1
    assert len(list(lake.glob("data/documents/*"))) == 2
