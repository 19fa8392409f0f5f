"""Record batches of any size as batches of about equal bytes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.formats.rows import BATCH_BYTES, BATCH_ROWS

# Dictionary encoding hides how large rows are until they are read, so reads start small, grow
# with what they find, and stay short in case long pages follow short ones.
FIRST_READ = 4
_LONGEST_READ = 2_048
_VARIABLE_LENGTH = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def next_read(batch: pa.RecordBatch) -> int:
    """How many rows to read after these."""
    fitting = int(0.8 * BATCH_BYTES * len(batch) / max(_size(batch), 1))
    return max(1, min(fitting, 8 * len(batch), _LONGEST_READ))


def evened(reads: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return _gathered(_compacted(half) for batch in reads for half in _halved(batch))


def filtered(rows: Any, keep: NDArray[np.bool_]) -> Any:
    """Of a batch or a table."""
    try:
        return rows if keep.all() else rows.filter(keep)
    except pa.ArrowNotImplementedError:  # string views can be sliced, but not filtered
        edges = np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2)
        runs = [rows[:0], *(rows[start:stop] for start, stop in edges.tolist())]
        if isinstance(rows, pa.RecordBatch):
            return pa.concat_batches(runs)
        return pa.concat_tables(runs).combine_chunks()


def _size(batch: pa.RecordBatch) -> int:
    """In bytes, with a dictionary column counted as it will be once decoded."""
    size: int = batch.nbytes
    for values in filter(_is_dictionary_of_strings, batch.columns):
        lengths = pc.binary_length(values.dictionary).take(values.indices)
        size += pc.sum(lengths, min_count=0).as_py() - values.dictionary.nbytes
    return size


def _is_dictionary_of_strings(values: pa.Array) -> bool:
    return pa.types.is_dictionary(values.type) and values.type.value_type in _VARIABLE_LENGTH


def _compacted(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Each read brings its row group's whole dictionary: cut a large one to what is used."""
    for index, values in enumerate(batch.columns):
        if _is_dictionary_of_strings(values) and values.dictionary.nbytes > BATCH_BYTES // 16:
            used = pc.unique(values.indices).drop_null().sort()
            indices = pc.index_in(values.indices, used).cast(values.type.index_type)
            values = pa.DictionaryArray.from_arrays(
                indices, values.dictionary.take(used), ordered=values.type.ordered
            )
            batch = batch.set_column(index, batch.field(index), values)
    return batch


def _halved(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    if len(batch) > 1 and _size(batch) > BATCH_BYTES:
        yield from _halved(batch[: len(batch) // 2])
        yield from _halved(batch[len(batch) // 2 :])
    else:
        yield batch


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small reads; large ones pass without a copy."""
    held: list[pa.RecordBatch] = []
    rows = total = 0
    for batch in batches:
        size = _size(batch)
        # Joined dictionaries could outgrow their index type.
        alone = size > BATCH_BYTES // 4 or any(map(has_dictionary, batch.schema.types))
        if held and (alone or total + size > BATCH_BYTES or rows + len(batch) > BATCH_ROWS):
            yield pa.concat_batches(held)
            held, rows, total = [], 0, 0
        if alone:
            yield batch
        else:
            held.append(batch)
            rows, total = rows + len(batch), total + size
    if held:
        yield pa.concat_batches(held)


def has_dictionary(kind: pa.DataType) -> bool:
    inner = (kind.field(index).type for index in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(has_dictionary, inner))
