"""Text and source files, one document each."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from crawlsift.formats.columns import resolve
from crawlsift.formats.listing import file_type
from crawlsift.formats.rows import Chunk, Rows, SourceFile, Unreadable, bounded, too_large

_SCHEMA = pa.schema({"id": pa.string(), "text": pa.string()})


class _Document(NamedTuple):
    path: str
    text: str | None
    reason: str | None = None


@contextmanager
def read(file: SourceFile) -> Iterator[Rows]:
    paths = file.composition.files if file.composition else [file.path]
    documents = (_document(_member(file, path)) for path in paths)
    batches = bounded(documents, lambda document: len(document.text or ""))
    yield Rows(_SCHEMA, resolve(_SCHEMA, file.options), map(_chunk, batches))


def _member(bundle: SourceFile, path: str) -> SourceFile:
    kind = file_type(path, bundle.options.format)
    return replace(bundle, path=path, codec=kind.codec if kind else None)


def _document(file: SourceFile) -> _Document:
    limit = file.options.max_document_bytes
    data = bytearray()
    try:
        with file.open() as stream:
            while len(data) <= limit and (piece := stream.read(1 << 20)):
                data += piece
                if b"\0" in piece:
                    return _Document(file.path, None, "has a NUL byte: binary or UTF-16, not UTF-8")
    except UnicodeError:
        return _Document(file.path, None, f"it is not {file.encoding}")
    except (OSError, Unreadable) as error:
        if not file.codec or getattr(error, "errno", None):  # no error of its contents
            raise
        return _Document(file.path, None, f"cannot be decompressed as {file.codec}")
    if len(data) > limit:
        return _Document(file.path, None, too_large(limit))
    try:
        return _Document(file.path, data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return _Document(file.path, None, f"line {line}: invalid UTF-8")


def _chunk(documents: list[_Document]) -> Chunk:
    paths, texts, reasons = map(list, zip(*documents, strict=True))
    return Chunk(pa.record_batch([paths, texts], schema=_SCHEMA), reasons if any(reasons) else None)
