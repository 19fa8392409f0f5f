"""What deciding needs of each row before any text: its hash, its size and its keys."""

from typing import Any

import numpy as np

from crawlsift.lake.contexts import Contexts
from crawlsift.lake.groups import Groups, groups_of
from crawlsift.lake.rows import Piece
from crawlsift.minhash.matrix import as_matrix
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.pipeline.decide.deciding import Deciding
from crawlsift.runner.shuffle import Records, RecordShuffle, Shuffle, records_of
from crawlsift.runner.sorting import begins_group, find, groups, spans, stable_order

FURTHER_KEY = np.dtype([("key", "u8"), ("doc", "u4"), ("asks", "u4")])
ROWS: Shuffle = Shuffle("rows")
"""A task's range of rows, in the order of the lake."""
ROWS_BY_RANK: Shuffle = Shuffle("rows_by_rank")
SORTED_ROWS: Shuffle = Shuffle("sorted_rows")
"""A task's range of ranks, where that is another order."""

FURTHER_KEYS: RecordShuffle = RecordShuffle("further_keys", FURTHER_KEY)


def row_kind(deciding: Deciding) -> np.dtype[Any]:
    keys = ("keys", "u8", (deciding.job.settings.banding[0],))
    numbers = [("doc_id", "i8"), ("hash_high", "u8"), ("hash_low", "u8"), ("shingles", "i8")]
    return np.dtype([*numbers, keys])


def row_shuffle(deciding: Deciding, shuffle: Shuffle) -> RecordShuffle:
    """With the type of the job's rows, which depends on its number of bands."""
    return RecordShuffle(shuffle.name, row_kind(deciding))


def read_rows(deciding: Deciding, task: int) -> Records:
    """The task's rows, as it lies. It is kept for `saved_rows`."""
    doc_ids, corpus = deciding.doc_ids(task), deciding.corpus
    rows = np.empty(len(doc_ids), row_kind(deciding))
    rows["doc_id"], contexts = doc_ids, corpus.contexts(doc_ids)

    group_hashes = groups_of(corpus, doc_ids)

    def take_hashes(piece: Piece) -> None:
        table = piece.read()
        for name in table.column_names:
            rows[name][piece.start : piece.stop] = table[name].fill_null(0).to_numpy()

    def take_keys(piece: Piece) -> None:
        table, some = piece.read(), rows[piece.start : piece.stop]
        own = contexts[piece.start : piece.stop]
        # A row that has nothing but a context is not empty.
        some["shingles"] = np.maximum(table["shingles"].to_numpy(), own > 0)
        apart = own ^ group_hashes[piece.start : piece.stop]
        some["keys"] = deciding.measures.band_keys(as_matrix(table["signature"]), apart).T

    deciding.ctx.in_parallel(take_hashes, corpus.index(doc_ids, ["hash_high", "hash_low"]))
    rows["hash_low"] ^= contexts ^ group_hashes
    signatures = corpus.stored("signatures", doc_ids, ["signature", "shingles"])
    deciding.ctx.in_parallel(take_keys, signatures)
    rows["shingles"][np.asarray(corpus.late_reasons(doc_ids).is_valid())] = 0
    row_shuffle(deciding, ROWS).save(deciding.work, task, rows)
    if deciding.measures.further:
        signed = rows["shingles"] > 0
        _keep_further_keys(deciding, task, doc_ids[signed], contexts[signed], group_hashes[signed])
    return rows


def _keep_further_keys(
    deciding: Deciding, task: int, doc_ids: Numbers, contexts: Contexts, group_hashes: Groups
) -> None:
    """They are not part of the rows, since a document has any number of them."""

    def cut(piece: Piece) -> Records:
        own = slice(piece.start, piece.stop)
        keys, rows, asks = deciding.measures.further_keys(
            piece.read(), contexts[own], group_hashes[own]
        )
        docs = (doc_ids[own] - deciding.first)[rows]
        return records_of(FURTHER_KEY, len(keys), key=keys, doc=docs, asks=asks)

    pieces = deciding.corpus.stored("features", doc_ids, list(deciding.measures.further))
    found = deciding.ctx.in_parallel(cut, pieces)
    FURTHER_KEYS.write_pieces(
        deciding.work, task, 1, ((0, some.view(np.uint8).data) for some in found)
    )


def saved_further_keys(deciding: Deciding, task: int) -> Records:
    """Of the task's range of rows."""
    if not deciding.measures.further:
        return np.empty(0, FURTHER_KEY)
    return FURTHER_KEYS.load(deciding.work, task)


def members_by_key(
    bands: Records, further: Records, docs: Numbers
) -> tuple[Records, Records, Flags]:
    """The keys of some documents in order, whose each is, and whether that one asks under it.

    Within a key the documents keep their order. `bands` has a row for each of `docs`, and
    `further` may have the keys of others too.
    """
    if not len(further):
        order = stable_order(bands.ravel())
        return bands.ravel()[order], order // bands.shape[1], np.ones(len(order), np.bool_)
    starts, sizes = groups(further["doc"])
    by_doc = stable_order(docs)
    runs, which = find(docs[by_doc], further["doc"][starts].astype(np.int64))
    in_order = stable_order(by_doc[which])
    runs, members = runs[in_order], by_doc[which[in_order]]
    further = further.take(spans(starts[runs], sizes[runs]))
    keys = np.append(bands, further["key"])
    # Whose each is and whether it asks, in one number, since gathering takes most of the time.
    marks = np.append(
        np.repeat(np.arange(1, 2 * len(docs), 2, dtype=np.uint32), bands.shape[1]),
        np.repeat(2 * members.astype(np.uint32), sizes[runs]) + further["asks"],
    )
    del further
    order = stable_order(keys)
    keys, marks = keys[order], marks[order]
    if not (is_first := begins_group(keys, marks >> 1)).all():
        keys, marks = keys[is_first], marks[is_first]
    return keys, marks >> 1, (marks & 1).astype(np.bool_)


def saved_rows(deciding: Deciding, task: int, shuffle: Shuffle = ROWS) -> Records:
    return row_shuffle(deciding, shuffle).load(deciding.work, task)
