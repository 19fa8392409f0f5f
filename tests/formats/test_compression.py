import gzip
import json
import lzma
import struct
import threading

import pytest
from shard_helpers import read, warc_record

from crawlsift.errors import BadFileError, CrawlError
from crawlsift.formats import allowance
from crawlsift.formats.allowance import Allowance
from crawlsift.formats.frames import zstd
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.shard import open_shard
from crawlsift.storage.opening import open_folder


def line(text):
    return json.dumps({"text": text}).encode() + b"\n"


def long_window(data, log=31):
    """As `zstd --long=31` writes from a pipe, not knowing how much will come."""
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 21})
    frame = bytearray(packer.compress(data) + packer.flush())
    frame[5] = (log - 10) << 3  # a decoder may be asked for more than the encoder used
    return bytes(frame)


def test_xz_of_several_streams_with_padding(tmp_path):
    data = lzma.compress(line("a")) + bytes(8) + lzma.compress(line("b")) + bytes(4)
    assert read(tmp_path / "a.jsonl.xz", data).text == ["a", "b"]
    assert read(tmp_path / "a.CSV.XZ", lzma.compress(b"text\nc\n")).text == ["c"]


@pytest.mark.parametrize(("codec", "pack"), [("xz", lzma.compress), ("zst", long_window)])
def test_a_cut_or_junk_anywhere_is_noticed(tmp_path, codec, pack):
    first, second = pack(line("a")), pack(line("b"))
    for tail in [*(second[:length] for length in range(1, len(second))), b"junk" * 9]:
        with pytest.raises(BadFileError, match=f"a.jsonl.{codec}"):
            read(tmp_path / f"a.jsonl.{codec}", first + tail)


def test_zstd_with_a_long_window_in_any_frame(tmp_path):
    data = zstd.compress(line("a")) + long_window(line("b"))
    assert read(tmp_path / "a.jsonl.zst", data, Allowance(memory=200_000_000)).text == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "pack", "advice"),
    [
        ("a.jsonl.zst", long_window, "window of 2,147 MB.* 5GB or more with --memory"),
        ("a.jsonl.xz", lambda data: lzma.compress(data, preset=2), "long window.*--memory"),
    ],
    ids=["zstd", "xz"],
)
def test_a_window_that_outgrows_the_memory_is_refused_but_never_skipped(
    tmp_path, monkeypatch, name, pack, advice
):
    monkeypatch.setattr(allowance, "USUAL_WINDOW", 1000)
    texts = ["word " * 1000] * 300
    data = pack(b"".join(map(line, texts)))
    assert read(tmp_path / name, data, Allowance(memory=8_000_000)).text == texts
    with pytest.raises(CrawlError, match=advice) as caught:
        read(tmp_path / name, data, Allowance(memory=2_000_000))
    assert not isinstance(caught.value, BadFileError)


@pytest.mark.parametrize(("memory", "waits"), [(5 * 10**9, True), (9 * 10**9, False)])
def test_long_windows_take_turns_unless_they_fit_in_parallel(tmp_path, memory, waits):
    path = tmp_path / "a.jsonl.zst"
    # The late field has the file read again, as the batches are asked for.
    path.write_bytes(long_window(line("word " * 1000) * 3000 + b'{"text": "a", "late": 1}\n'))
    polls = []
    done = threading.Event()

    def second():
        with Allowance(memory, lambda: (polls.append(1), done.set())).holding(2**31):
            done.set()

    with open_shard(open_folder(tmp_path), path.name, ReadOptions(), Allowance(memory)) as shard:
        next(batches := shard.batches())
        thread = threading.Thread(target=second)
        thread.start()
        done.wait()
        assert bool(polls) == waits
        batches.close()
    thread.join()  # closing the shard gave its window back


@pytest.mark.parametrize("pack", [bytes, zstd.compress], ids=["plain", "compressed"])
def test_warc_zst_with_its_dictionary(tmp_path, pack):
    texts = [f"page {number} of the same site" for number in range(200)]
    records = [warc_record("conversion", text.encode()) for text in texts]
    dictionary = zstd.train_dict(records, 1000)
    stored = pack(dictionary.dict_content)
    extension = struct.pack("<II", 0x184D2A50, 3) + b"abc"
    frames = extension.join(zstd.compress(record, zstd_dict=dictionary) for record in records)
    head = struct.pack("<II", 0x184D2A5D, len(stored)) + stored
    assert read(tmp_path / "a.warc.zst", head + frames).text == texts
    for broken, cause in ((frames, "Dictionary"), (head[:-9], "cut")):
        with pytest.raises(BadFileError, match=cause):
            read(tmp_path / "a.warc.zst", broken)


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("a.jsonl.gz", b"", line("word " * 200)),
        ("a.jsonl.gz", b'{"text": "', b"one line "),
        ("a.json.gz", b"[", line("word " * 200) + b","),
        ("a.tsv.gz", b"id\ttext\n", b"1\tword\n"),
        ("a.csv.gz", b"id,text\n", b"1,word\n"),
        ("a.warc.gz", b"", warc_record("request", b"x" * 10_000)),
    ],
    ids=range(6),
)
def test_ctrl_c_is_heard_before_the_first_row(tmp_path, name, start, filler):
    """The file is cut, so a reader that went on to its end would fail in another way."""
    data = gzip.compress(start + filler * (8_000_000 // len(filler)), 1)[:-20]
    calls = iter(range(3))

    def checkpoint():
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read(tmp_path / name, data, Allowance(checkpoint=checkpoint))
