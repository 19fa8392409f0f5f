"""Under scope = across, a row is compared only with other crawls, and is matched once in each."""

import random

import oracle
from lakes import decisions, outcomes, words, write_crawl

import crawlsift

ACROSS = {"scope": "across", "boilerplate": "compare", "keep_distinct": False, "reposts": False}


def by_brute_force(crawls):
    """Each row claims its earliest match, and each witness takes its best claim."""
    kept, witnesses = {}, {}
    for crawl, texts in crawls.items():
        own, claims = {f"{crawl}-{n}": text for n, text in enumerate(texts)}, {}
        for name, text in own.items():
            scores = {other: oracle.jaccard(text, kept[other], 5) for other in kept}
            if first := next((other for other in kept if scores[other] >= 0.8), None):
                claims.setdefault(first, {})[name] = scores[first]
        witnesses |= {max(rivals, key=rivals.get): best for best, rivals in claims.items()}
        kept |= {name: text for name, text in own.items() if name not in witnesses}
    return witnesses


def test_it_equals_brute_force_in_any_order_and_any_tasks(tmp_path, in_many_tasks):
    chance, stories = random.Random(0), [words(200, 1000 * n) for n in range(40)]
    crawls = {
        name: [
            f"{chance.choice(stories)} {words(chance.randrange(1, 9), 50_000 + 1000 * at + 10 * n)}"
            for n in range(50)
        ]
        for at, name in enumerate("abc")
    }
    sources, lake = [write_crawl(tmp_path / n, own, 2) for n, own in crawls.items()], tmp_path / "l"
    for source in reversed(sources):
        crawlsift.ingest(lake, source, settings=ACROSS)
    found = {name: witness for name, (_, witness) in outcomes(lake).items() if witness}
    assert found == by_brute_force(crawls) and len(found) > 30
    assert decisions(in_many_tasks(sources, ACROSS, 20)) == decisions(lake)
    assert crawlsift.check(lake, all=True)["faults"] == []


def test_copies_within_a_crawl_stay_and_one_of_them_goes_for_another_crawls(tmp_path):
    text = words(50)
    sources = [write_crawl(tmp_path / "a", [text]), write_crawl(tmp_path / "b", [text, text])]
    crawlsift.ingest(tmp_path / "lake", sources, settings={"scope": "across"})
    assert list(outcomes(tmp_path / "lake").values()) == [
        ("kept", None),
        ("exact", "a-0"),
        ("kept", None),
    ]
