"""The DAGs' rules, on Airflow's own runner with no scheduler. The oracle is a clean CLI run."""

import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from forgetting import holders
from guarded import contents
from lakes import cli, decisions, similar_texts, templated_texts, words, write_crawl

import crawlsift
from crawlsift.storage.local import LocalFolder
from demo.embedded import EmbeddedAirflow

INGEST, DEDUP = "crawlsift_ingest", "crawlsift_dedup"
PENDING, PUBLISHED = "crawlsift_pending", "crawlsift_published"
MAPPED = {"small_work_bytes": 0}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    with EmbeddedAirflow(tmp_path_factory.mktemp("airflow")) as embedded:
        yield embedded


class Site:
    def __init__(self, airflow, folder):
        self.airflow = airflow
        self.folder, self.lake, self.landing = folder, folder / "lake", folder / "landing"
        self.landing.mkdir()
        self.config = {"lake": self.lake, "landing": self.landing, "quiet_minutes": 0}

    def land(self, name, seed, shards=1):
        return write_crawl(self.landing / name, similar_texts(seed, 60), shards)

    def run(self, dag_id, **conf):
        env = {f"CRAWLSIFT_{key.upper()}": value for key, value in self.config.items()}
        return self.airflow.run(dag_id, env, **conf)

    def tick(self, most_mapped=6, **conf):
        """An ingest run, and the dedup runs that it leads to. After so many, they go quickly."""
        runs, config = [self.run(INGEST, **conf)], self.config
        while PENDING in runs[-1].events:
            if len(runs) >= most_mapped:
                self.config = config | {"small_work_bytes": "1MB"}
            runs.append(self.run(DEDUP))
            assert len(runs) < 6
        self.config = config
        return runs

    def clean(self, *names, **options):
        lake = self.folder / "clean-lake"
        shutil.rmtree(lake, ignore_errors=True)
        crawlsift.ingest(lake, [self.landing / name for name in names], **options)
        return decisions(lake)


@pytest.fixture
def site(airflow, tmp_path):
    return Site(airflow, tmp_path)


def labels(run, name, state="success"):
    return [task.label for task in run.tasks if (task.name, task.state) == (name, state)]


def ran(run):
    return [task.name for task in run.tasks if task.state != "skipped"]


def test_the_dags_decide_as_the_cli_does_and_then_rest(site):
    site.config |= MAPPED | {"batch_shards": 2, "partition_documents": 30}
    site.config["export_to"] = site.folder / "out"
    site.land("a", 1, shards=3)
    site.land("b", 2)
    ingest, first, second = site.tick()
    assert [run.state for run in (ingest, first, second)] == ["success"] * 3
    expected = site.clean("a", "b")
    assert decisions(site.lake) == expected

    shards = ["a/part-0000.parquet +1", "a/part-0002.parquet", "b/part-0000.parquet"]
    assert labels(ingest, "normalize") == labels(ingest, "sign") == shards
    assert labels(ingest, "sketch_keys") == [f"{name} keys {n}/2" for name in "ab" for n in (1, 2)]
    assert labels(second, "bucket") == ["b keys 1/2", "b keys 2/2"]
    assert labels(second, "verify_1") == ["b pairs 1/2", "b pairs 2/2"]
    assert labels(second, "sketch_clusters") == ["b keys 1/2", "b keys 2/2"]
    assert contents(site.lake) == contents(site.folder / "clean-lake")
    assert labels(second, "hash_units", "skipped") == [None]
    assert ingest.events == {PENDING: {"crawls": 2, "documents": 120}}
    assert list(first.events) == [PENDING]
    kept = [row["id"] for row in expected if row["status"] == "kept"]
    assert second.events[PUBLISHED].items() >= {"documents": 120, "kept": len(kept)}.items()
    files = sorted((site.folder / "out").glob("*/*.parquet"))
    assert [id for file in files for id in pq.read_table(file)["id"].to_pylist()] == kept

    (idle,) = site.tick()
    assert idle.state == "success"
    assert {task.state for task in idle.tasks[1:]} == {"skipped"}
    assert site.run(DEDUP).events == {}


