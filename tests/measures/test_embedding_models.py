"""The measure `cosine` on models: a tiny one that is built here, and RETSim from its package."""

import json
import random
import shutil
from importlib import util

import numpy as np
import onnx
import pyarrow as pa
import pytest
from forging import forge_decisions
from lakes import cli, decisions, outcomes, write_crawl
from onnx import TensorProto, helper

import crawlsift
from crawlsift.measures.embedding import measure_for
from crawlsift.measures.semantic import encoders
from crawlsift.measures.semantic.alignment import differ_by_noise
from crawlsift.settings import Settings

MEANINGS = ["[UNK]", "[CLS]", "a", "big large", "small little", "dog hound", "cat", "runs", "naps"]


def write_model(folder, seed=0, window=6):
    """It looks tokens up in a table, in which words of one meaning are near each other."""
    tokens = [(token, at) for at, same in enumerate(MEANINGS) for token in same.split()]
    table = np.eye(len(MEANINGS))[[at for _, at in tokens]]
    table += np.random.default_rng(seed).normal(scale=0.02, size=table.shape)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["b", "n"])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["b", "n", "d"])],
        [onnx.numpy_helper.from_array(table.astype(np.float32), "table")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    vocabulary = {token: at for at, (token, _) in enumerate(tokens)}
    text, opening = {"Sequence": {"id": "A", "type_id": 0}}, {"id": "[CLS]", "type_id": 0}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": opening}, text],
            "pair": [text, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"[CLS]": {"id": "[CLS]", "ids": [1], "tokens": ["[CLS]"]}},
        },
    }
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "onnx/model.onnx")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": window}))
    return table


def test_a_folders_model_finds_rewordings_and_is_held_to_its_checksum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / "model")
    opening = "a small cat naps a"  # it fills a window
    texts = ["a big dog runs", "a large hound runs", f"{opening} big big big big big"]
    texts += [f"{opening} dog dog dog dog dog", "кошка спит", "собака бежит", " ", *["cat"] * 20]
    crawl, lake = write_crawl(tmp_path / "a", texts), tmp_path / "lake"
    crawlsift.ingest(lake, crawl, settings={"embedding": "model"})
    assert {n: w for n, (status, w) in outcomes(lake).items() if status == "near"} == {"a-1": "a-0"}
    monkeypatch.chdir(crawl)
    assert crawlsift.check(lake, all=True)["faults"] == []
    compared = crawlsift.compare(*texts[:2], settings={"embedding": str(tmp_path / "model")})
    assert (compared["measure"], compared["score"]) == ("cosine", decisions(lake)[1]["score"])
    assert crawlsift.compare(*texts[4:6], lake=lake)["status"] == "kept"
    hits = crawlsift.search(lake, texts[1], by="cosine", limit=2)
    assert [(hit["id"], hit["cosine"]) for hit in hits] == [("a-1", 1), ("a-0", compared["score"])]

    write_model(tmp_path / "model", seed=1)
    encoders._loaded.cache_clear()
    later = write_crawl(tmp_path / "b", ["a large dog runs"])
    with pytest.raises(crawlsift.CrawlsiftError, match=r"has changed.*--set embedding="):
        crawlsift.ingest(lake, later)
    crawlsift.ingest(lake, later, settings={"embedding": str(tmp_path / "model")})
    assert decisions(lake)[1]["score"] != compared["score"]
    assert outcomes(lake)["b-0"] == ("near", "a-0")

    toml = lake / "crawlsift.toml"
    toml.write_text(f"embedding = '{tmp_path / 'model'}'")
    assert "lacks the model's checksum" in cli("ingest", lake).err


@pytest.mark.parametrize(
    ("pooling", "pooled"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, [1, 3, 7]),
        ({"pooling_mode_cls_token": True}, [1]),
        ({"pooling_mode": "cls"}, [1]),
        ({"pooling_mode": "cls_token"}, [1]),
        ({"pooling_mode": "cls", "pooling_mode_mean_tokens": True}, [1]),
    ],
)
def test_a_vector_is_pooled_as_the_model_says(tmp_path, pooling, pooled):
    table = write_model(tmp_path / "model")
    (tmp_path / "model/1_Pooling").mkdir()
    (tmp_path / "model/1_Pooling/config.json").write_text(json.dumps(pooling))
    made = crawlsift.init(tmp_path / "lake", settings={"embedding": str(tmp_path / "model")})
    measure = measure_for(Settings(**made["settings"]))
    found, too_long = measure.vectors(pa.array(["big dog", "dog " * 9000])).to_pylist()
    mean = table[pooled].mean(axis=0)
    assert found == np.int8(np.rint(127 * mean / abs(mean).max())).tobytes()
    assert too_long is None


def test_a_missing_or_broken_model_or_extra_is_named(tmp_path, monkeypatch):
    crawl, model = write_crawl(tmp_path / "a", ["cat"]), tmp_path / "model"

    def error(embedding):
        ran = cli("ingest", tmp_path / "lake", crawl, "--set", f"embedding={embedding}")
        assert ran.code
        return " ".join(ran.err.split())

    assert "no such folder. It can also be retsim, minilm" in error(model)
    assert "no ONNX sentence model: it must have tokenizer.json" in error(crawl)
    with monkeypatch.context() as patch:
        patch.setattr(util, "find_spec", lambda name: None)
        assert "install crawlsift[semantic]" in error("minilm")
        assert "install crawlsift[retsim]" in error("retsim")
    assert not (tmp_path / "lake").exists()
    write_model(model)
    shutil.copy(model / "tokenizer.json", model / "onnx/model.onnx")
    assert "Cannot embed with" in error(model)


