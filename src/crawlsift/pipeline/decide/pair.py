"""What the stages before verifying would make of just two documents."""

import numpy as np
import pyarrow as pa

from crawlsift.measures.measure import FurtherMeasure
from crawlsift.pipeline.decide.candidates import buckets_of, choose_stretch, compiled, scratch_for
from crawlsift.pipeline.decide.screen import SEAT
from crawlsift.runner.shuffle import records_of


def is_candidate(measure: FurtherMeasure, traits: pa.Array) -> bool:
    """Whether the second of two traits asks under a key of the first, and passes the screen."""
    if traits.null_count:
        return False
    keys, (first, _), asks = measure.keys(traits)
    asked = keys[first:][np.broadcast_to(asks, len(keys))[first:]]
    if not np.isin(asked, keys[:first]).any():
        return False
    both, (dropped, needed) = np.arange(2), np.zeros((2, 2), np.bool_)
    screen, _ = measure.screen(2, lambda take: take(traits, both))
    buckets = buckets_of(records_of(SEAT, 2, member=both, position=both, asks=True), 2)
    choose = compiled(choose_stretch, [screen])
    choose(buckets, both, dropped, screen, np.zeros(2, np.int64), 1, needed, scratch_for(2))
    return bool(needed.any())
