"""DuckDB passes a shard's texts through the compiled kernel, as an Arrow UDF.

That copies them, so a scratch lake, which stores no signatures for SQL, calls the function itself.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from crawlsift.lake.text_store import NewFile, Write
from crawlsift.measures.measure import Page
from crawlsift.runner.context import Context
from crawlsift.runner.steps import Steps, steps
from crawlsift.runner.writing import GroupedWriter, row_group_bytes
from crawlsift.text.options import TextOptions

_BYTES_WORTH_A_THREAD = 500_000
_loading, _loaded = threading.Lock(), threading.Event()


class Signer:
    def __init__(self, ctx: Context, sql: Steps | None, text_options: TextOptions) -> None:
        self.seconds = 0.0
        """Spent on signing, and not on waiting for texts."""
        self._ctx, self._sql = ctx, sql
        self._text_options = text_options
        minima = pa.list_(pa.field("element", pa.uint32(), False), text_options.num_hashes)
        self.schema = pa.schema(
            [("signature", minima), ("text_hash", pa.uint64()), ("shingles", pa.int64())]
        )
        # DuckDB passes on only the text of what our callback raises.
        self._errors: list[BaseException] = []

    def writing(
        self, path: Path, schema: pa.Schema, source_bytes: int
    ) -> AbstractContextManager[Write]:
        @contextmanager
        def open_parquet() -> Iterator[Write]:
            rows = max(row_group_bytes(source_bytes) // (4 * self._text_options.num_hashes), 1)
            with GroupedWriter(path, schema, rows) as writer:
                yield writer.write

        file = NewFile(path, "signatures", schema, open_parquet, self.schema.names, source_bytes)
        return self._ctx.lake.texts.writing(file)

    def sign(self, pages: Iterator[Page]) -> Iterator[tuple[Page, pa.RecordBatch]]:
        """Each with its signatures."""
        for page in self._once_loaded(pages):
            if len(page.text):
                started = time.perf_counter()
                signatures = self._signatures(page).cast(self.schema)
                self.seconds += time.perf_counter() - started
                yield page, signatures

    def _signatures(self, page: Page) -> pa.RecordBatch:
        if not self._sql:
            return pa.RecordBatch.from_struct_array(self.signed(page.compared))
        texts = pa.table({"text": page.compared.cast(pa.large_string())})
        try:
            scan = self._sql.connection.from_arrow(texts.__arrow_c_stream__())
            batch = pa.concat_batches(scan.select("unnest(signed(text))").to_arrow_reader())
        finally:
            errors, self._errors = self._errors, []
            if errors:
                raise errors[0]
        if len(rows := page.stripped()):
            # Crawls have different boilerplate, and sketches must count a text once in all.
            from crawlsift.minhash.signing import text_hashes

            hashes = batch["text_hash"].to_numpy().copy()
            hashes[rows] = text_hashes(page.text.take(rows), self._text_options)
            batch = batch.set_column(1, "text_hash", pa.array(hashes))
        return batch

    def _once_loaded(self, pages: Iterator[Page]) -> Iterator[Page]:
        """Loading the kernels takes one thread most of a second, in which the others read on."""
        held, size = deque[Page](), 0
        for page in pages:
            held.append(page)
            size += page.text.nbytes
            if not _loaded.is_set() and _loading.acquire(blocking=False):
                started = time.perf_counter()
                try:
                    self.signed(pa.chunked_array([["a"]]))
                    _loaded.set()
                finally:
                    _loading.release()
                    self.seconds += time.perf_counter() - started
            if _loaded.is_set() or size > self._ctx.array_bytes // self._ctx.threads:
                break
        while held:
            yield held.popleft()
        yield from pages

    def signed(self, texts: pa.Array | pa.ChunkedArray) -> pa.Array:
        try:
            from crawlsift.minhash.signing import sign

            threads = min(self._ctx.free_threads(), texts.nbytes // _BYTES_WORTH_A_THREAD)
            if self._ctx.device == "cuda":
                from crawlsift.minhash import cuda

                card = cuda.checked_card(self._text_options)
                minima, text_hashes, shingles = cuda.sign(card, texts, self._text_options)
            elif threads > 1:
                step = -(-len(texts) // threads)
                parts = [texts.slice(at, step) for at in range(0, len(texts), step)]
                each = self._ctx.in_parallel(partial(sign, text_options=self._text_options), parts)
                minima, text_hashes, shingles = map(np.concatenate, zip(*each, strict=True))
            else:
                minima, text_hashes, shingles = sign(texts, self._text_options)
        except BaseException as error:
            self._errors.append(error)
            raise
        signatures = pa.FixedSizeListArray.from_arrays(minima.ravel(), minima.shape[1])
        columns = [signatures, pa.array(text_hashes), pa.array(shingles)]
        return pa.StructArray.from_arrays(columns, self.schema.names)


@contextmanager
def open_signer(ctx: Context, text_options: TextOptions) -> Iterator[Signer]:
    if ctx.lake.is_scratch:
        yield Signer(ctx, None, text_options)
        return
    minima = f"UINTEGER[{text_options.num_hashes}]"
    returns = f"STRUCT(signature {minima}, text_hash UBIGINT, shingles BIGINT)"
    with steps(ctx, threads=1) as sql:
        signer = Signer(ctx, sql, text_options)
        sql.connection.create_function(
            "signed", signer.signed, ["VARCHAR"], returns, type="arrow", null_handling="special"
        )
        yield signer
        sql.connection.remove_function("signed")
