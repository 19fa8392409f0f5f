from datetime import date

import pytest

from crawlsift.airflow.config import KEYS, load_lakes
from crawlsift.errors import UsageError
from demo.local_airflow import ROOT

ONE = {"CRAWLSIFT_LAKE": "/data/lake", "CRAWLSIFT_LANDING": "s3://crawls@bucket/landing/"}
TWO = """
[lakes.default]
lake = "/data/lake"
landing = "/data/landing"
since = 2026-02-01

[lakes.news]
lake = "/data/news"
landing = "/data/landing"
schedule = "0 6 * * 1"
"""


def from_file(tmp_path, text, encoding="utf-8", **env):
    (tmp_path / "lakes.toml").write_text(text, encoding)
    return load_lakes({"CRAWLSIFT_CONFIG": str(tmp_path / "lakes.toml"), **env})


def test_nothing_configured():
    assert load_lakes({"CRAWLSIFT_THREADS": "4", "CRAWLSIFT_LAKE": ""}) == {}


def test_variables_configure_one_lake():
    more = {"SINCE": "2026-02-01", "BATCH_SIZE": "5MB", "SCHEDULE": "None", "EXPORT_TO": ""}
    (config,) = load_lakes(ONE | {f"CRAWLSIFT_{key}": v for key, v in more.items()}).values()
    assert config.landing == "s3://crawls@bucket/landing"
    assert (config.since, config.batch_size) == (date(2026, 2, 1), 5_000_000)
    assert (config.schedule, config.export_to, config.quiet_minutes) == (None, None, 10)
    assert (config.ingest_dag_id, config.dedup_dag_id) == ("crawlsift_ingest", "crawlsift_dedup")


def test_the_options_of_the_export():
    more = {"FORMAT": "same", "ROWS": "kept", "ANNOTATE": "true", "COLUMNS": "id, text,"}
    (config,) = load_lakes(ONE | {f"CRAWLSIFT_EXPORT_{k}": v for k, v in more.items()}).values()
    assert config.export_choices == {"export_annotate": True, "export_columns": ["id", "text"]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_lists_lakes_and_variables_override_the_default_one(tmp_path, encoding):
    lakes = from_file(tmp_path, TWO, encoding, CRAWLSIFT_SCHEDULE="@hourly")
    assert [config.schedule for config in lakes.values()] == ["@hourly", "0 6 * * 1"]
    assert lakes["default"].since == date(2026, 2, 1)
    assert lakes["news"].ingest_dag_id == "crawlsift_ingest_news"
    assert lakes["news"].published_asset == "crawlsift_published_news"


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("LANDING", "", "CRAWLSIFT_LANDING is not set"),
        ("LAKE", "lake", "CRAWLSIFT_LAKE is wrong: it must be an absolute path"),
        ("LAKE", "s3://key:hunter2@bucket", "never a secret"),
        ("LAKE", "s3://key:hunter2/x@bucket", "never a secret"),
        ("SCHEDULE", "nightly", "cron expression"),
        ("SCHEDULE", "0 0 31 2 *", "cron expression"),
        ("TIMEZONE", "Mars/Olympus", "CRAWLSIFT_TIMEZONE is wrong"),
        ("SINCE", "yesterday", "CRAWLSIFT_SINCE is wrong"),
        ("MAX_EMPTY_SHARE", "5", "less than or equal to 1"),
        ("MEMORY", "2", "CRAWLSIFT_MEMORY is wrong"),
        ("QUIET_MINUTES", "nan", "CRAWLSIFT_QUIET_MINUTES is wrong"),
        ("EXPORT_TO", "/data/lake/", "both the export_to of default and the lake of default"),
    ],
)
def test_a_wrong_variable_is_named(key, value, said):
    with pytest.raises(UsageError, match=said) as caught:
        load_lakes(ONE | {f"CRAWLSIFT_{key}": value})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("threshold = 0.8", "lake's own crawlsift.toml"),
        ("[lakes]\nlake = '/a'", r"tables such as \[lakes.default\]"),
        ("[lakes", "Cannot read"),
        (TWO + "shedule = '@daily'", "Did you mean schedule"),
        (TWO + "threads = 0", r"threads of \[lakes.news\]"),
        (TWO.replace("lakes.news", "lakes.'my news'"), "cannot name a lake"),
        (TWO.replace("/data/news", "/data/lake"), "both the lake of news and the lake of default"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, text, said):
    with pytest.raises(UsageError, match=said):
        from_file(tmp_path, text)


def test_every_key_is_documented():
    manual = (ROOT / "docs" / "airflow.md").read_text()
    assert [key for key in KEYS if f"`CRAWLSIFT_{key.upper()}`" not in manual] == []
