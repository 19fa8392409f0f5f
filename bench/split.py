"""How many validation documents have a neighbour in the training set, by comparing every pair.

    python -m bench.split VALIDATION.parquet TRAIN [--threshold 0.7]

TRAIN is a folder of Parquet files, as the cookbook's split leaves it. Shingles are the default.
"""

from pathlib import Path

import numpy as np
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from scipy.sparse import csr_array

from bench.workspace import argument_parser
from crawlsift.minhash.sets import shingle_sets
from crawlsift.text.options import TextOptions


def incidence(sets, known):
    """Which of the `known` shingles each set holds."""
    places = np.searchsorted(known, sets.values) % len(known)
    held = known[places] == sets.values
    starts = np.append(0, np.cumsum(held))[sets.offsets]
    ones = np.ones(starts[-1], np.int32)
    return csr_array((ones, places[held], starts), (len(starts) - 1, len(known)))


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("validation", type=Path)
    parser.add_argument("train", type=Path)
    parser.add_argument("--threshold", type=float, default=0.7)
    args = parser.parse_args()
    held_out = shingle_sets(pq.read_table(args.validation)["text"], TextOptions())
    known, sizes = np.unique(held_out.values), np.diff(held_out.offsets)
    holders, best, count = incidence(held_out, known).T.tocsr(), np.zeros(len(sizes)), 0
    for batch in ds.dataset(args.train).to_batches(["text"], batch_size=2000):
        sets = shingle_sets(batch["text"], TextOptions())
        shared = (incidence(sets, known) @ holders).toarray()
        similarity = shared / (np.diff(sets.offsets)[:, None] + sizes - shared)
        best, count = np.maximum(best, similarity.max(0, initial=0)), count + len(batch)
    print(
        f"{np.sum(best >= args.threshold):,} of {len(best):,} validation documents reach "
        f"{args.threshold:g} with one of {count:,} for training. Closest: {best.max():.4f}."
    )


if __name__ == "__main__":
    main()
