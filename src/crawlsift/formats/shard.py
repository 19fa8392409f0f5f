"""One shard of any format as batches of text, id and URL beside the source's own rows."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.errors import BadFileError
from crawlsift.formats import chats, strings
from crawlsift.formats.allowance import UNLIMITED, Allowance
from crawlsift.formats.columns import ColumnError, places_of
from crawlsift.formats.composition import Composition
from crawlsift.formats.context import as_python, hashes_of, short_answer
from crawlsift.formats.keys import KeySearch
from crawlsift.formats.listing import FileType, file_type
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.records import record_texts
from crawlsift.formats.registry import reader
from crawlsift.formats.rows import Chunk, Columns, Rows, SourceFile, Unreadable, too_large
from crawlsift.formats.tables import data_files
from crawlsift.storage.folder import Folder

__all__ = ["Batch", "Columns", "Shard", "open_shard"]


class Batch(NamedTuple):
    """One row for each input row. The text, id, URL and reason are strings."""

    source: pa.RecordBatch
    text: pa.Array
    id: pa.Array
    url: pa.Array
    reason: pa.Array
    """Null except for a rejected row, whose text is null."""
    context: pa.Array | None = None
    """The hash of each row's, if it has one."""


class Shard:
    def __init__(self, file: SourceFile, rows: Rows) -> None:
        self.schema: pa.Schema = rows.schema
        self.columns = rows.columns
        self._file = file
        self._chunks = rows.chunks
        self._places = places_of(rows.schema, rows.columns)

    @property
    def read_from(self) -> dict[str, str | None]:
        """For text, id and URL, the one column that each is read from."""
        columns = self.columns
        is_as_given = not (columns.chats or self._file.options.record_fields)
        text = columns.text[0] if len(columns.text) == 1 and is_as_given else None
        return {"text": text, "id": columns.id, "url": columns.url}

    def batches(self) -> Generator[Batch, None, None]:
        """The rows in order, once."""
        with naming_errors(self._file.folder, self._file.path):
            searches = self._key_searches()
            for chunk in self._chunks:
                batch = self._batch(chunk)
                for search in searches:
                    search.see(batch.source)
                yield batch
            for search in searches:
                search.require_found()

    def source_batches(self) -> Iterator[pa.RecordBatch]:
        """In place of `batches`, for a shard that is known to have no rejected row."""
        with naming_errors(self._file.folder, self._file.path):
            yield from (chunk.source for chunk in self._chunks)

    def _key_searches(self) -> list[KeySearch]:
        """A key that the user names must be there. One that is only usual need not."""
        options, columns = self._file.options, self.columns
        named = [options.id_column and columns.id, options.url_column and columns.url]
        places = [self._places[name] for name in (*columns.text, *named) if name]
        return [KeySearch(place) for place in places if place and place.key]

    def _batch(self, chunk: Chunk) -> Batch:
        source = chunk.source
        reasons = {row: reason for row, reason in enumerate(chunk.reasons or ()) if reason}
        for index, field in enumerate(self.schema):
            if not strings.is_valid(source.column(index)):
                fixed, rows = strings.fix(source.column(index))
                source = source.set_column(index, field, fixed)
                reasons = dict.fromkeys(rows, f"invalid UTF-8 in {field.name}") | reasons
        beside: dict[str, chats.Chats] = {}
        text = self._text(source, reasons, beside)
        context = self._context(source, beside) if self.columns.context else None
        reason = pa.nulls(len(source), pa.string())
        if reasons:
            reason = pa.array(map(reasons.get, range(len(source))), pa.string())
            text = strings.without(text, reason.is_valid())
            context = context and pc.if_else(reason.is_valid(), None, context)
        return Batch(
            source,
            text.cast(options=pc.CastOptions(pa.string(), allow_invalid_utf8=True)),
            self._labels(source, self.columns.id),
            self._labels(source, self.columns.url),
            reason,
            context,
        )

    def _context(self, source: pa.RecordBatch, of_chats: dict[str, chats.Chats]) -> pa.Array:
        beside = {
            field.name: as_python(values, field)
            for field, values in zip(self.schema, source.columns, strict=True)
            if field.name in self.columns.context and field.name not in of_chats
        }
        for name in beside.keys() & self.columns.text:
            beside[name] = [
                None if each is None else short_answer(str(each)) for each in beside[name]
            ]
        # The name of a chat's column is no part of what it says.
        rests = {str(n): each.rests for n, each in enumerate(of_chats.values())}
        return hashes_of(rests | beside, [each.answers for each in of_chats.values()])

    def _text(
        self, source: pa.RecordBatch, reasons: dict[int, str], of_chats: dict[str, chats.Chats]
    ) -> pa.Array:
        """The text as bytes. Rows where it is invalid or too large are added to `reasons`, and
        columns of chats to `of_chats`."""
        fields = self._file.options.record_fields
        parts = [record_texts(source, fields)] if fields else []
        for name in () if fields else self.columns.text:
            values = self._column(source, name)
            if name in self.columns.chats:
                roles, counts = self._file.options.roles, name in self.columns.context
                of_chats[name] = chats.read(values, name, roles, reasons, counts)
                values = pa.array(of_chats[name].texts, pa.large_string())
            part = strings.as_bytes(values)
            checked = values.type in (pa.string(), pa.large_string())
            if not checked and not strings.is_valid(_as_strings(part)):
                for row in strings.fix(_as_strings(part))[1]:
                    reasons.setdefault(row, f"invalid UTF-8 in {name}")
            parts.append(part)
        text = parts[0]
        for part in parts[1:]:
            text, part = text.cast(pa.large_binary()), part.cast(pa.large_binary())
            joined = pc.binary_join_element_wise(text, part, pa.scalar(b"\n", pa.large_binary()))
            text = pc.coalesce(joined, text, part)
        limit = min(self._file.options.max_document_bytes, 2**31 - 2)  # the most a string holds
        for row in pc.indices_nonzero(pc.greater(pc.binary_length(text), limit)).to_pylist():
            reasons.setdefault(row, too_large(limit))
        return text

    def _column(self, source: pa.RecordBatch, name: str) -> pa.Array:
        place = self._places[name]
        assert place is not None
        return strings.column(source, place)

    def _labels(self, source: pa.RecordBatch, name: str | None) -> pa.Array:
        if name is None:
            return pa.nulls(len(source), pa.string())
        return strings.as_label(self._column(source, name))


