import pyarrow as pa
import pytest
from scipy.stats import binom

from crawlsift.errors import UsageError
from crawlsift.minhash import banding
from crawlsift.minhash.signing import sign
from crawlsift.text import reference
from crawlsift.text.options import TextOptions


@pytest.mark.parametrize(
    ("text_options", "reason"),
    [
        (TextOptions(analyzer="klingon"), "no analyzer 'klingon'.*standard, whitespace, .*commas"),
        (TextOptions(analyzer="commas", token_level="char"), "cuts words"),
        (TextOptions(shingle_size=0), "1 or more"),
        (TextOptions(num_hashes=10**9), "1 to 65,536"),
        (TextOptions(weights="tf-idf"), "set or count"),
    ],
)
def test_impossible_features_are_refused_with_the_reason(text_options, reason):
    with pytest.raises(UsageError, match=reason):
        text_options.check()


def test_a_plugin_is_recorded_with_its_version():
    assert TextOptions(analyzer="commas").identity()["analyzer_version"] == "comma-analyzer 1.5"
    assert TextOptions(seed=1).identity() != TextOptions().identity()


def test_a_plugin_cuts_normalized_text_and_may_give_tokens_with_spaces():
    text_options = TextOptions(analyzer="commas", shingle_size=1)
    text = "New  York, ,Paris"
    assert reference.tokens(reference.normalize(text), text_options) == ["new\xa0york", "paris"]
    assert sign(pa.array([text]), text_options).shingles.tolist() == [2]


@pytest.mark.parametrize(("name", "error"), [("failing", "failed on"), ("missing", "not load")])
def test_a_broken_plugin_is_named(name, error):
    with pytest.raises(UsageError, match=f"'{name}'.*{error}"):
        sign(pa.array(["oak"]), TextOptions(analyzer=name))


@pytest.mark.parametrize(
    ("asked", "chosen"),
    [
        ((0.8, 128), (21, 6)),
        ((1.0, 128), (1, 128)),
        ((0.01, 128), (128, 1)),
        ((0.8, 256, 128, None), (128, 2)),
        ((0.8, 128, 16, None), (16, 6)),
        ((0.8, 128, None, 10), (12, 10)),
        ((0.8, 128, 1, 10), (1, 10)),
    ],
)
def test_choose(asked, chosen):
    assert banding.choose(*asked) == chosen


@pytest.mark.parametrize("given", [(20, 13), (129, None), (None, 129), (0, 4)])
def test_a_banding_must_fit(given):
    with pytest.raises(UsageError, match="num_hashes"):
        banding.choose(0.8, 128, *given)


@pytest.mark.parametrize("num_hashes", [1, 10, 128, 9000])
@pytest.mark.parametrize("threshold", [0.05, 0.5, 0.8, 0.99, 1.0])
def test_the_cut_on_equal_minima_is_the_highest_that_loses_a_thousandth(threshold, num_hashes):
    cut = banding.least_equal_minima(threshold, num_hashes)
    assert (
        binom.cdf(cut - 1, num_hashes, threshold) <= 0.001 < binom.cdf(cut, num_hashes, threshold)
    )


def test_swapped_bands_and_rows_get_a_warning_with_the_figure():
    assert "a pair at 0.8 is found 0.002% of the time" in banding.warning(0.8, 780, 13, 60)
    assert banding.warning(0.8, 780, 60, 13) is None


def test_a_percentage_never_rounds_to_certainty():
    chances = [0, 1e-12, 0.00096, 0.107, 0.5, 0.9983, 0.9996, 1 - 1e-9, 1]
    assert list(map(banding.percent, chances)) == [
        *("0%", "under 0.000001%", "0.1%", "10.7%", "50%"),
        *("99.8%", "99.96%", "over 99.99%", "100%"),
    ]
    assert banding.percent(banding.probability(0.8, 128, 2)) == "over 99.99%"