def test_crawls_that_a_late_one_does_not_meet_take_no_run_of_their_own(site):
    crawlsift.ingest(site.lake, [site.land(name, seed) for seed, name in enumerate("bcd")])
    late = write_crawl(site.landing / "a", [words(9, 500_000)])
    # Enough for the late crawl alone.
    site.config["small_work_bytes"] = (late / "part-0000.parquet").stat().st_size + 10
    _, dedup = site.tick()
    assert "verify_1" not in ran(dedup) and PUBLISHED in dedup.events
    assert decisions(site.lake) == site.clean(*"abcd")


def test_redo_fixes_what_a_bad_reader_stored(site, monkeypatch):
    """The source has not changed, so only `redo` has a reason to read it again."""
    site.config |= MAPPED
    crawl = site.land("a", 1)
    other = write_crawl(site.folder / "misread" / "a", similar_texts(2, 60))
    open_file = LocalFolder.arrow_file

    def misread(folder, path):
        return open_file(LocalFolder(other) if folder.url == str(crawl) else folder, path)

    with monkeypatch.context() as patched:
        patched.setattr(LocalFolder, "arrow_file", misread)
        crawlsift.ingest(site.lake, crawl)
    wrong, right = decisions(site.lake), site.clean("a")
    assert not labels(site.tick(crawl="a")[0], "sign")
    assert decisions(site.lake) == wrong != right

    redone, *_ = site.tick(most_mapped=1, crawl="a", redo=True)
    assert labels(redone, "sign") == ["a/part-0000.parquet"]
    assert decisions(site.lake) == right

    # This time it finds what is there already, and leaves nothing to decide.
    (again,) = site.tick(crawl="a", redo=True)
    assert labels(again, "sign") == ["a/part-0000.parquet"]
    assert decisions(site.lake) == right


def test_the_dags_ignore_boilerplate_and_trim_as_the_cli_does(site):
    settings = {"boilerplate": "ignore", "trim": "passages", "trim_min_tokens": 20}
    site.config |= MAPPED | {"partition_documents": 30, "export_to": site.folder / "out"}
    crawlsift.init(site.lake, settings=settings)
    for seed, name in enumerate("ab"):
        write_crawl(site.landing / name, templated_texts(seed, 60), shards=2)
    runs = [site.run(INGEST)]
    mapped, site.config = (
        site.config,
        site.config | {"small_work_bytes": 1, "partition_documents": 60},
    )
    runs.append(site.run(DEDUP))  # the first crawl in one task, since the second shows it all
    site.config = mapped
    runs += [site.run(DEDUP) for _ in range(3)]
    assert labels(runs[2], "verify_1") == ["b pairs 1/2", "b pairs 2/2"]
    assert [run.state for run in runs] == ["success"] * 5
    assert [list(run.events) for run in runs] == [[PENDING]] * 4 + [[PUBLISHED]]
    assert labels(runs[-1], "find_first_occurrences") == ["b keys 1/2", "b keys 2/2"]
    assert labels(runs[-1], "find_cuts") == ["b rows 1/2", "b rows 2/2"]
    assert labels(runs[-1], "follow_cuts_4") == ["b ranks 1/2", "b ranks 2/2"]
    assert labels(runs[-1], "write_export") == [f"files {n}/4" for n in range(1, 5)]

    site.clean("a", "b", settings=settings)
    clean = contents(site.folder / "clean-lake")
    assert crawlsift.sql(site.lake, "FROM boilerplate")
    assert clean["cuts"] and contents(site.lake) == clean
    crawlsift.export(site.folder / "clean-lake", site.folder / "clean")
    ours, theirs = ((site.folder / out / "_manifest.json").read_text() for out in ("out", "clean"))
    assert ours == theirs


