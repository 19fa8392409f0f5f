from lake_model import explore


def test_any_short_history_agrees_with_brute_force():
    explore(histories=4, steps=5)
