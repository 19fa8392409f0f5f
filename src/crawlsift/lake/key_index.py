"""A key index: sorted files in which later crawls look up a decided crawl's hashes and keys."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, KeyFile

_COLUMNS = {"hashes": ("key", "low", "doc"), "kept": ("key", "rank", "shift")}
_GROUP_ROWS = 16_384
_GROUPS_AT_ONCE = 16
_SMALL_BYTES, _MOST_SMALL = 8_000, 2_000


def store_key_index(
    lake: Lake, kind: str, keys: NDArray[Any], *others: NDArray[Any]
) -> KeyFile | None:
    """`keys` ascend. None if there are none."""
    if not len(keys):
        return None
    with lake.folder.staging() as staged:
        pq.write_table(
            pa.table([keys, *others], _COLUMNS[kind]),
            staged,
            row_group_size=_GROUP_ROWS,
            compression="none",  # hashes do not compress
            use_dictionary=False,
            column_encoding="DELTA_BINARY_PACKED",
            write_statistics=["key"],
            write_page_checksum=True,
            store_schema=False,
        )
        return KeyFile(low=int(keys[0]), high=int(keys[-1]), file=lake.store(staged, kind))


def look_up(
    lake: Lake, kind: str, files: Sequence[KeyFile], keys: NDArray[np.uint64]
) -> Iterator[dict[str, NDArray[Any]]]:
    """The row groups that may hold one of `keys`, which ascend, a few at a time."""

    def may_hold(low: int, high: int) -> bool:
        return bool(keys.searchsorted(np.uint64(low)) < keys.searchsorted(np.uint64(high), "right"))

    for part in (part for part in files if may_hold(part.low, part.high)):
        if part.file.size <= _SMALL_BYTES:
            yield _small(lake, kind, part.file)
            continue
        with lake.parquet(part.file) as stored:
            groups = range(stored.num_row_groups)
            limits = (stored.metadata.row_group(n).column(0).statistics for n in groups)
            wanted = [n for n, group in enumerate(limits) if may_hold(group.min, group.max)]
            for at in range(0, len(wanted), _GROUPS_AT_ONCE):
                table = stored.read_row_groups(wanted[at : at + _GROUPS_AT_ONCE], use_threads=False)
                yield {name: table[name].to_numpy() for name in _COLUMNS[kind]}


def _small(lake: Lake, kind: str, file: Blob) -> dict[str, NDArray[Any]]:
    """Remembered, since each of many small crawls would open those of all before it."""
    if (columns := lake.small_indexes.get(file.path)) is None:
        with lake.parquet(file) as stored:
            table = stored.read(use_threads=False)
        columns = {name: table[name].to_numpy().copy() for name in _COLUMNS[kind]}
        if len(lake.small_indexes) < _MOST_SMALL:
            lake.small_indexes[file.path] = columns
    return columns
