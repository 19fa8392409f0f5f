import pytest
from lake_model import explore, sharing_databases
from late_crawls import History


def test_any_long_history_agrees_with_brute_force():
    explore(histories=12, steps=18)


@pytest.mark.parametrize(
    ("seed", "settings"),
    [
        (0, {"trim": "passages", "trim_min_tokens": 20}),
        (2, {"keep": "score desc", "boilerplate": "ignore", "trim": "boilerplate"}),
    ],
    ids=str,
)
def test_what_is_carried_over_late_changes_equals_a_clean_run(tmp_path, seed, settings):
    with sharing_databases():
        work = History(tmp_path, seed, settings).go(steps=4, clean_every=4)
    assert 0 < work["carried"] < work["decided"]
