import pytest

from crawlsift.sketches.expression import parse
from crawlsift.web import formats


@pytest.mark.parametrize(
    ("part", "whole", "shown"),
    [(0, 0, "0%"), (1, 10**6, "<0.1%"), (1, 3, "33.3%"), (99_999, 10**5, "99.9%"), (7, 7, "100%")],
)
def test_a_share_is_not_rounded_to_none_or_all(part, whole, shown):
    assert formats.share(part, whole) == shown


def test_a_similarity_is_not_rounded_up_to_a_threshold():
    shown = [formats.similarity(jaccard) for jaccard in (0.79999, 4 / 5, 29 / 100, 0.99999)]
    assert shown == ["0.799", "0.800", "0.290", "0.999"]


def test_only_http_and_https_are_web_urls():
    assert all(map(formats.is_web_url, ["http://a.example", "HTTPS://例え.example/ü?q=1#f"]))
    others = [None, "", "javascript:1//http://a", "//a", "/a", "http:a", "httpſ://a", "ftp://a"]
    assert not any(map(formats.is_web_url, [*others, "\thttp://a", "http://a\nb"]))


def test_long_names_are_cut_to_where_they_differ():
    names = [
        f"common-crawl-news-{month}-english-filtered-{part}-final-version"
        for month in ("2026-01", "2026-02", "2027-01")
        for part in ("head", "tail")
    ]
    for most in (16, 18, 20, 40):
        labels = formats.told_apart([*names, "short"], most)
        assert len(set(labels.values())) == 7 and labels["short"] == "short"
        assert max(map(len, labels.values())) <= most
    assert formats.told_apart(names, 18)[names[2]] == "…2026-02…head…"
    assert (
        formats.told_apart(names[:4:2], 40)[names[2]] == "common…awl-news-2026-02-engli…l-version"
    )
    unbroken = [f"{'x' * 30}{n}{'y' * 30}" for n in "ab"]
    assert list(formats.told_apart(unbroken, 8).values()) == ["…xxxxay…", "…xxxxby…"]


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("a | b & c - a", "a | (b & (c - a))"),
        ("(a | b) - 'x y'", '(a | b) - "x y"'),
        ("n* & a", "(n0 | n1 | n2 | n3 | n4 | … 4 more … | n9) & a"),
        ("(a)", "a"),
    ],
)
def test_an_expression_is_shown_as_it_was_grouped(typed, shown):
    assert formats.grouped(parse(typed, [*"abc", "x y", *(f"n{n}" for n in range(10))])) == shown


def test_sizes_have_three_digits():
    sizes = map(formats.size, (0, 999, 1000, 999_499, 999_500, 12_345_678_901))
    assert list(sizes) == ["0 B", "999 B", "1 kB", "999 kB", "1 MB", "12.3 GB"]
