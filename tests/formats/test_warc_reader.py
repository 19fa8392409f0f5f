import gzip
import re
import sys

import pytest
from shard_helpers import read, warc_record

import crawlsift
from crawlsift.errors import BadFileError, CrawlError

WET = [
    warc_record("warcinfo", b"software: test"),
    warc_record("conversion", "één\r\n\r\nWARC/1.0".encode(), "https://a.example/", 1),
    warc_record("conversion", b"caf\xe9", number=2),
    warc_record("conversion", b"x" * 101, number=3),
    warc_record("conversion", b"", number=4),
]


def response(body, *headers, status=200):
    head = "\r\n".join([f"HTTP/1.1 {status} Whatever", *headers, "", ""])
    return warc_record("response", head.encode() + body, media="application/http")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.warc.wet", b"".join(WET)),
        ("a.warc.wet.gz", b"".join(map(gzip.compress, WET))),
        ("a.wet.gz", gzip.compress(b"".join(WET))),
        ("a.wet", b"".join(map(gzip.compress, WET))),
    ],
    ids=["plain", "a member a record", "one member", "gzip under a plain name"],
)
def test_wet(tmp_path, name, content):
    got = read(tmp_path / name, content, max_document_bytes=100)
    assert got.text == ["één\r\n\r\nWARC/1.0", None, None, ""]
    assert got.reason[1:3] == ["invalid UTF-8 in text", "larger than max_document_bytes (100)"]
    assert (got.id[0], got.url[0]) == ("<urn:test:1>", "https://a.example/")


@pytest.mark.parametrize(
    ("name", "last"), [("a.wet", WET[1]), ("a.warc", response(b"<p>page</p>"))], ids=["wet", "warc"]
)
def test_a_cut_anywhere_in_a_record_is_noticed(tmp_path, name, last):
    for length in range(1, len(last) - 4):
        with pytest.raises(BadFileError, match=name):
            read(tmp_path / name, WET[0] + last[:length])


def misstated(record, error):
    length = re.search(rb"Content-Length: (\d+)", record)
    return record.replace(length[0], b"Content-Length: %d" % (int(length[1]) + error))


@pytest.mark.parametrize("error", [-4, -1, -20, 5, 30, 400, 10**6])
@pytest.mark.parametrize("place", range(3))
def test_a_wrong_length_costs_only_its_record(tmp_path, error, place):
    texts = [f"page {number}\r\n\r\nhas two parts" for number in range(4)]
    records = [warc_record("conversion", text.encode(), number=n) for n, text in enumerate(texts)]
    records[place] = misstated(records[place], error)
    got = read(tmp_path / "a.warc.gz", b"".join(map(gzip.compress, records)))
    assert got.text == [*texts[:place], None, *texts[place + 1 :]]
    assert got.id == [f"<urn:test:{number}>" for number in range(4)]
    assert got.reason[place].startswith("the record is not as long as it says")


def test_a_short_length_in_the_last_record_or_in_one_that_is_no_row(tmp_path):
    page = response(b"<p>some page</p>")
    got = read(tmp_path / "a.warc", misstated(WET[0], -4) + page + misstated(page, -4))
    assert got.text == ["some page", None]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (WET[1] + b"X" + WET[4][1:] + WET[3], "damaged at record 1"),
        (b"WARC/1.0\r\nWARC-Type: " + b"x" * 2_000_000, "damaged at record 1"),
        (misstated(WET[3], 1_500_000) + WET[3] * 9000, "damaged at record 1"),
        (b"<html>", "other than WARC records"),
    ],
    ids=range(4),
)
def test_a_file_is_refused_rather_than_a_record_lost(tmp_path, content, cause):
    with pytest.raises(BadFileError, match=cause):
        read(tmp_path / "a.wet", content, max_document_bytes=100)


@pytest.mark.parametrize(("error", "reason"), [(0, "larger than"), (-4, "the record is not")])
def test_a_record_too_large_to_hold_is_passed(tmp_path, error, reason):
    large = misstated(warc_record("conversion", b"x" * 3_000_000), error)
    got = read(tmp_path / "a.wet", large + WET[4], max_document_bytes=100)
    assert got.text == [None, ""]
    assert got.reason[0].startswith(reason)


def test_warc_gives_the_visible_text_of_each_page(tmp_path):
    html = "Content-Type: text/html"
    packed = gzip.compress(b"<p>packed</p>")
    chunked = b"%x\r\n%s\r\n0\r\n\r\n" % (len(packed), packed)
    records = [
        WET[0],
        warc_record("request", b"GET / HTTP/1.1\r\n\r\n"),
        warc_record("response", b"example.org. 1 IN A 192.0.2.1", url="dns:example.org"),
        response(b"<style>p{}</style><p>Fish &amp; <b>chips</b><script>x()</script>", html),
        response("<p>чай</p>".encode("cp1251"), f"{html}; charset=windows-1251"),
        response('<meta charset="shift_jis"><p>お茶</p>'.encode("shift_jis"), html),
        response(chunked, html, "Content-Encoding: gzip", "Transfer-Encoding: chunked"),
        response(b"a <b> c", "Content-Type: text/plain", status=404),
        response(b"%PDF", "Content-Type: application/pdf"),
    ]
    got = read(tmp_path / "a.warc.gz", b"".join(map(gzip.compress, records)))
    assert got.text == ["Fish & chips", "чай", "お茶", "packed", "a <b> c", None]
    assert got.reason[-1] == "application/pdf is neither HTML nor plain text"
    assert got.source["http_status"].to_pylist() == [200, 200, 200, 200, 404, 200]


def test_warc_without_its_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "crawlsift.formats.warc.web_page", raising=False)
    monkeypatch.setitem(sys.modules, "resiliparse.extract.html2text", None)
    with pytest.raises(CrawlError, match=r"install crawlsift\[warc\]"):
        read(tmp_path / "a.warc", WET[0])
    assert read(tmp_path / "a.wet", WET[4]).text == [""]


def test_interim_responses_segments_and_schemes_in_capitals(tmp_path):
    real = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nSet-Cookie: a=1\r\n\r\n<p>ferry"
    hints = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"
    bodies = [hints + real, b"HTTP/1.1 100 Continue\r\n\r\n" + hints + real]
    records = [warc_record("response", body, media="application/http") for body in bodies]
    records.append(warc_record("response", real, url="HTTP://EXAMPLE.ORG/"))
    first = warc_record("response", real[:-2])
    records.append(first.replace(b"WARC-Date", b"WARC-Segment-Number: 1\r\nWARC-Date"))
    records.append(warc_record("continuation", real[-2:]))
    (tmp_path / "a.warc").write_bytes(b"".join(records))
    crawlsift.ingest(tmp_path / "lake", tmp_path / "a.warc")
    rows = crawlsift.sql(tmp_path / "lake", "SELECT text, http_status FROM documents ORDER BY row")
    assert [tuple(row.values()) for row in rows] == [("ferry", 200)] * 3 + [(None, None)]
    assert "segment" in crawlsift.sql(tmp_path / "lake", "FROM rejected")[0]["reason"]