def _as_strings(data: pa.Array) -> pa.Array:
    return data.cast(options=pc.CastOptions(pa.large_string(), allow_invalid_utf8=True))


@contextmanager
def naming_errors(folder: Folder, path: str) -> Iterator[None]:
    where = f"{folder.url.rstrip('/')}/{path}"
    try:
        yield
    except ColumnError as error:
        raise error.reworded(f"In {where}, {error}") from None
    except MemoryError:
        raise  # the machine's error, for which no file may be skipped
    except (Unreadable, OSError, UnicodeError, RecursionError, pa.ArrowException) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise BadFileError({path: f"Cannot read {where}: {cause}."}) from error


@contextmanager
def open_shard(
    folder: Folder,
    path: str,
    options: ReadOptions,
    allowance: Allowance = UNLIMITED,
    composition: Composition | None = None,
) -> Iterator[Shard]:
    with ExitStack() as stack:
        # The caller's own errors, such as a full disk, must not be blamed on the file.
        with naming_errors(folder, path):
            in_table = composition is not None and bool(composition.columns)
            kind = FileType("parquet", None) if in_table else file_type(path, options.format)
            if kind is None:
                raise Unreadable("its extension is not that of a known format")
            file = SourceFile(
                folder, path, kind.format, kind.codec, options, allowance, composition
            )
            read = data_files.read if in_table else reader(kind.format)
            shard = Shard(file, stack.enter_context(read(file)))
        yield shard
