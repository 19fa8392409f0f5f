"""A crawl's shards by number, each of whose records is parsed only when it is asked for."""

import zlib
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple, Self

import msgspec

from crawlsift.lake.records import Shard

_BLOCK = 64


class _Listed(msgspec.Struct):
    shards: list[msgspec.Raw]


class _Copy(msgspec.Struct):
    rows: int
    contexts: bool = False


class _Summary(msgspec.Struct):
    path: str
    documents: _Copy


class ShardIndex(NamedTuple):
    paths: list[str]
    starts: list[int]
    """Each shard's first row within the crawl, and then the count of all."""
    has_contexts: bool
    shard: Callable[[int], Shard]

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> Self:
        return cls._summing_up(shards, shards.__getitem__)

    @classmethod
    def in_json(cls, data: bytes) -> Self:
        """Parsed, a record takes 7.5 kB. In a compressed block it takes a thirtieth of that."""
        records = msgspec.json.decode(data, type=_Listed).shards
        starts = range(0, len(records), _BLOCK)
        blocks = [zlib.compress(b"\n".join(records[at : at + _BLOCK]), 1) for at in starts]

        @cache
        def shard(number: int) -> Shard:
            block = zlib.decompress(blocks[number // _BLOCK]).split(b"\n")
            return Shard.model_validate_json(block[number % _BLOCK])

        return cls._summing_up(list(map(msgspec.json.Decoder(_Summary).decode, records)), shard)

    @classmethod
    def _summing_up(cls, shards: Sequence[Shard | _Summary], shard: Callable[[int], Shard]) -> Self:
        starts = list(accumulate((each.documents.rows for each in shards), initial=0))
        has_contexts = any(each.documents.contexts for each in shards)
        return cls([each.path for each in shards], starts, has_contexts, shard)