@pytest.mark.parametrize("boilerplate", ["compare", "ignore"])
def test_small_crawls_are_taken_by_the_first_task(site, boilerplate):
    settings = {"boilerplate": boilerplate}
    crawlsift.init(site.lake, settings=settings)
    for seed, name in enumerate("abc"):
        write_crawl(site.landing / name, templated_texts(seed, 60), shards=2)
    size = sum(file.stat().st_size for file in site.landing.glob("[ab]/*"))
    site.config["small_work_bytes"] = size
    assert labels(site.run(INGEST), "admit") == ["c"]

    site.land("d", 4)
    ingest = site.run(INGEST)
    assert (ingest.state, ran(ingest)) == ("success", ["select_crawls", "wake_dedup"])
    assert ingest.events == {PENDING: {"crawls": 4, "documents": 240}}
    assert crawlsift.ingest(site.lake)["signed"] == {}
    assert decisions(site.lake) == site.clean(*"abcd", settings=settings)


def test_small_crawls_are_decided_and_trimmed_by_the_first_task(site):
    settings = {"trim": "lines"}
    crawlsift.init(site.lake, settings=settings)
    for seed, (name, pages) in enumerate({"a": 40, "b": 40, "c": 40, "d": 400}.items()):
        write_crawl(site.landing / name, templated_texts(seed, pages))
    site.run(INGEST)
    size = sum(file.stat().st_size for file in site.landing.glob("[abc]/*"))
    site.config["small_work_bytes"] = size * 9 // 10  # room for two of the three
    site.config["partition_documents"] = 200

    first, second = site.run(DEDUP), site.run(DEDUP)
    assert (ran(first), second.state) == (["next_stale", "next_round"], "success")
    assert first.events[PENDING]["crawls"] == 4  # to be trimmed
    assert {task.label.split()[0] for task in second.tasks[1:] if task.label} == {"d"}
    assert [run.tasks[0].label for run in (first, second)] == [
        "decided a, b",
        "decided c; starts deciding d",
    ]

    site.config["small_work_bytes"] = "10MB"
    last = site.run(DEDUP)
    assert (ran(last), list(last.events)) == (
        ["next_stale", "publish_state", "announce"],
        [PUBLISHED],
    )
    site.clean(*"abcd", settings=settings)
    clean = contents(site.folder / "clean-lake")
    assert clean["cuts"] and contents(site.lake) == clean


@pytest.mark.parametrize("small", [0, "1MB"])
def test_bad_crawls_are_named_and_hold_up_no_other(site, small):
    site.config |= {"max_empty_share": 0.5, "max_rejected_share": 0.1, "small_work_bytes": small}
    crawlsift.init(site.lake, settings={"max_document_bytes": 2000})
    good = site.land("{{ not_a_template() }}.sql", 1).name
    site.land("latin", 1).rename(site.landing / "caf\udce9")
    cut = [f"part-000{n}.parquet" for n in (1, 2, 4)]
    damaged = site.land("damaged", 2, shards=5)
    for name in cut:
        (damaged / name).write_bytes(b"PAR1 cut short")
    site.config["batch_shards"] = 5 if small else 3
    write_crawl(site.landing / "blank", ["", None, " ", words(9)])
    write_crawl(site.landing / "huge", [words(900), words(9)])
    (site.landing / "notes").mkdir()
    (site.landing / "notes" / "a.xlsx").touch()

    ingest, dedup = site.tick(most_mapped=1)
    assert (ingest.state, dedup.state) == ("failed", "success")
    assert decisions(site.lake) == site.clean(good)
    said = ingest.errors["check_crawls"]
    firsts = [line for line in said.splitlines() if line.startswith("Left out ")]
    assert said.startswith(firsts[0]) and len(firsts) == 5 and "caf\\udce9:" in firsts[1]
    assert all(line.endswith("clear this whole run.") for line in firsts)
    assert "3 of the 4 rows of blank are empty (75.0%)" in said
    assert "1 of the 2 rows of huge are rejected (50.0%)" in said
    assert all(said.count(name) == 1 for name in cut) and "the setting on_bad_file" in said
    refused = {row["crawl"]: row["cause"] for row in crawlsift.status(site.lake)["refused"]}
    assert list(refused) == ["blank", "caf\udce9", "damaged", "huge", "notes"]
    assert all(name in refused["damaged"] for name in cut)
    failed = [] if small else [f"damaged/{cut[0]} +1", f"damaged/{cut[2]}"]
    assert labels(ingest, "normalize", "failed") == failed
    assert labels(ingest, "admit") == ([] if small else [good])
    assert len(labels(ingest, "sign", "skipped")) == (1 if small else 2)
    assert not list(site.lake.glob("work/*/job.json"))


