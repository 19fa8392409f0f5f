"""Misspelt pieces of a text belong to another by degree."""

import random
import shutil

import numpy as np
import pyarrow as pa
import pytest
from forging import forge_decisions
from lakes import cli, decisions, write_crawl

import crawlsift
from crawlsift.measures.fuzzy import Fuzzy
from crawlsift.settings import Settings
from crawlsift.text.reference import normalize

FUZZY = {"fuzzy": 0.9} | {"boilerplate": "compare"}
LATIN, MIXED = "etaoinshrdlu   ", "aбß漢字😀𝒙 \n"


def prose(chance, size, letters=LATIN):
    return "".join(chance.choices(letters, k=size))


def misspelt(chance, text, rate):
    edits = (chance.choice(["x", "", f"{c}x"]) if chance.random() < rate else c for c in text)
    return "".join(edits)


def least_edits(piece, text):
    """To make the piece into any stretch of the text, by the textbook's table."""
    text, steps = np.array(list(text), str), np.arange(len(text) + 1)
    row = 0 * steps
    for character in piece:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (text != character)))
        row = np.minimum.accumulate(row - steps) + steps
    return int(row.min())


def belonging(ours, theirs):
    """In sixths of a character."""
    pieces, reach = -(-len(ours) // 32), 2048 + min(abs(len(ours) - len(theirs)), 14_336)
    cuts, total = [n * len(ours) // pieces for n in range(pieces + 1)], 0
    for n in range(pieces):
        group = cuts[n - n % 16], cuts[min(n - n % 16 + 16, pieces)]
        low, high = (at * len(theirs) // len(ours) for at in group)
        piece = ours[cuts[n] : cuts[n + 1]]
        edits = least_edits(piece, theirs[max(low - reach, 0) : high + reach])
        total += min(max(9 * len(piece) - 32 * edits, 0), 6 * len(piece))
    return total


def fuzzy_jaccard(a, b):
    a, b = normalize(a), normalize(b)
    shared = min(belonging(a, b), belonging(b, a))
    return shared / (6 * (len(a) + len(b)) - shared)


def test_the_score_is_as_defined():
    chance, pairs = random.Random(0), []
    for size in [1, 2, 11, 31, 32, 33, 64, 200, 513, 1100] * 3:
        text = "a" + prose(chance, size - 1, chance.choice([LATIN, MIXED]))
        copy = "A" + misspelt(chance, text[1:], chance.choice([0.03, 0.1, 0.2]))
        pairs.append((text, copy[: chance.choice([None, None, size // 2 + 1])]))
    long = prose(chance, 5000)
    pairs += [(long, long[cut:] + long[:cut]) for cut in (300, 2300)]  # partly out of reach
    pairs += [(long, prose(chance, 3000) + long), (long[:900], prose(chance, 900))]

    found = Fuzzy(Settings(fuzzy=0.9)).scores(*map(pa.array, zip(*pairs, strict=True))).tolist()
    assert found == [fuzzy_jaccard(*pair) for pair in pairs]
    assert len(set(found)) > 15 and (min(found), max(found)) == (0, 1)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Pages that are two thirds menu, and a noisy copy of each in a later crawl."""
    folder, chance = tmp_path_factory.mktemp("scans"), random.Random(1)
    menu = prose(chance, 400)
    pages = [f"{menu}\n{prose(chance, 200)}" for _ in range(300)]
    copies = [misspelt(chance, page, 0.04) for page in pages]
    crawls = write_crawl(folder / "a", pages, 2), write_crawl(folder / "b", [*copies, None], 2)
    for crawl in reversed(crawls):
        crawlsift.ingest(folder / "lake", crawl, settings=FUZZY)
    return folder / "lake", crawls, pages, copies


def test_noisy_copies_are_found_in_a_crowd_however_the_work_is_cut(scans, in_many_tasks):
    lake, crawls, pages, copies = scans
    drops = [row for row in decisions(lake) if row["kept_id"]]
    assert len(drops) >= 0.95 * len(copies)
    for drop in drops:
        assert (drop["measure"], drop["kept_id"]) == ("fuzzy", drop["id"].replace("b", "a"))
        assert drop["jaccard"] < 0.8 and drop["score"] >= 0.9
    for drop in drops[:5]:
        assert drop["score"] == fuzzy_jaccard(pages[drop["row"]], copies[drop["row"]])
    assert decisions(in_many_tasks(crawls, FUZZY, 150, 400_000)) == decisions(lake)


def test_compare_explain_and_check_agree_with_the_lake(scans, tmp_path):
    lake, _, pages, copies = scans
    (drop,) = crawlsift.explain(lake, "b", "b-0")
    said = crawlsift.compare(pages[0], copies[0], lake=lake)
    assert (said["status"], said["measure"], said["score"]) == ("near", "fuzzy", drop["score"])
    assert crawlsift.compare(pages[0], pages[1], lake=lake)["status"] == "kept"
    assert f"at fuzzy {drop['score']:.3f} (threshold 0.9" in cli("explain", lake, "b", "b-0").out
    assert crawlsift.check(lake, all=True)["faults"] == []
    forged = shutil.copytree(lake, tmp_path / "lake")
    forge_decisions(forged, "UPDATE d SET score = 0.9 WHERE doc = 0")
    assert "do not bear out" in crawlsift.check(forged)["faults"][0]["problem"]


def test_pages_that_differ_by_a_recurring_name_stay(tmp_path):
    body = prose(random.Random(2), 900)
    form = "arm::{0}_u8 - {0}_u8(a, b)\n" + body + " See {1}."
    texts = [
        form.format("vpmin", "above"),
        form.format("vpmax", "below"),
        form.format("vpmin", "abowe"),  # one slip
        form.format("vpmin", "above") + " Draft. Draft.",  # in one of the two is enough
        misspelt(random.Random(3), form.format("vpmax", "above"), 0.04),  # lost in the noise
    ]
    lake, noisy = tmp_path / "lake", {"preset": "noisy"}
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", texts), **noisy)
    assert [row["kept_id"] for row in decisions(lake)] == [None, None, "a-0", None, "a-0"]
    said = crawlsift.compare(*texts[:2], lake=lake)
    assert said["status"] == "kept" and "a name of its own" in said["reason"]
    assert said["further_measures"][0]["score"] == fuzzy_jaccard(*texts[:2]) > 0.93


def test_a_figure_counts_unless_it_may_be_noise():
    text = f"Pay 120 by June. {prose(random.Random(4), 300)}"
    others = (
        text.replace("120", "720"),
        misspelt(random.Random(5), text, 0.04).replace("120", "12O"),
    )
    said = [crawlsift.compare(text, other, preset="noisy")["status"] for other in others]
    assert said == ["kept", "near"]


def test_heavy_noise_is_forgiven_and_as_much_other_text_is_not(tmp_path):
    chance = random.Random(6)
    text = prose(chance, 3000, "abcdefghijklmnopqrstuvwxyz    ")
    other = text[:2700] + prose(chance, 300, "abcdefghijklmnopqrstuvwxyz    ")
    texts, lake = [text, misspelt(chance, text, 0.11), other], tmp_path / "lake"
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", texts), preset="noisy")
    assert [row["kept_id"] for row in decisions(lake)] == [None, "a-0", None]
    assert fuzzy_jaccard(text, other) > decisions(lake)[1]["score"]
    assert "more than noise" in crawlsift.compare(text, other, lake=lake)["reason"]


def test_notices_that_differ_in_their_figures_stay_however_long():
    form = prose(random.Random(7), 3000) + "\n{} pays {} cts against {} cts, on {}."
    notices = form.format("Acme Oil", 25, 20, "May 1"), form.format("Bolt Gas", 31, 28, "June 9")
    assert crawlsift.compare(*notices, preset="noisy")["status"] == "kept"
