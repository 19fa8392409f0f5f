"""Writes Arrow IPC: a file, or a stream if the source is one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.formats.arrow import inflating
from crawlsift.formats.rows import SourceFile
from crawlsift.formats.writing import Style, Write


@contextmanager
def writing(sink: Any, schema: pa.Schema, style: Style) -> Iterator[Write]:
    is_file, codec = _ways_of(style.like) if style.like else (True, None)
    codec = style.inner_codec or codec
    options = pa.ipc.IpcWriteOptions(
        compression=None if codec == "none" else codec,
        use_threads=False,
        emit_dictionary_deltas=is_file,
    )
    dictionaries: dict[int, pa.Array] = {}
    with (pa.ipc.new_file if is_file else pa.ipc.new_stream)(sink, schema, options=options) as out:
        yield lambda batch: out.write_batch(_continued(batch, dictionaries) if is_file else batch)


def _ways_of(file: SourceFile) -> tuple[bool, str | None]:
    """Whether it has a footer, and the codec of its buffers."""
    if file.codec:
        with file.open() as stream:
            return stream.peek(8).startswith(inflating.FILE_MAGIC), None
    with file.folder.arrow_file(file.path) as raw:
        return inflating.is_file(raw), inflating.codec_of(raw)


def _continued(batch: pa.RecordBatch, dictionaries: dict[int, pa.Array]) -> pa.RecordBatch:
    """In a file, a column's dictionary may grow from batch to batch, but not be replaced."""
    for at, values in enumerate(batch.columns):
        if pa.types.is_dictionary(values.type):
            own = values.dictionary
            known = dictionaries.setdefault(at, own)
            if not known.equals(own):
                new = own.filter(pc.invert(pc.is_in(own, known)))
                known = dictionaries[at] = pa.concat_arrays([known, new])
                indices = pc.index_in(own, known).take(values.indices).cast(values.type.index_type)
                values = pa.DictionaryArray.from_arrays(indices, known, ordered=values.type.ordered)
                batch = batch.set_column(at, batch.field(at), values)
    return batch
