"""What a crawler fetched, as the text that a browser would show. Needs the extra `warc`."""

import io
import re
from email.message import Message
from typing import Any, NamedTuple

from resiliparse.extract.html2text import extract_plain_text
from w3lib.encoding import html_body_declared_encoding, html_to_unicode, resolve_encoding
from warcio.statusandheaders import StatusAndHeadersParser

from crawlsift.formats.rows import too_large
from crawlsift.formats.warc.http_codings import Undecodable, decoded
from crawlsift.formats.warc.records import HEADER_BYTES, Record

MAX_TAGS = 500_000
"""The parser takes about 550 bytes for each."""

_HTML = ("text/html", "application/xhtml+xml")
_PLAIN = "text/plain"
_SAYS_NOTHING = re.compile(r"[^/]*|.*/(x-)?(octet-stream|unknown|download|force-download|\*)")
# Identifiers take many a page for XML, mail or a script, so only these overrule a server.
_NEVER_TEXT = re.compile(
    r"(audio|font|image|video)/.*|application/(pdf|postscript|rtf|msword|(x-)?g?zip|vnd\.(?!wap).*)"
)
_STATUS_LINE = re.compile(rb"HTTP/[0-9.]+ ")
_CONTROL = re.compile("[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_MARKUP = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
_PAGE_START = re.compile(r"\s*<(!doctype html|html|head|body)[\s>]", re.IGNORECASE)
_SNIFFED = 1445
"""How far a browser looks to tell text from binary data."""
_parse_http = StatusAndHeadersParser([], verify=False).parse


class Fetched(NamedTuple):
    text: bytes | None
    reason: str | None = None
    http_status: int | None = None


def fetched(record: Record, url: str, limit: int) -> Fetched:
    headers, body, status = record.headers, record.block, None
    codings: list[str] = []
    if body and headers.get_header("WARC-Type") == "response":
        top = io.BytesIO(body[:HEADER_BYTES])
        headers = _parse_http(top)
        # Interim responses, such as 103 Early Hints, come before the real one.
        while headers.get_statuscode().startswith("1") and _STATUS_LINE.match(body, top.tell()):
            if top.tell() == HEADER_BYTES:
                break
            headers = _parse_http(top)
        if top.tell() == HEADER_BYTES:
            return Fetched(None, f"its HTTP headers run past {HEADER_BYTES:,} bytes")
        body, code = body[top.tell() :], headers.get_statuscode()
        status = int(code) if code.isdecimal() and len(code) == 3 else None
        codings = _listed(headers, "content-encoding") + _listed(headers, "transfer-encoding")
    try:
        declared = headers.get_header("Content-Type") or ""
        kind = _kind(declared, record.headers.get_header("WARC-Identified-Payload-Type") or "")
        if kind not in (*_HTML, _PLAIN) and not _SAYS_NOTHING.fullmatch(kind):
            raise _not_text(kind)
        if not record.oversized:
            was_cut = "WARC-Truncated" in record.headers
            body = decoded(body, codings, limit, was_cut, lambda data: _is_plain(data, kind))
        if record.oversized or len(body) > limit:
            raise Undecodable(too_large(limit))
        return Fetched(
            _visible(_characters(body, declared, kind, url), kind).encode(), None, status
        )
    except Undecodable as error:
        return Fetched(None, str(error), status)


def _listed(headers: Any, name: str) -> list[str]:
    values = (value for key, value in headers.headers if key.lower() == name)
    return [item.strip().lower() for value in values for item in value.split(",")]


def _kind(declared: str, identified: str) -> str:
    """The server's word for it, unless the crawler, which looked at the bytes, knows better."""
    declared, identified = (
        re.split("[;,]", each)[0].strip().lower() for each in (declared, identified)
    )
    if _SAYS_NOTHING.fullmatch(identified):
        return declared
    if identified in _HTML or _NEVER_TEXT.fullmatch(identified):
        return identified
    return identified if _SAYS_NOTHING.fullmatch(declared) else declared


def _not_text(kind: str) -> Undecodable:
    return Undecodable(f"{kind[:100]} is neither HTML nor plain text")


def _is_plain(body: bytes, kind: str) -> bool:
    top = body[:_SNIFFED]
    return bool(kind == _PLAIN or _MARKUP.match(top)) and not _CONTROL.search(top.decode("latin-1"))


def _characters(body: bytes, declared: str, kind: str, url: str) -> str:
    """By the byte-order mark, else the header, else `<meta>`, else a guess, as in a browser.

    w3lib alone lets an unknown or quoted label in the header hide the page's own.
    """
    media = Message()
    media["Content-Type"] = declared
    label = resolve_encoding(media.get_content_charset("").strip("'"))
    if not label and kind != _PLAIN:
        label = html_body_declared_encoding(body)
    if not label and _is_mostly_utf8(body):
        label = "utf-8"
    encoding, text = html_to_unicode(label and f"charset={label}", body, url=url)
    if encoding == "replacement":
        raise Undecodable("its encoding is one that browsers refuse, such as ISO-2022-KR")
    return str(text)


def _is_mostly_utf8(body: bytes) -> bool:
    """One stray byte would make a browser guess a legacy encoding, and garble all the rest."""
    text = body.decode(errors="ignore")
    bad_bytes = len(body) - len(text.encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return beyond_ascii >= max(bad_bytes, 1)


def _visible(text: str, kind: str) -> str:
    top = text[:_SNIFFED]
    if top.startswith("%PDF-"):
        raise _not_text("application/pdf")
    # One byte in ten of compressed data is a control character. A page may have a few.
    if len(_CONTROL.findall(top)) > max(len(top) // 40, 2):
        raise _not_text("binary data")
    if kind == _PLAIN:
        return text
    if "/" in kind and kind not in _HTML and not _PAGE_START.match(text):
        raise _not_text(kind)
    if text.count("<") - text.count("</") > MAX_TAGS:
        raise Undecodable(f"the page has more than {MAX_TAGS:,} tags")
    return str(extract_plain_text(text, list_bullets=False))
