"""The corpus with every page ten times, the alphabet turned a step further each time."""

import string
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.workspace import WORK, cached

TIMES = 10


def tenfold_of(corpus: Path) -> Path:
    return cached(WORK / f"tenfold-{corpus.name}", partial(write_tenfold, corpus))


def write_tenfold(corpus: Path, folder: Path) -> None:
    for shard in sorted(corpus.glob("*/*.parquet")):
        (folder / shard.parent.name).mkdir(exist_ok=True)
        table = pq.read_table(shard, columns=["id", "text"])
        texts = table["text"].combine_chunks()
        *others, data = texts.buffers()
        for turn in range(TIMES):
            letters = np.arange(256, dtype=np.uint8)
            for alphabet in (string.ascii_lowercase, string.ascii_uppercase):
                letters[list(alphabet.encode())] = np.roll(list(alphabet.encode()), turn)
            turned = pa.py_buffer(letters[np.frombuffer(data, np.uint8)])
            column = pa.Array.from_buffers(texts.type, len(texts), [*others, turned])
            pq.write_table(
                table.set_column(1, "text", column),
                folder / shard.parent.name / f"{turn}-{shard.name}",
                compression="zstd",
                row_group_size=1000,
            )
