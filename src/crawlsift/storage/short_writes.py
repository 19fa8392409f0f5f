"""Large working files, written a little at a time.

Linux caches a long write in large blocks of memory. A virtual machine has often given just those
back to its host, and then the write takes ten times as long.
"""

import io
from pathlib import Path
from typing import Any

_MOST_BYTES = 1 << 18


class _ShortWrites(io.FileIO):
    def write(self, data: Any) -> int:
        return super().write(data[:_MOST_BYTES])


def open_to_write(file: Path | int) -> io.BufferedWriter:
    """A descriptor stays open when the writer is closed."""
    return io.BufferedWriter(_ShortWrites(file, "w", closefd=isinstance(file, Path)))
