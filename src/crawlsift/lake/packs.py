"""Packs: files that many tiny shards share, since a file costs more than a few rows do.

A pack has the columns of its kind, and `file`, which numbers its members. A shard names its own
rows by a `Blob` with a `member`. The other rows may be no shard's any more.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Member
from crawlsift.lake.sql import for_each_file

if TYPE_CHECKING:
    import pyarrow as pa

ROW_GROUP_BYTES = 400_000


def store_pack(
    lake: Lake, kind: str, table: "pa.Table", sizes: Sequence[int], contents: Sequence[str] = ()
) -> list[Blob]:
    """`table` has the rows of each member in turn, so many of them as `sizes` says."""
    import numpy as np
    import pyarrow.parquet as pq

    starts = list(accumulate(sizes[:-1], initial=0))
    table = table.append_column("file", [np.repeat(np.arange(len(sizes)), sizes)])
    table = table.combine_chunks()
    options: dict[str, Any] = dict(use_dictionary=False, write_statistics=False)
    with lake.folder.staging() as staged:
        rows = len(table) // (table.nbytes // ROW_GROUP_BYTES + 1) + 1
        pq.write_table(table, staged, rows, compression="zstd", write_page_checksum=True, **options)
        pack = lake.store(staged, kind)
    members = enumerate(zip(starts, sizes, contents or [""] * len(sizes), strict=True))
    return [
        Blob(
            path=pack.path,
            size=pack.size,
            member=Member(number=n, start=at, rows=rows, content=own),
        )
        for n, (at, rows, own) in members
    ]


def with_rows_of_others(lake: Lake, members: Iterable[Blob]) -> set[Blob]:
    """The packs of these members that hold more rows than theirs."""
    rows: Counter[Blob] = Counter()
    for blob in members:
        if blob.member:
            rows[blob.whole] += blob.member.rows

    def size(pack: Blob) -> int:
        with lake.parquet(pack) as stored:
            return int(stored.metadata.num_rows)

    return {pack for pack, own in rows.items() if size(pack) > own}


def scan_of(blobs: Sequence[Blob], read: Callable[[list[str]], str]) -> str:
    """SQL in which `file_index` and `file_row_number` are as if each blob were a file of its own.

    `read` gives the SQL that scans some paths.
    """
    whole = [index for index, blob in enumerate(blobs) if not blob.member]
    paths = [blobs[index].path for index in whole]
    if len(whole) == len(blobs):
        return read(paths)
    selects = [_from_packs(blobs, read)]
    if whole:
        own = f"{for_each_file(whole)}::BIGINT AS file_index, file_row_number"
        selects.append(f"SELECT *, {own} FROM {read(paths)}")
    return f"({' UNION ALL BY NAME '.join(selects)})"


def _from_packs(blobs: Sequence[Blob], read: Callable[[list[str]], str]) -> str:
    # For each reading of a pack, each member's index and start. Two crawls may have one pack.
    wanted: dict[tuple[str, int], dict[int, tuple[int, int]]] = {}
    for index, blob in enumerate(blobs):
        if member := blob.member:
            reading = 0
            while member.number in wanted.setdefault((blob.path, reading), {}):
                reading += 1
            wanted[blob.path, reading][member.number] = index, member.start
    # Each list ends in a member that is not wanted, which stands for all the later ones too.
    lists = [[own.get(n, (-1, 0)) for n in range(max(own) + 2)] for own in wanted.values()]
    first = for_each_file(list(accumulate(map(len, lists[:-1]), initial=1)))
    last = for_each_file([len(each) - 1 for each in lists])
    indexes, starts = (_numbers(column) for column in zip(*chain(*lists), strict=True))
    members = (
        f"SELECT * REPLACE ({first} + least(file, {last}) AS file), file_row_number "
        f"FROM {read([path for path, _ in wanted])}"
    )
    return (
        f"FROM (SELECT * EXCLUDE (file, file_row_number), {indexes}[file] AS file_index, "
        f"file_row_number - {starts}[file] AS file_row_number FROM ({members})) "
        "WHERE file_index >= 0"
    )


def _numbers(values: Sequence[int]) -> str:
    """As one string, which DuckDB parses far sooner than thousands of expressions."""
    return f"('{list(values)}'::BIGINT[])"
