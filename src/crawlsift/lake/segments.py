"""Reading a segment: the shards of a crawl whose results share one file of each kind.

Most shards are a segment alone. Small ones are grouped, since a file costs more than a few rows
do. Their files have one more column, `file`, and a shard names its rows by `Blob.member`.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain

from crawlsift.lake.records import Blob, Member, Shard
from crawlsift.lake.sql import for_each_file


def blobs_of(file: Blob, counts: Sequence[int], contents: Sequence[str] = ()) -> list[Blob]:
    """For each shard of a shared file, which has so many rows of each in turn."""
    starts = accumulate(counts, initial=0)
    members = enumerate(zip(starts, counts, contents or [""] * len(counts), strict=False))
    return [
        Blob(
            path=file.path,
            size=file.size,
            member=Member(number=number, of=len(counts), start=start, rows=rows, content=content),
        )
        for number, (start, rows, content) in members
    ]


def fill_one_file(blobs: Sequence[Blob]) -> bool:
    """Whether these shards, in this order, are all that one file holds."""
    if not blobs[0].member:
        return len(blobs) == 1
    found = [blob.member and (blob.path, blob.member.number, blob.member.of) for blob in blobs]
    return found == [(blobs[0].path, number, len(blobs)) for number in range(len(blobs))]


def is_of_format_2(shard: Shard) -> bool:
    """Its shared files could go on holding the rows of shards that had changed or gone."""
    member = shard.documents.file.member
    return member is not None and not member.of


def scan_of(blobs: Sequence[Blob], read: Callable[[list[str]], str]) -> str:
    """SQL in which `file_index` and `file_row_number` are as if each blob were a file of its own.

    `read` gives the SQL that scans some paths.
    """
    whole = [index for index, blob in enumerate(blobs) if not blob.member]
    paths = [blobs[index].path for index in whole]
    if len(whole) == len(blobs):
        return read(paths)
    selects = [_from_shared(blobs, read)]
    if whole:
        own = f"{for_each_file(whole)}::BIGINT AS file_index, file_row_number"
        selects.append(f"SELECT *, {own} FROM {read(paths)}")
    return f"({' UNION ALL BY NAME '.join(selects)})"


def _from_shared(blobs: Sequence[Blob], read: Callable[[list[str]], str]) -> str:
    # For each reading of a file, each member's index and start. Two crawls may have one file.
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
