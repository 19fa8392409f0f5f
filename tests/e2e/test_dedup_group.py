"""`dedup_group` in a user's DAG, on Airflow's own runner. The oracle is a clean CLI run."""

import json
from pathlib import Path

import pytest
from guarded import contents
from lakes import templated_texts, write_crawl

import crawlsift
from demo.embedded import EmbeddedAirflow


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    dags = Path(__file__).parent / "own_dags"
    with EmbeddedAirflow(tmp_path_factory.mktemp("airflow"), dags) as embedded:
        yield embedded


def land(folder, **sizes):
    for seed, (name, size) in enumerate(sizes.items()):
        write_crawl(folder / "landing" / name, templated_texts(seed, size))


def in_state(run, state):
    return {task.name for task in run.tasks if task.state == state}


@pytest.mark.parametrize("small", ["0", "50MB"])
def test_the_whole_job_runs_between_a_users_tasks(airflow, tmp_path, small):
    land(tmp_path, a=30, b=70, c=30)
    run = airflow.run("corpus", {"SMALL": small}, folder=str(tmp_path))
    assert (run.state, run.errors) == ("success", {})
    verified = [t.label for t in run.tasks if t.name.endswith("verify_1") and t.state == "success"]
    assert verified == (["b pairs 1/2", "b pairs 2/2"] if small == "0" else [])
    assert ("crawlsift.trim.find_cuts" in in_state(run, "success")) == (small == "0")
    clean = crawlsift.ingest(
        tmp_path / "one", tmp_path / "landing", each=True, settings={"trim": "lines"}
    )
    assert contents(tmp_path / "lake") == contents(tmp_path / "one")
    kept = sum(crawl["kept"] for crawl in clean["crawls"])
    assert json.loads((tmp_path / "tokenized").read_text()) == [kept, ["a", "b", "c"]]
    assert crawlsift.sql(tmp_path / "lake", "SELECT executor FROM runs") == [
        {"executor": "airflow"}
    ]
    if small != "0":
        assert "tokenize" in in_state(airflow.run("corpus", {}, folder=str(tmp_path)), "success")


@pytest.mark.parametrize("small", ["0", "50MB"])
def test_a_bad_crawl_stops_the_users_tasks_and_no_other_crawl(airflow, tmp_path, small):
    land(tmp_path, a=20, b=20)
    (tmp_path / "landing/b/part-0000.parquet").write_text("no Parquet")
    crawlsift.ingest(tmp_path / "lake", tmp_path / "landing/a", settings={"trim": "lines"})
    run = airflow.run("corpus", {"SMALL": small}, folder=str(tmp_path))
    assert run.state == "failed" and "tokenize" in in_state(run, "upstream_failed")
    assert run.errors["crawlsift.finish"].startswith("Left out b: Cannot read")
    assert [path.parent.name for path in tmp_path.glob("clean/*/*.parquet")] == ["a"]


@pytest.mark.parametrize(("extract", "state"), [("fails", "upstream_failed"), ("skips", "skipped")])
def test_it_passes_on_what_became_of_the_task_before(airflow, tmp_path, extract, state):
    run = airflow.run("corpus", {}, folder=str(tmp_path), extract=extract)
    assert "tokenize" in in_state(run, state)
    assert not (tmp_path / "lake").exists()
