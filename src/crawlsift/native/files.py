"""Many short reads of one file, without going back to the interpreter after each."""

import numba
import numpy as np
import pyarrow as pa

from crawlsift.native.compiling import kernel
from crawlsift.native.machine import INT, Array

_pread = numba.types.ExternalFunction("pread", INT(numba.int32, INT, INT, INT))


def read_ranges(descriptor: int, starts: Array, sizes: Array) -> pa.Buffer:
    """Their bytes, end to end."""
    data = pa.allocate_buffer(int(sizes.sum()))
    if not _read(descriptor, starts.astype(np.int64), sizes.astype(np.int64), data.address):
        raise OSError("A temporary file cannot be read, or has been cut short.")
    return data


@kernel
def _read(descriptor: int, starts: Array, sizes: Array, out: int) -> bool:
    for i in range(len(starts)):
        at, end = starts[i], starts[i] + sizes[i]
        while at < end:
            done = _pread(np.int32(descriptor), out, end - at, at)
            if done <= 0:
                return False
            at, out = at + done, out + done
    return True