def test_tables_and_text_files_under_the_schedule(site):
    from deltalake import DeltaTable, write_deltalake

    (site.landing / "notes").mkdir()
    (site.landing / "notes/a.txt").write_text(words(9))
    crawlsift.ingest(site.lake, site.landing / "notes", format="text")
    write_deltalake(site.landing / "table", pa.table({"id": [1, 2], "text": ["one", "two"]}))
    crawlsift.ingest(site.lake, site.landing / "table")
    DeltaTable(site.landing / "table").delete("id = 1")
    DeltaTable(site.landing / "table").vacuum(0, dry_run=False, enforce_retention_duration=False)
    for name in ("b.txt", "c.txt"):
        (site.landing / "notes" / name).touch()
    assert site.run(INGEST).state == "success"
    assert "notes: most rows have no text: 2 empty, of 3" in site.airflow.log.read_text()
    assert crawlsift.ingest(site.lake)["signed"] == {}
    assert [row["id"] for row in decisions(site.lake)] == ["a.txt", "b.txt", "c.txt", "2"]


def test_the_schedule_takes_nothing_out_and_brings_nothing_back(site):
    shards = site.land("a", 1, shards=2)
    site.land("b", 2)
    whole = site.clean("a")
    crawlsift.ingest(site.lake, site.landing, each=True)
    crawlsift.remove(site.lake, "b")
    (shards / "part-0000.parquet").unlink()

    # The state that the CLI published is announced, though nothing is decided.
    ingest, dedup = site.tick()
    assert (ingest.state, dedup.events[PUBLISHED]["crawls"]) == ("success", 1)
    assert decisions(site.lake) == whole

    site.tick(crawl="a")
    assert decisions(site.lake) == site.clean("a") != whole


def test_changed_settings_reach_a_crawl_whose_source_is_gone(site):
    site.land("a", 1)
    expected = site.clean("a", settings={"shingle_size": 3})
    crawlsift.ingest(site.lake, site.landing / "a")
    shutil.rmtree(site.landing / "a")
    changes = ["--set", "shingle_size=3", "--set", "max_document_bytes=1MB"]
    assert cli("init", site.lake, *changes).code == 0
    assert [run.state for run in site.tick()] == ["success"] * 2
    assert decisions(site.lake) == expected


def test_a_failed_export_is_made_up_for_before_the_asset_is_updated(site):
    out = site.config["export_to"] = site.folder / "out"
    out.touch()
    crawlsift.ingest(site.lake, site.land("a", 1))
    _, failed = site.tick()
    assert (failed.state, list(failed.errors), failed.events) == ("failed", ["plan_export"], {})
    out.unlink()
    _, fixed = site.tick()
    assert fixed.events[PUBLISHED]["export_to"] == str(out)
    ran = [task.name for task in fixed.tasks if "export" in task.name and task.state != "skipped"]
    assert ran == ["plan_export"]
    assert (out / "a" / "part-0000.parquet").exists()


def test_a_wrong_setting_fails_the_run(site):
    crawlsift.init(site.lake)
    (site.lake / "crawlsift.toml").write_text("threshold = 8\n")
    (ingest,) = site.tick()
    assert ingest.state == "failed"
    assert "threshold" in ingest.errors["select_crawls"]
    assert "select_crawls failed" in ingest.errors["check_crawls"]


def test_a_task_that_fails_for_good_is_named_and_blocks_no_later_run(site):
    site.land("a", 1)
    obstacle = site.lake / "data" / "signatures"
    crawlsift.init(site.lake)
    obstacle.parent.mkdir(exist_ok=True)
    obstacle.touch()
    (ingest,) = site.tick()
    assert (ingest.state, labels(ingest, "sign", "failed")) == ("failed", ["a/part-0000.parquet"])
    assert "a: One of its tasks failed on every try" in ingest.errors["check_crawls"]
    assert [row["crawl"] for row in crawlsift.status(site.lake)["refused"]] == ["a"]
    obstacle.unlink()
    assert [run.state for run in site.tick()] == ["success"] * 2
    assert crawlsift.status(site.lake)["refused"] == []
    assert decisions(site.lake) == site.clean("a")


