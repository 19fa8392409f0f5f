"""The measure `cosine` on the user's own vectors, and the keys that all vectors get."""

import json
import math

import numpy as np
import oracle
import pyarrow as pa
import pytest
from forging import forge_decisions
from lakes import cli, decisions, outcomes, similar_texts, words, write_crawl

import crawlsift
from crawlsift.measures.semantic import directions
from crawlsift.measures.semantic.columns import vectors_in
from crawlsift.measures.semantic.schemes import MOST_DIMENSIONS

BY_VECTOR = {"embedding": "column:vector"}


def whole(vector):
    return [round(127 * number / max(map(abs, vector))) for number in vector]


def cosine(a, b):
    if not (a and b) or len(a) != len(b):
        return 0
    dot = sum(x * y for x, y in zip(a, b, strict=True))
    return dot / math.sqrt(sum(x * x for x in a) * sum(y * y for y in b))


def walk(rows, least):
    """By brute force, over (id, text, vector) in rank order: each drop's witness and score."""
    drops, kept = {}, []
    for name, text, vector in (row for row in rows if (row[1] or "").strip()):
        matches = [(n, "jaccard", 1) for n, t, _ in kept if t == text]
        matches += [(n, "jaccard", s) for n, t, _ in kept if (s := oracle.jaccard(t, text)) >= 0.8]
        matches += [(n, "cosine", s) for n, _, v in kept if (s := cosine(v, vector)) >= least]
        if matches:
            drops[name] = matches[0]
        else:
            kept.append((name, text, vector))
    return drops


def test_it_equals_brute_force_in_any_order_and_any_tasks(tmp_path, in_many_tasks):
    chance, texts = np.random.default_rng(1), iter(similar_texts(1, 180, families=60))
    centres = [chance.normal(size=size) for size in [24] * 10 + [3, 40]]

    def vector():
        centre = centres[chance.integers(len(centres))]
        near = whole(centre + chance.normal(scale=0.3, size=len(centre)))
        return near if chance.random() > 0.1 else None

    rows = {name: [(f"{name}-{n}", next(texts), vector()) for n in range(60)] for name in "abc"}
    folders = [
        write_crawl(tmp_path / name, [r[1] for r in own], 2, vector=[r[2] for r in own])
        for name, own in rows.items()
    ]
    settings, lake = BY_VECTOR | oracle.SURE_BANDING | {"cosine": 0.9}, tmp_path / "lake"
    for at in (1, 2, 0):
        crawlsift.ingest(lake, folders[at], settings=settings)

    found = {r["id"]: (r["kept_id"], r["measure"], r["score"]) for r in decisions(lake)}
    wanted = walk([row for own in rows.values() for row in own], 0.9)
    assert {name: drop for name, drop in found.items() if drop[0]} == wanted
    assert sum(measure == "cosine" for _, measure, _ in wanted.values()) > 50
    assert decisions(in_many_tasks(folders, settings, 25)) == decisions(lake)
    assert crawlsift.check(lake, all=True)["faults"] == []


def test_matches_are_not_chained_and_are_explained_and_checked(tmp_path):
    turned = [[math.cos(angle), math.sin(angle)] for angle in (0, 0.25, 0.5)]
    a, lake = write_crawl(tmp_path / "a", ["oak"], Vector=turned[:1]), tmp_path / "lake"
    b = write_crawl(tmp_path / "b", ["elm", "ash"], vector=turned[1:])
    crawlsift.ingest(lake, a, b, settings={"embedding": " Column: vector"})
    assert outcomes(lake) == {"a-0": ("kept", None), "b-0": ("near", "a-0"), "b-1": ("kept", None)}
    assert "at cosine 0.970 (threshold 0.95; Jaccard 0.000)" in cli("explain", lake, "b", "b-0").out

    stored = list((lake / "data/features").iterdir())
    crawlsift.ingest(lake, settings={"cosine": 0.85})
    assert outcomes(lake)["b-1"] == ("near", "a-0")
    assert list((lake / "data/features").iterdir()) == stored
    forge_decisions(lake, "UPDATE d SET score = score + 0.0001")
    assert "do not bear out" in crawlsift.check(lake)["faults"][0]["problem"]


