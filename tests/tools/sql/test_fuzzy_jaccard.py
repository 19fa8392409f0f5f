import random

import duckdb
import pytest

import crawlsift

NORMS = {
    "minimum": (min, max),
    "Product": (lambda x, y: x * y, lambda x, y: 1 - (1 - x) * (1 - y)),
    "lukasiewicz": (lambda x, y: max(x + y - 1, 0), lambda x, y: min(x + y, 1)),
}


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    lake = tmp_path_factory.mktemp("lake")
    crawlsift.init(lake)
    assert (
        crawlsift.sql(lake, "SELECT fuzzy_jaccard(MAP {'a': 1}, MAP {'a': 4}) AS j")[0]["j"] == 0.25
    )
    with duckdb.connect() as connection:
        yield connection.execute((lake / "views.sql").read_text())


@pytest.mark.parametrize("name", NORMS)
def test_it_is_the_t_norms_over_their_duals(stock, name):
    chance = random.Random(0)
    pairs = [
        [{term: chance.random() for term in chance.sample("abcdef", 4)} for _ in "ab"]
        for _ in range(20)
    ]
    rows = ", ".join(f"(MAP {a}, MAP {b})" for a, b in pairs)
    query = f"SELECT fuzzy_jaccard(b, a, t_norm := '{name}') FROM (VALUES {rows}) AS pairs(a, b)"
    for (a, b), (found,) in zip(pairs, stock.sql(query).fetchall(), strict=True):
        both, either = (sum(f(a.get(t, 0), b.get(t, 0)) for t in a | b) for f in NORMS[name])
        assert found == pytest.approx(both / either)


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        ("MAP {'a': 1, 'b': NULL}, MAP {'a': 1, 'b': 1}", 0.5),
        ("MAP {}, MAP {}", 0),
        ("MAP {'a': 1}, MAP {}", 0),
        ("MAP {'a': 1}, NULL", None),
        ("NULL, MAP {'a': 1}", None),
        ("MAP {'a': 1}, MAP {'b': -1}", "A weight is"),
        ("MAP {'a': 'nan'::DOUBLE}, MAP {'a': 1}", "A weight is"),
        ("MAP {'a': 2}, MAP {'a': 1}, t_norm := 'product'", "A weight is"),
        ("MAP {'a': 1}, MAP {'a': 1}, t_norm := 'mean'", "lukasiewicz, not mean"),
    ],
)
def test_odd_arguments(stock, arguments, outcome):
    query = f"SELECT fuzzy_jaccard({arguments})"
    if isinstance(outcome, str):
        with pytest.raises(duckdb.Error, match=outcome):
            stock.execute(query).fetchall()
    else:
        assert stock.execute(query).fetchall() == [(outcome,)]