@pytest.mark.parametrize("dag_id", [INGEST, DEDUP])
def test_the_cli_may_overtake_a_run(site, dag_id):
    crawl = site.land("a", 1, shards=3)
    site.config |= MAPPED | {"batch_shards": 1, "partition_documents": 30}
    if dag_id == DEDUP:
        site.run(INGEST)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(site.run, dag_id)
        while not list(site.lake.glob("work/*/job.json")):
            assert not wait([running], timeout=0.02).done
        assert cli("ingest", site.lake, crawl).code == 0
        assert running.result().state == "success"
    assert decisions(site.lake) == site.clean("a")


@pytest.mark.parametrize("small", [0, "1MB"])
def test_a_crawl_that_cannot_be_decided_fails_its_run_and_holds_up_no_other(site, small):
    site.config["small_work_bytes"] = small
    crawlsift.init(site.lake, settings={"keep": "dates"})
    for unit, year in {"us": 9999, "ns": 2026}.items():
        dates = pa.array([[datetime(year, 1, 1)]], pa.list_(pa.timestamp(unit)))
        write_crawl(site.landing / "a" / unit, ["oak"], dates=dates)
    site.land("b", 1)
    _, failed, *later = site.tick(most_mapped=2)
    assert [run.state for run in (failed, *later)] == ["failed"] + ["success"] * (not small)
    assert failed.errors["check_crawl"].startswith("Left out a. It cannot be decided")
    assert decisions(site.lake) == site.clean("b")


def test_the_dags_honour_a_takedown_and_finish_one_that_was_stopped(site):
    site.config |= MAPPED | {"max_rejected_share": 0.1, "export_to": site.folder / "out"}
    texts = [words(20, 100 * n) + " SECRET" * (n % 3 == 1) for n in range(12)]
    crawlsift.ingest(site.lake, write_crawl(site.landing / "a", texts))

    def stop(label, done, total):
        if label == "Reading and signing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        crawlsift.forget(site.lake, hosts="site1.example", progress=stop)
    write_crawl(site.landing / "b", texts)
    runs = site.tick(most_mapped=1)
    assert {run.state for run in runs} == {"success"} and PUBLISHED in runs[-1].events
    assert [crawl["rejected"] for crawl in crawlsift.status(site.lake)["crawls"]] == [4, 4]
    assert holders(site.lake, "SECRET") == holders(site.folder / "out", "SECRET") == []

    # As if the cleaning that followed had been stopped.
    (site.lake / "cleaning/swept.txt").unlink()
    assert crawlsift.status(site.lake)["pending"]
    site.tick()
    assert crawlsift.status(site.lake)["pending"] == {}


def test_no_stage_has_more_tasks_than_airflow_maps_over(site):
    settings = {"trim": "passages", "trim_min_tokens": 20}
    crawlsift.init(site.lake, settings=settings)
    site.land("a", 1, shards=6)
    config = site.config | MAPPED | {"batch_shards": 1, "partition_documents": 5}
    env = {f"CRAWLSIFT_{key.upper()}": value for key, value in config.items()}
    env |= {"CRAWLSIFT_EXPORT_TO": site.folder / "out", "AIRFLOW__CORE__MAX_MAP_LENGTH": 2}
    runs = [site.airflow.run(dag_id, env) for dag_id in (INGEST, DEDUP, DEDUP)]
    assert [run.state for run in runs] == ["success"] * 3 and PUBLISHED in runs[-1].events
    for name in ("sign", "sketch_keys", "verify_1", "find_cuts", "sketch_clusters", "write_export"):
        assert [len(own) for run in runs if (own := labels(run, name))] == [2], name
    assert decisions(site.lake) == site.clean("a", settings=settings)