def test_dedupe_takes_vectors_from_a_table_from_json_lines_and_from_csv(tmp_path):
    table = pa.table({"text": ["oak", "elm", "ash"], "vector": [[1, 2], [2.1, 4], [2, -1]]})
    assert crawlsift.dedupe(table, settings=BY_VECTOR)["text"].to_pylist() == ["oak", "ash"]
    rows = table.to_pylist()
    (tmp_path / "a.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    lines = ["\ufefftext,vector", *(f'{row["text"]},"{row["vector"]}"' for row in rows)]
    (tmp_path / "a.csv").write_text("\r\n".join(lines))
    for name in ("a.jsonl", "a.csv"):
        crawlsift.dedupe(tmp_path / name, output=tmp_path / name[2:], settings=BY_VECTOR)
        kept = (tmp_path / name[2:] / name).read_text()
        assert [tree in kept for tree in ("oak", "elm", "ash")] == [True, False, True]


@pytest.mark.parametrize(
    "column",
    [
        [[0.5, -1, 0]],
        [[50, -100, 0]],
        pa.array([[5e20, -1e21, 0]], pa.list_(pa.float64(), 3)),
        pa.array([np.array([0.5, -1, 0], np.float16)]),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[0.5, -1, 0]])),
        *([text] for text in (" [0.5,-1, 0] ", "[ 5.e-01 -1.\n 0. ]", "{0.5,-1,0}", "1 -2 0")),
    ],
)
def test_a_vector_is_the_same_however_it_was_saved(column):
    assert vectors_in(pa.array(column), "It")[0].to_pylist() == [np.int8([64, -127, 0]).tobytes()]


def test_a_vector_with_no_direction_is_null():
    lists = [None, [], [0, 0], [1, None], [1, math.nan], [math.inf, 1], [1, 1]]
    for column in (lists, [json.dumps(each) for each in lists], [None, "", " ", "[1, 1]"]):
        found = vectors_in(pa.array(column), "It")[0].to_pylist()
        assert found == [None] * (len(column) - 1) + [b"\x7f\x7f"]


@pytest.mark.parametrize(
    ("column", "error"),
    [
        (["[0.1 ... 0.3]"] * 2, "column vector must hold vectors"),
        ([7, 8], "must hold vectors"),
        ([[[1, 2]], [[3, 4]]], "must hold vectors"),
        ([[1] * 4097] * 2, "up to 4,096 numbers"),
    ],
)
def test_a_column_of_something_else_fails_its_crawl_alone(tmp_path, column, error):
    good = write_crawl(tmp_path / "a", ["oak"], vector=[[1, 2]])
    bad = write_crawl(tmp_path / "b", [words(3), words(4)], vector=column)
    with pytest.raises(crawlsift.IngestError, match=error):
        crawlsift.ingest(tmp_path / "lake", good, bad, settings=BY_VECTOR)
    assert outcomes(tmp_path / "lake") == {"a-0": ("kept", None)}


@pytest.mark.parametrize("settings", [{"cosine": 0.5}, {"cosine": True}, {"embedding": "column:"}])
def test_wrong_settings_are_refused(tmp_path, settings):
    with pytest.raises(crawlsift.UsageError, match=f"Wrong setting: {next(iter(settings))}"):
        crawlsift.init(tmp_path, settings=settings)


@pytest.mark.parametrize("dimensions", [4, 96])
def test_pairs_at_the_threshold_share_a_key_and_strangers_do_not(dimensions):
    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def keys(rows, least):
        leaders = directions.leaders_of(np.int8(rows * 127 / abs(rows).max(axis=1)[:, None]))
        return list(map(set, directions.keys_of(leaders, least).tolist()))

    ours, aside = np.random.default_rng(2).normal(size=(2, 2000, dimensions))
    ours = unit(ours)
    aside = unit(aside - ours * (ours * aside).sum(axis=1, keepdims=True))
    for least in (0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.97, 0.99):
        own, near = keys(ours, least), keys(least * ours + (1 - least**2) ** 0.5 * aside, least)
        assert sum(bool(a & b) for a, b in zip(own, near, strict=True)) >= 0.98 * len(own)
    own, strangers = keys(ours, 0.9), keys(aside, 0.9)
    assert not any(a & b for a, b in zip(own, strangers, strict=True))
    if dimensions > 90:  # of two million pairs; more would make time grow as the count's square
        assert sum(map(len, own)) - len(set().union(*own)) <= 10


def test_leaders_are_those_of_exact_sums_and_are_frozen():
    weights = directions._directions(MOST_DIMENSIONS)
    assert 127 * np.abs(weights).sum(axis=2).max() < 2**24
    directions._directions.cache_clear()
    vectors = np.int8([[127, 0, 0], [127, -127, 5], [-3, 44, 127]])
    sums = np.einsum("vd,tnd->vtn", vectors.astype(int), weights[..., :3].astype(int))
    order = np.argsort(abs(sums) // 4, kind="stable")[..., :-9:-1]
    leaders = directions.leaders_of(vectors)
    assert (leaders.reshape(3, 16, 8) == 2 * order + (np.take_along_axis(sums, order, 2) > 0)).all()
    assert directions.keys_of(leaders, 0.9)[2, 0] == 14754291888691790947