def edited(text, share, chance):
    def edit(character):
        return chance.choice(["x", "", f"{character}q"])

    return "".join(edit(each) if chance.random() < share else each for each in text)


def test_retsim_finds_a_noisy_copy_and_leaves_another_page_of_the_template(tmp_path):
    template = (
        "Harbour office: tides, moorings and notices to mariners. {} High water comes twice a "
        "day, about fifty minutes later than on the day before. The channel past the old pier is "
        "deep enough for small boats from two hours before high water until two hours after it. "
        "Outside those hours, wait at the yellow buoy and call us, and we will find you a berth."
    )
    page = template.format("The north quay is closed for dredging in May.")
    other = template.format("Fuel will be sold on Sundays from now on.")
    later = write_crawl(tmp_path / "b", [other, edited(page, 0.1, random.Random(1))])
    lake, first = tmp_path / "lake", write_crawl(tmp_path / "a", [page])
    crawlsift.ingest(lake, first, later, settings={"embedding": "RETSim"})
    assert outcomes(lake) == {"a-0": ("kept", None), "b-0": ("kept", None), "b-1": ("near", "a-0")}
    compared = crawlsift.compare(page, other, lake=lake)
    assert compared["reason"].endswith("reaches 0.85, but they differ by more than noise")

    forge_decisions(lake, "UPDATE d SET score = score + 0.001")  # as another processor might
    assert crawlsift.check(lake, all=True)["faults"] == []
    forge_decisions(
        lake,
        f"""CREATE OR REPLACE TABLE d AS SELECT b.* REPLACE (own.id AS id, own.row AS row,
                own.doc AS doc, own.rank AS rank, own.url AS url, own.bytes AS bytes)
            FROM d AS own, d AS b WHERE b.id <> own.id ORDER BY own.row;
        UPDATE d SET score = {compared["further_measures"][0]["score"]},
            jaccard = {compared["jaccard"]} WHERE id = 'b-0'""",
    )
    assert "do not bear out" in crawlsift.check(lake, all=True)["faults"][0]["problem"]


def least_debt_holds(a, b):
    """By the whole table: an edit adds 3 to a debt, and a matching character pays 1 off."""
    most, debts = min(60, max(len(a), len(b)) // 2), {(0, 0): 0}
    for i in range(len(a) + 1):
        for j in range(not i, len(b) + 1):
            step = -1 if i and j and a[i - 1] == b[j - 1] else 3
            ways = {(i - 1, j): 3, (i, j - 1): 3, (i - 1, j - 1): step}
            debt = min((debts[at] + cost for at, cost in ways.items() if at in debts), default=99)
            if debt <= most:
                debts[i, j] = max(debt, 0)
    return (len(a), len(b)) in debts


def test_the_second_check_follows_its_rule():
    chance, verdicts = random.Random(3), []
    for _ in range(60):
        a = "".join(chance.choices("abcd漢😀"[: chance.randint(1, 6)], k=chance.randrange(140)))
        b, at = edited(a, chance.random() * 0.6, chance), chance.randint(0, len(a))
        b = b[:at] + "z" * chance.choice([0, 0, chance.randrange(25)]) + b[at:]
        verdicts.append(least_debt_holds(a, b))
        assert differ_by_noise(a, b) == differ_by_noise(b, a) == verdicts[-1]
    assert 15 < sum(verdicts) < 45
    assert differ_by_noise("high water\r\n" + " " * 99 + "at noon\n", "high water at noon")


@pytest.mark.parametrize(
    ("file", "content", "named"),
    [
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "max_tokens pooling"),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, "weightedmean pooling"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "a Dense module"),
    ],
)
def test_a_model_that_would_be_run_otherwise_than_it_says_is_refused(
    tmp_path, file, content, named
):
    write_model(model := tmp_path / "model")
    (model / file).parent.mkdir(exist_ok=True)
    (model / file).write_text(json.dumps(content))
    with pytest.raises(crawlsift.UsageError, match=named):
        crawlsift.init(tmp_path / "lake", settings={"embedding": str(model)})


def test_so_is_one_that_a_lake_already_has(tmp_path):
    write_model(model := tmp_path / "model")
    crawlsift.init(tmp_path / "lake", settings={"embedding": str(model)})
    (model / "modules.json").write_text('[{"type": "sentence_transformers.models.Dense"}]')
    assert (
        "a Dense module" in cli("ingest", tmp_path / "lake", write_crawl(tmp_path / "a", ["x"])).err
    )


@pytest.mark.parametrize("options", [{"preset": "noisy"}, {"settings": {"embedding": "retsim"}}])
def test_a_name_that_only_one_page_has_is_no_noise(options):
    body = (
        "Takes the square root of each number in the first argument, and stores those in the "
        "result. Where the mask has no bit set, the number is copied from the second argument. "
        "The processor must have the feature that is named above, or the call is undefined."
    )
    texts = [
        f"{name} in the library\nFunction {name}\n{body}\nSee the source of {name}."
        for name in ("mask_sqrt", "mask_sqrt_round")
    ]
    texts.append(texts[0].replace("square", "sqnare").replace("copied", "copled"))
    found = crawlsift.dedupe(pa.table({"text": texts}), annotate=True, **options)
    assert found["kept_row"].to_pylist() == [None, None, 0]


def test_vectors_do_not_join_a_task_in_c_with_the_same_in_c_plus_plus():
    texts = [f"Write a parser in {language}." for language in ("C", "C++", "plain C")]
    table = pa.table({"text": texts, "v": [[1.0, 0.5]] * 3})
    assert (
        crawlsift.dedupe(table, settings={"embedding": "column:v"})["text"].to_pylist() == texts[:2]
    )
