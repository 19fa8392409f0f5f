"""The two forms in which a query meets a document: signed, and as a table of its shingles."""

import numpy as np
import pyarrow as pa

from crawlsift.minhash.sets import fill_table, shingle_sets, table_size
from crawlsift.minhash.signing import sign
from crawlsift.native.machine import Array
from crawlsift.text.options import TextOptions
from crawlsift.tools.search.index import Probe


def probes_of(texts: pa.Array, text_options: TextOptions) -> list[Probe]:
    return [Probe(*signed) for signed in zip(*sign(texts, text_options), strict=True)]


def tables_of(texts: pa.Array, text_options: TextOptions) -> tuple[list[Array], list[int]]:
    """For `count_shared`; and how many shingles each holds."""
    values, offsets = shingle_sets(texts, text_options)
    sizes = np.diff(offsets).tolist()
    tables = [np.empty(table_size(size), np.uint64) for size in sizes]
    for query, table in enumerate(tables):
        fill_table(table, values[offsets[query] : offsets[query + 1]])
    return tables, sizes
