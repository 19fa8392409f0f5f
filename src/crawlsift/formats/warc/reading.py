"""Web archives: the text records of WET files, and the pages of WARC files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from crawlsift.errors import CrawlError
from crawlsift.formats.columns import resolve
from crawlsift.formats.compression import GZIP_MAGIC, decompressed
from crawlsift.formats.rows import Chunk, Rows, SourceFile, bounded, too_large
from crawlsift.formats.warc.records import HEADER_BYTES, Record, records

_HEADERS = {
    "id": "WARC-Record-ID",
    "url": "WARC-Target-URI",
    "date": "WARC-Date",
    "language": "WARC-Identified-Content-Language",
}
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in _HEADERS),
        ("http_status", pa.int32()),
        ("text", pa.string()),
    ]
)

Fetcher = Callable[[Record, str, int], tuple[bytes | None, str | None, int | None]]


class Page(NamedTuple):
    headers: list[str | None]
    text: bytes | None
    reason: str | None = None
    http_status: int | None = None


@contextmanager
def read(file: SourceFile) -> Iterator[Rows]:
    fetched = _page_reader(file) if file.format == "warc" else None
    limit = file.options.max_document_bytes
    with file.open() as stream:
        if stream.peek(2).startswith(GZIP_MAGIC):  # as saved under a name without `.gz`
            stream = decompressed(stream, "gzip", file.path, file.allowance)
        # A block also holds HTTP's headers, and the sizes of its chunks.
        found = records(stream, limit + limit // 8 + HEADER_BYTES)
        pages = filter(None, (_page(record, limit, fetched) for record in found))
        batches = bounded(pages, lambda page: len(page.text or b"") + 200)
        yield Rows(_SCHEMA, resolve(_SCHEMA, file.options), map(_chunk, batches))


def _page_reader(file: SourceFile) -> Fetcher:
    try:
        from crawlsift.formats.warc.web_page import fetched
    except ImportError as error:
        raise CrawlError(
            f"{file.path} needs WARC support: install crawlsift[warc], "
            "or pick the WET files with the setting include (--include)."
        ) from error
    return fetched


def _page(record: Record, limit: int, fetched: Fetcher | None) -> Page | None:
    """None for what is not a row: requests, notes, and a crawler's own answers from DNS."""
    kind = record.headers.get_header("WARC-Type")
    url = record.headers.get_header("WARC-Target-URI") or ""
    is_page = kind in ("response", "resource") and url.lower().startswith(("http:", "https:"))
    if kind != "conversion" and not (fetched and is_page):
        return None
    headers = list(map(record.headers.get_header, _HEADERS.values()))
    if record.error:
        return Page(headers, None, record.error)
    if "WARC-Segment-Number" in record.headers:  # the rest may lie in any other file
        return Page(headers, None, "it is only the first segment of a record")
    if fetched and is_page:
        return Page(headers, *fetched(record, url, limit))
    if record.oversized or len(record.block) > limit:
        return Page(headers, None, too_large(limit))
    return Page(headers, record.block)


def _chunk(pages: list[Page]) -> Chunk:
    headers, texts, reasons, statuses = zip(*pages, strict=True)
    # The text is checked for UTF-8 with every other format's strings.
    arrays = [*zip(*headers, strict=True), statuses, pa.array(texts, pa.binary()).view(pa.string())]
    return Chunk(pa.record_batch(arrays, schema=_SCHEMA), list(reasons))
