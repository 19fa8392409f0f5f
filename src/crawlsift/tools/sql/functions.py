"""The SQL functions that need crawlsift's code. Each loads it only when it is called."""

from functools import lru_cache, partial
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb.func import FunctionNullHandling, PythonUDFType

from crawlsift.errors import UsageError
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published
from crawlsift.text.options import TextOptions

_SIZE = "STRUCT(estimate BIGINT, low BIGINT, high BIGINT)"
_EXPRESSION_SIZE = """
    CREATE MACRO expression_size(expression, key := 'text') AS _expression_size(expression, key);
    COMMENT ON MACRO expression_size IS 'The size of a set expression: estimate, low, high.'"""


def add_functions(connection: duckdb.DuckDBPyConnection, lake: Lake, published: Published) -> None:
    text_options = published.settings.text_options
    text, double = duckdb.sqltype("VARCHAR"), duckdb.sqltype("DOUBLE")
    connection.create_function(
        "text_signature",
        lambda texts: _signatures(text_options, texts),
        [text],
        duckdb.sqltype("UINTEGER[]"),
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
    )
    for name, measure in {"exact_jaccard": _exact, "estimated_jaccard": _estimated}.items():
        connection.create_function(
            name, partial(measure, text_options), [text, text], double, type=PythonUDFType.ARROW
        )

    connection.create_function(
        "compared_texts",
        lambda crawl, file, row: _compared_texts(lake, published, crawl, file, row),
        [text, text, duckdb.sqltype("BIGINT")],
        duckdb.sqltype("STRUCT(own VARCHAR, witness VARCHAR)"),
        type=PythonUDFType.ARROW,
    )

    @lru_cache(maxsize=1024)
    def size(expression: str, key: str) -> dict[str, Any]:
        from crawlsift.tools.overlap.overlap import size_of

        answer = size_of(lake, published, expression, key)
        return {name: answer[name] for name in ("estimate", "low", "high")}

    connection.create_function("_expression_size", size, [text, text], duckdb.sqltype(_SIZE))
    connection.execute(_EXPRESSION_SIZE)


def _signatures(text_options: TextOptions, texts: pa.ChunkedArray) -> pa.Array:
    from crawlsift.minhash.signing import sign

    signed = sign(texts, text_options)
    minima = pa.array(signed.signatures.ravel())
    lists = pa.FixedSizeListArray.from_arrays(minima, text_options.num_hashes)
    return pc.if_else(signed.shingles > 0, lists.cast(pa.list_(pa.uint32())), None)


def _compared_texts(lake: Lake, published: Published, *place: pa.ChunkedArray) -> pa.Array:
    """Of documents and their witnesses. One that has none is its own."""
    from crawlsift.lake.corpus import Corpus, place_columns
    from crawlsift.lake.rows import array_of, read_whole
    from crawlsift.measures.judging import as_compared

    corpus, places = (
        Corpus.of(lake, published.settings, published.crawls),
        pa.table(place, place_columns()),
    )
    sizes = {(c.name, s.path): s.documents.rows for c in corpus.crawls for s in lake.shards(c)}
    for crawl, file, row in zip(*(column.to_pylist() for column in place), strict=True):
        if not 0 <= row < sizes.get((crawl, file), 0):
            raise UsageError(f"The lake has no row {row} of {file!r} in a crawl {crawl!r}.")
    docs, which = np.unique(corpus.numbers_in(places), return_inverse=True)
    named = corpus.numbers_in(read_whole(corpus.decisions(docs, place_columns("kept_"))), "kept_")
    originals = corpus.originals(docs)

    def pages(numbers: Any) -> Any:
        distinct, at = np.unique(numbers, return_inverse=True)
        return corpus.pages(array_of(read_whole(corpus.texts(distinct)), "text").take(at), numbers)

    pair = as_compared(corpus.settings, pages(originals), pages(np.where(named < 0, docs, named)))
    return pa.StructArray.from_arrays(pair, ["own", "witness"]).take(which)


def _exact(text_options: TextOptions, first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.Array:
    from crawlsift.minhash.sets import jaccard

    return pa.array(jaccard(first, second, text_options))


def _estimated(
    text_options: TextOptions, first: pa.ChunkedArray, second: pa.ChunkedArray
) -> pa.Array:
    from crawlsift.minhash.signing import sign

    a, b = sign(first, text_options), sign(second, text_options)
    equal = np.mean(a.signatures == b.signatures, axis=1)
    return pa.array(np.where((a.shingles > 0) & (b.shingles > 0), equal, 0.0))
