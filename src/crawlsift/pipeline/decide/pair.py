"""What the stages before verifying would make of just two documents."""

import numpy as np
import pyarrow as pa

from crawlsift.measures.measure import FurtherMeasure
from crawlsift.pipeline.decide.candidates import buckets_of, choose_batch, compiled, scratch_for
from crawlsift.pipeline.decide.screen import MEMBERSHIP
from crawlsift.runner.shuffle import records_of


def is_candidate(measure: FurtherMeasure, features: pa.Array) -> bool:
    """Whether the second of two features asks under a key of the first, and passes the screen."""
    if features.null_count:
        return False
    keys, (first, _), asks = measure.keys(features)
    asked = keys[first:][np.broadcast_to(asks, len(keys))[first:]]
    if not np.isin(asked, keys[:first]).any():
        return False
    both, (dropped, needed) = np.arange(2), np.zeros((2, 2), np.bool_)
    screen, _ = measure.screen(2, lambda take: take(features, both))
    buckets = buckets_of(records_of(MEMBERSHIP, 2, member=both, position=both, asks=True), 2)
    choose = compiled(choose_batch, [screen])
    choose(buckets, both, dropped, screen, np.zeros(2, np.int64), 1, needed, scratch_for(2))
    return bool(needed.any())
