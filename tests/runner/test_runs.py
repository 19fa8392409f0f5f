"""The view `runs`, and the lines that a run writes to a log."""

import re

from guarded import write_crawls
from trapping import wait_until

import crawlsift
from crawlsift.cli import progress_log
from crawlsift.runner.progress import Activity
from crawlsift.runner.timeline import TaskTime, summed_up


def test_each_run_that_changes_the_lake_has_a_row(tmp_path):
    a, b = write_crawls(tmp_path)
    lake = tmp_path / "lake"
    for source in (b, b, a):
        crawlsift.ingest(lake, source)
    crawlsift.remove(lake, "a")
    query = "SELECT run, signed, decided, removed, documents, started <= finished AS ok FROM runs"
    assert [tuple(row.values()) for row in crawlsift.sql(lake, query)] == [
        (1, ["b"], ["b"], [], 24, True),
        (2, ["a"], ["a", "b"], [], 48, True),
        (3, [], ["b"], ["a"], 24, True),
    ]


def test_a_log_gets_lines_while_one_task_takes_long(monkeypatch):
    monkeypatch.setattr(progress_log, "_SECONDS_BETWEEN_LINES", 0.01)
    lines, label = [], Activity("Deciding a", 1000, "documents")
    with progress_log.logging_progress(lines.append) as note:
        note(label.at("verify_1"), 1, 4)
        wait_until(lambda: len(lines) > 2)
    now = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
    assert re.fullmatch(
        rf"{now} Deciding a, verify_1: 25%, [\d,]+ documents/s, about \d+ s left", lines[2]
    )
    step = progress_log.Step(label.at("bucket"), 0, 1, 4)
    assert step.in_words(50) == "Deciding a, bucket: 25%, 5 documents/s, about 2 min left"


def test_the_critical_path_has_the_longest_task_of_each_stage():
    tasks = [
        ("ingest", "a", "sign", 0, 3),
        ("ingest", "a", "sign", 1, 2),
        ("ingest", "a", "admit", 3, 4),
    ]
    tasks += [
        ("ingest", "b", "sign", 2, 4),
        ("decide", "c", "verify", 4, 9),
        ("decide", "c", "verify", 4, 5),
    ]
    tasks += [("decide", "d", "verify", 9, 11)]
    assert summed_up([TaskTime(*task) for task in tasks], independent={"ingest"}) == {
        "count": 7,
        "seconds": 15,
        "critical_path": 11,
        "on_critical_path": {"verify": 7, "sign": 3, "admit": 1},
    }
