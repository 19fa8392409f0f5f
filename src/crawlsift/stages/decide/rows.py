"""What deciding needs of each row before any text: its hash, its size and its keys."""

from typing import Any

import numpy as np

from crawlsift.engine.exchange import Records, records_of
from crawlsift.engine.sorting import begins_group, find, stable_order
from crawlsift.lake.rows import Piece
from crawlsift.minhash.matrix import as_matrix
from crawlsift.stages.decide.deciding import Deciding, Numbers

FURTHER_KEY = np.dtype([("key", "u8"), ("location", "i8")])


def row_kind(deciding: Deciding) -> np.dtype[Any]:
    keys = ("keys", "u8", (deciding.job.settings.banding[0],))
    numbers = [("location", "i8"), ("hash_high", "u8"), ("hash_low", "u8"), ("shingles", "i8")]
    return np.dtype([*numbers, keys])


def read_rows(deciding: Deciding, task: int) -> Records:
    """The task's share, as it lies. It is kept for `saved_rows`."""
    locations, corpus = deciding.locations(task), deciding.corpus
    rows = np.empty(len(locations), row_kind(deciding))
    rows["location"] = locations

    def take_hashes(piece: Piece) -> None:
        table = piece.read()
        for name in table.column_names:
            rows[name][piece.start : piece.stop] = table[name].fill_null(0).to_numpy()

    def take_keys(piece: Piece) -> None:
        table, some = piece.read(), rows[piece.start : piece.stop]
        some["shingles"] = table["shingles"].to_numpy()
        some["keys"] = deciding.measures.band_keys(as_matrix(table["signature"])).T

    deciding.run.side_by_side(take_hashes, corpus.index(locations, ["hash_high", "hash_low"]))
    signatures = corpus.stored("signatures", locations, ["signature", "shingles"])
    deciding.run.side_by_side(take_keys, signatures)
    deciding.post("rows").keep(task, rows)
    if deciding.measures.further:
        _keep_further_keys(deciding, task, locations[rows["shingles"] > 0])
    return rows


def _keep_further_keys(deciding: Deciding, task: int, locations: Numbers) -> None:
    """They are not part of the rows, since a document has any number of them."""

    def cut(piece: Piece) -> Records:
        keys, rows = deciding.measures.further_keys(piece.read())
        return records_of(FURTHER_KEY, len(keys), key=keys, location=locations[piece.start + rows])

    pieces = deciding.corpus.stored("traits", locations, list(deciding.measures.further))
    found = deciding.run.side_by_side(cut, pieces)
    deciding.post("further_keys").send(task, 1, ((0, some.view(np.uint8).data) for some in found))


def saved_further_keys(deciding: Deciding, task: int) -> Records:
    """Of the task's share of rows."""
    if not deciding.measures.further:
        return np.empty(0, FURTHER_KEY)
    return deciding.post("further_keys").kept(task, FURTHER_KEY)


def members_by_key(bands: Records, further: Records, locations: Numbers) -> tuple[Records, Numbers]:
    """The keys of some documents in order, and within a key, the documents as they are given.

    `bands` has a row for each of `locations`, and `further` may have the keys of others too.
    """
    if not len(further):
        order = stable_order(bands.ravel())
        return bands.ravel()[order], order // bands.shape[1]
    by_location = stable_order(locations)
    own, which = find(locations[by_location], further["location"])
    members = by_location[which]
    in_order = stable_order(members)
    keys = np.concatenate([bands.ravel(), further["key"][own[in_order]]])
    members = np.append(np.repeat(np.arange(len(bands)), bands.shape[1]), members[in_order])
    order = stable_order(keys)
    keys, members = keys[order], members[order]
    is_first = begins_group(keys, members)
    return (keys, members) if is_first.all() else (keys[is_first], members[is_first])


def saved_rows(deciding: Deciding, task: int, name: str = "rows") -> Records:
    return deciding.post(name).kept(task, row_kind(deciding))
