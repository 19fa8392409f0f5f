import gzip
import random
import zlib

import brotli
import pytest
from shard_helpers import read, traced, warc_record

from crawlsift.formats.frames import zstd
from crawlsift.formats.warc import web_page

FERRY = "The ferry’s late – très tard"
PAGE = f"<html><p>{FERRY}</p>".encode()
HTML = "Content-Type: text/html"
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0"
NOISE = random.Random(1).randbytes(600)


@pytest.fixture
def page(tmp_path):
    """The text of one response, or why it is rejected. The response after it must not suffer."""

    def response(body, headers):
        head = "\r\n".join(["HTTP/1.1 200 OK", *headers, "", ""]).encode()
        return warc_record("response", head + body, media="application/http")

    def outcome(body, *headers, warc=None, **options):
        record = response(body, headers)
        if warc:
            record = record.replace(b"\r\n", f"\r\n{warc}\r\n".encode(), 1)
        got = read(tmp_path / "a.warc", record + response(b"<p>next", [HTML]), **options)
        assert got.text[1:] == ["next"]
        return got.text[0] if got.reason[0] is None else f"rejected: {got.reason[0]}"

    return outcome


@pytest.mark.parametrize("label", ["; charset=utf-8", ""])
def test_a_bad_byte_spoils_only_itself(page, label):
    assert page(f"<p>{FERRY}’".encode()[:-1], HTML + label) == f"{FERRY}\ufffd"
    assert page(f"<p>{FERRY}".encode() + b" caf\xe9 x", HTML + label) == f"{FERRY} caf\ufffd x"


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("euc-kr", "cp949", "똠방각하 이야기"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("gb2312", "gb18030", "朱镕基 𠀀"),
        ("shift_jis", "cp932", "①髙橋のお茶"),
        ("big5", "big5hkscs", "香港嘅茶"),
        ("iso-8859-1", "cp1252", "“€5”"),
        ("us-ascii", "cp1252", "café"),
        ("iso-8859-9", "cp1254", "“İş”"),
        ("tis-620", "cp874", "ชา…"),
        ('"KOI8-R"', "koi8-r", "чай"),
        ("'koi8-r'", "koi8-r", "чай"),
        ("utf-16", "utf-16-le", "чай"),
    ],
)
def test_a_label_means_what_it_does_in_a_browser(page, label, codec, text):
    assert page(f"<p>{text}".encode(codec), f"{HTML}; charset={label}") == text


def test_the_mark_beats_the_header_which_beats_meta_unless_it_is_unknown(page):
    source = '<meta charset="koi8-r"><p>чай'
    for codec in ("utf-8-sig", "utf-16"):
        assert page(source.encode(codec), f"{HTML}; charset=cp1251") == "чай"
    assert page(source.encode("cp1251"), f"{HTML}; charset=cp1251") == "чай"
    for unknown in ("win-1251", "none", "", "base64"):
        assert page(source.encode("koi8-r"), f"{HTML}; charset={unknown}") == "чай"
    assert page(source.encode(), "Content-Type: text/plain") == source


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        ("cp1251", "Сегодня хорошая погода, пойдём гулять в парк."),
        ("gbk", "今天天气很好，我们去公园散步吧。"),
        ("cp932", "今日は天気がいいので公園へ散歩に行きます。"),
        ("cp1252", "Un café très serré, s’il vous plaît."),
    ],
)
def test_a_page_that_names_no_encoding_gets_a_guess(page, codec, text):
    assert page(f"<p>{text}".encode(codec), HTML) == text


def test_an_encoding_that_browsers_refuse(page):
    assert "browsers refuse" in page(b"<p>\x1b$)C", f"{HTML}; charset=iso-2022-kr")


def chunked(data, size=7):
    pieces = (data[start : start + size] for start in range(0, len(data), size))
    return (
        b"".join(b"%X;x=y\r\n%s\r\n" % (len(each), each) for each in pieces) + b"0\r\nA: b\r\n\r\n"
    )


PACKERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=4),
    "zstd": zstd.compress,
}


@pytest.mark.parametrize("coding", PACKERS)
def test_each_coding_alone_stacked_or_undone_by_the_crawler(page, coding):
    packed = PACKERS[coding](PAGE)
    content, chunks = f"Content-Encoding: {coding}", "Transfer-Encoding: Chunked"
    assert page(packed, HTML, content.upper()) == FERRY
    assert page(chunked(packed), HTML, content, chunks) == FERRY
    assert page(chunked(packed), HTML, f"Transfer-Encoding: {coding}, chunked") == FERRY
    assert page(gzip.compress(packed), HTML, f"{content}, identity,x-gzip") == FERRY
    assert page(brotli.compress(packed), HTML, content, "Content-Encoding: br") == FERRY
    assert page(packed, HTML, content, chunks) == FERRY
    assert page(PAGE, HTML, content, chunks) == FERRY
    assert page(b"", HTML, content, chunks) == ""


