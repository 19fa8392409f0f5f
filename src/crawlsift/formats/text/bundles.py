"""Text files as shards. One shard each would cost the lake four files for every document."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby

import xxhash

from crawlsift.formats import hive
from crawlsift.formats.composition import Composition
from crawlsift.storage.folder import FileInfo

_USUAL_FILES = 2_048
_MOST_BYTES = 32_000_000


def bundled(
    files: list[FileInfo], ranks: Mapping[str, int]
) -> Iterator[tuple[FileInfo, Composition]]:
    """`texts-00000` and so on, in the order of `files`. A Hive folder has its own.

    No bundle has files of two `ranks`.
    """
    partitions: dict[str, list[FileInfo]] = {}
    for file in files:
        folders = file.path.split("/")[:-1]
        while folders and not hive.is_partition(folders[-1]):
            folders.pop()
        partitions.setdefault("".join(f"{name}/" for name in folders), []).append(file)
    for prefix, inside in partitions.items():
        of_a_rank = groupby(inside, key=lambda file: ranks.get(file.path))
        for number, bundle in enumerate(run for _, some in of_a_rank for run in _runs(list(some))):
            composition = Composition(tuple(file.path for file in bundle))
            yield composition.as_shard(f"{prefix}texts-{number:05}", bundle), composition


def is_bundle(path: str) -> bool:
    return bool(re.fullmatch(r"texts-\d{5,}", path.rpartition("/")[2]))


def _runs(files: list[FileInfo]) -> Iterator[list[FileInfo]]:
    run: list[FileInfo] = []
    size = 0
    for file in files:
        # Cut by name and not by count, so that a new file leaves the other runs as they are.
        is_cut = xxhash.xxh3_64_intdigest(file.path.encode()) % _USUAL_FILES == 0
        if run and (is_cut or size + file.size > _MOST_BYTES):
            yield run
            run, size = [], 0
        run.append(file)
        size += file.size
    yield run
