"""OUT loads as IN did. `datasets`, pandas and Arrow themselves say how that is."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hub import loaded
from lakes import words

import crawlsift

SHARED = words(30)
CARD = """---
configs:
- config_name: plain
  default: true
  data_files:
  - split: train
    path: [one/a*, ./one/b.jsonl]
  - split: test_hard
    path: "**/z.jsonl"
- config_name: other
  data_dir: two
dataset_info:
- config_name: plain
  features:
  - {name: text, dtype: string}
  - {name: label, dtype: {class_label: {names: {'0': bad, '1': good}}}}
---
"""
LAYOUTS = {
    "sharded": [
        f"data/{s}-00000-of-00001.parquet" for s in ("train", "validation", "unsupervised")
    ],
    "files": ["train.jsonl", "unsupervised.jsonl", "my_val-1.jsonl"],
    "folders": ["a/training/test.jsonl", "valid.x/0.jsonl", "loose.jsonl"],
    "none": ["contest.jsonl", "trains.jsonl"],
    "card": ["one/a1.jsonl", "one/b.jsonl", "one/z.jsonl", "two/train.jsonl", "two/x.jsonl"],
}


def written(folder, layout):
    """Each file has a text of its own, and one that all have."""
    for number, path in enumerate(LAYOUTS[layout], 1):
        rows = [{"text": text, "label": 1} for text in (words(30, 100 * number), SHARED)]
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if path.endswith(".parquet"):
            pq.write_table(pa.Table.from_pylist(rows), folder / path)
        else:
            (folder / path).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    if layout == "card":
        (folder / "README.md").write_text(CARD)
    return folder


@pytest.mark.parametrize("keep", ["first", "longest"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_configs_and_splits_stay_and_a_shared_row_leaves_train(tmp_path, layout, keep):
    source, lake = written(tmp_path / "training-data", layout), tmp_path / "lake"
    crawlsift.dedupe(source, output=tmp_path / "out", keep=keep)
    crawlsift.ingest(lake, source, settings={"keep": keep, "trim": "lines"})
    crawlsift.export(lake, tmp_path / "exported")
    assert crawlsift.check(lake, all=True)["faults"] == []
    assert not crawlsift.ingest(lake, source)["decided"]

    wanted = loaded(source)
    for splits in wanted.values():
        for split, texts in splits.items():
            stays = split in ("validation", "test_hard") or layout == "none"
            splits[split] = sorted({*texts} - (set() if stays else {SHARED}))
    for out in "out", "exported":
        found = loaded(tmp_path / out)
        assert {c: {s: sorted(t) for s, t in own.items()} for c, own in found.items()} == wanted


def test_the_default_config_and_the_features_of_a_card_stay(tmp_path):
    import datasets

    crawlsift.dedupe(written(tmp_path / "in", "card"), output=tmp_path / "out")
    found = datasets.load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "cache")
    assert found["train"].features["label"].names == ["bad", "good"]


def test_splits_given_as_sources_or_as_text_files(tmp_path):
    for number, split in enumerate(["train", "validation"], 1):
        (tmp_path / "in" / split).mkdir(parents=True)
        for name, text in ("a", words(30, 100 * number)), ("b", SHARED):
            (tmp_path / "in" / split / f"{name}.txt").write_text(text)
    wanted = {"default": {"train": [words(30, 100)], "validation": [words(30, 200), SHARED]}}
    for name, sources in ("one", tmp_path / "in"), ("two", sorted((tmp_path / "in").iterdir())):
        crawlsift.dedupe(sources, output=tmp_path / name, settings={"format": "text"})
        assert loaded(tmp_path / name) == wanted


def test_two_formats_load_whole_or_not_at_all(tmp_path):
    (source := tmp_path / "in").mkdir()
    pq.write_table(pa.table({"text": list("abcde")}), source / "0.parquet")
    for name in "fg":
        (source / f"{name}.jsonl").write_text(json.dumps({"text": name}))
    assert "--format parquet" in crawlsift.dedupe(source, output=tmp_path / "out")["warnings"][0]
    with pytest.raises(FileNotFoundError, match="--format parquet"):
        loaded(tmp_path / "out")
    assert not crawlsift.dedupe(source, output=tmp_path / "out", format="parquet")["warnings"]
    assert loaded(tmp_path / "out") == {"default": {"train": list("abcdefg")}}


@pytest.mark.parametrize("annotate", [False, True])
def test_a_saved_dataset_loads_from_disk(tmp_path, annotate):
    import datasets

    def saved(*texts):
        rows = datasets.Dataset.from_dict({"text": texts, "label": [1] * len(texts)})
        return rows.cast_column("label", datasets.ClassLabel(names=["bad", "good"]))

    both = {"train": saved("oak", "elm", "oak"), "validation": saved("elm"), "x": saved("elm")}
    datasets.DatasetDict(both).save_to_disk(tmp_path / "in")
    for _ in range(2):
        crawlsift.dedupe(tmp_path / "in", output=tmp_path / "out", annotate=annotate)
    found = datasets.load_from_disk(tmp_path / "out")
    texts = {split: list(rows["text"]) for split, rows in found.items()}
    assert texts == {"train": ["oak"], "validation": ["elm"], "x": []}
    assert found["train"].features["label"].names == ["bad", "good"]
    crawlsift.dedupe(tmp_path / "in/train", output=tmp_path / "one")
    assert list(datasets.load_from_disk(tmp_path / "one")["text"]) == ["oak", "elm"]


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
def test_a_named_range_index_keeps_its_labels(tmp_path, name):
    frame = pd.DataFrame({"text": list("aabac")}, index=pd.RangeIndex(10, 20, 2, name="doc"))
    (frame.to_parquet if "parquet" in name else frame.to_feather)(tmp_path / name)
    crawlsift.dedupe(tmp_path / name, output=tmp_path / "out")
    found = (pd.read_parquet if "parquet" in name else pd.read_feather)(tmp_path / "out" / name)
    pd.testing.assert_frame_equal(found, frame.drop_duplicates(), check_index_type=False)
