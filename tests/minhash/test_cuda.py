"""The GPU's kernels, compiled as plain C++. The oracle is the processor's signing."""

import ctypes
import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from guarded import contents, write_crawls
from lakes import cli
from programs import program

import crawlsift
from crawlsift.minhash import cuda, signing
from crawlsift.text.options import TextOptions


class Host:
    arrays, to_host = np, staticmethod(np.asarray)

    def __init__(self, path, source):
        command = [program("g++"), "-O1", "-shared", "-fPIC", "-xc++", "-", "-o", path]
        subprocess.run(command, input=source, text=True, check=True)
        self.library = ctypes.CDLL(path)

    def call(self, kernel, *arguments):
        numbers = (each if isinstance(each, int) else each.ctypes.data for each in arguments)
        self.library[kernel](*map(ctypes.c_int64, numbers))


pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return Host(tmp_path_factory.mktemp("cuda") / "signing.so", cuda.source())


@pytest.fixture(autouse=True)
def _unchecked():
    yield
    cuda.checked_card.cache_clear()


@pytest.mark.parametrize("seed", range(12))
def test_the_kernels_sign_as_the_processor_does(host, seed):
    chance = random.Random(seed)
    options = TextOptions(
        analyzer=["standard", "whitespace"][seed % 2],
        token_level=["word", "char"][seed // 2 % 2],
        shingle_size=chance.choice([1, 2, 5, 24]),
        num_hashes=chance.choice([1, 10, 128, 900]),
        seed=seed,
    )
    pieces = [*"aB1 \n.,_+é東京ßﬁЖ😀\u0301", "  ", "word ", "x" * 70, "foo_bar(", "ภาษา"]
    texts = pa.array(
        "".join(chance.choices(pieces, k=chance.choice([0, 1, 3, 40, 3000]))) for _ in range(60)
    )
    for ours, theirs in zip(
        cuda.sign(host, texts, options), signing.sign(texts, options), strict=True
    ):
        assert np.array_equal(ours, theirs)


def test_the_lake_is_the_same(host, tmp_path, monkeypatch):
    monkeypatch.setattr(cuda, "Card", lambda: host)
    calls, real = [], host.call
    monkeypatch.setattr(host, "call", lambda *arguments: calls.append(real(*arguments)))
    sources = write_crawls(tmp_path)
    crawlsift.ingest(tmp_path / "cuda", sources, device="cuda")
    crawlsift.ingest(tmp_path / "cpu", sources)
    assert contents(tmp_path / "cuda") == contents(tmp_path / "cpu") and len(calls) > 4 * 4


def test_it_refuses_a_card_that_differs_and_the_lack_of_one(tmp_path, monkeypatch):
    command = "dedupe", *write_crawls(tmp_path), "-o", tmp_path / "out", "--device", "cuda"
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "install crawlsift[cuda]" in cli(*command).err
    assert "cannot sign with" in cli(*command, "--set", "weights=count").err
    wrong = Host(tmp_path / "wrong.so", cuda.source().replace("mix(p + n - 16, 119)", "0"))
    monkeypatch.setattr(cuda, "Card", lambda: wrong)
    assert "signatures differ" in cli(*command).err and not (tmp_path / "out").exists()
