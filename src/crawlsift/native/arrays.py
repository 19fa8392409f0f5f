"""The arrays that every layer passes around, and the bytes within Arrow's. It loads no compiler."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


def bytes_of(values: pa.Array) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """Of strings or binaries, without a copy: value i is data[offsets[i]:offsets[i + 1]]."""
    _, offsets, data = values.buffers()
    kind = np.dtype(np.int64 if values.type in (pa.large_string(), pa.large_binary()) else np.int32)
    bounds = np.frombuffer(
        offsets or bytes(8), kind, len(values) + 1, values.offset * kind.itemsize
    )
    content = np.frombuffer(data or b"", np.uint8)
    # To the compiler a writable array is another type, which it would compile for again.
    content.flags.writeable = bounds.flags.writeable = False
    return content, bounds


def end_to_end(values: pa.Array) -> memoryview:
    """The bytes of all the values, without a copy."""
    data, bounds = bytes_of(values)
    return data[bounds[0] : bounds[-1]].data