def test_what_browsers_put_up_with(page):
    assert page(zlib.compress(PAGE, wbits=-15), HTML, "Content-Encoding: deflate") == FERRY
    members = gzip.compress(PAGE[:20]) + gzip.compress(PAGE[20:]) + b"\n<!-- 3 ms -->"
    assert page(members, HTML, "Content-Encoding: gzip") == FERRY
    assert page(PAGE, HTML, "Content-Encoding: UTF-8") == FERRY


@pytest.mark.parametrize("coding", [*PACKERS, "chunked"])
def test_a_cut_body_is_rejected_unless_its_crawler_says_that_it_cut_it(page, coding):
    text = random.Random(2).randbytes(200_000).hex()
    packed = PACKERS.get(coding, lambda data: chunked(data, 5000))(text.encode())
    response = (
        packed[: len(packed) // 2],
        "Content-Type: text/plain",
        f"Transfer-Encoding: {coding}",
    )
    assert page(*response) == f"rejected: its {coding} body is cut short"
    start = page(*response, warc="WARC-Truncated: length")
    assert len(start) > 100_000
    assert text.startswith(start)


@pytest.mark.parametrize(
    ("body", "coding", "reason"),
    [
        *((NOISE, coding, f"its {coding} body is") for coding in PACKERS),
        (gzip.compress(PAGE)[:-8] + bytes(8), "gzip", "its gzip body is damaged"),
        (b"3\r\n<p>one\r\n3\r\ntwo\r\n0\r\n\r\n", "chunked", "its chunked body is damaged"),
        (NOISE, "compress", "its body has the unknown coding 'compress'"),
        (PAGE, "gzip," * 6, "its body has more than 5 codings"),
        (gzip.compress(PAGE), "identity", "binary data is neither HTML nor plain text"),
    ],
    ids=range(9),
)
def test_what_cannot_be_decoded_is_rejected_with_the_reason(page, body, coding, reason):
    assert page(body, HTML, f"Content-Encoding: {coding}").startswith(f"rejected: {reason}")


@pytest.mark.parametrize("coding", PACKERS)
def test_a_bomb_is_not_unpacked(tmp_path, page, coding):
    bomb = gzip.compress(PACKERS[coding](bytes(40_000_000)))
    with traced(tmp_path) as memory:
        got = page(bomb, HTML, f"Content-Encoding: {coding}, gzip", max_document_bytes=500_000)
        peak = memory()[1]
    assert got == "rejected: larger than max_document_bytes (500,000)"
    assert peak < 20_000_000


def test_limits_of_a_page(page, monkeypatch):
    monkeypatch.setattr(web_page, "MAX_TAGS", 3)
    assert page(b"<b>a</b>" * 3, HTML) == "aaa"
    assert page(b"<b>a</b>" * 4, HTML) == "rejected: the page has more than 3 tags"
    assert "headers run past" in page(PAGE, HTML, "Cookie: " + "x" * 1_000_000)


@pytest.mark.parametrize(
    ("declared", "identified", "body", "refused_as"),
    [
        (None, "image/png", PNG, "image/png"),
        ("text/html", "image/png", PNG, "image/png"),
        ("text/html", "application/pdf", b"%PDF-1.7", "application/pdf"),
        (None, "application/json", b"{}", "application/json"),
        ("application/json", "text/plain", b"{}", "application/json"),
        (None, None, PNG, "binary data"),
        (None, None, b"%PDF-1.7", "application/pdf"),
        ("application/octet-stream", None, b"some bytes", "application/octet-stream"),
        ("application/octet-stream", "text/html", PAGE[6:], None),
        ("application/octet-stream", None, PAGE, None),
        ("application/pdf", "application/xhtml+xml", PAGE, None),
        ("binary/octet-stream", "text/plain; charset=UTF-8", FERRY.encode(), None),
        ("text/html", "application/octet-stream", PAGE, None),
        ("text/html", "text/x-php", PAGE, None),
        ("TEXT/HTML, text/html", "application/xml", PAGE, None),
        (None, None, PAGE[6:], None),
    ],
    ids=range(16),
)
def test_what_the_crawler_identified_counts(page, declared, identified, body, refused_as):
    headers = [f"Content-Type: {declared}"] if declared else []
    got = page(body, *headers, warc=identified and f"WARC-Identified-Payload-Type: {identified}")
    assert got == (
        f"rejected: {refused_as} is neither HTML nor plain text" if refused_as else FERRY
    )
